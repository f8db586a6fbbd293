"""Layers, losses and optimizers."""

from sporec import _lacking, _paths
from sporec.nn._activations import *
from sporec.nn._adafactor import *
from sporec.nn._adagrad_optimizers import *
from sporec.nn._adaptive_optimizers import *
from sporec.nn._attention import *
from sporec.nn._cell_dict import *
from sporec.nn._clipping import *
from sporec.nn._combined import *
from sporec.nn._containers import *
from sporec.nn._convolution import *
from sporec.nn._derivatives import *
from sporec.nn._descent_optimizers import *
from sporec.nn._dropout import *
from sporec.nn._embedding import *
from sporec.nn._gradient_cells import *
from sporec.nn._graph_cell import *
from sporec.nn._images import *
from sporec.nn._linear import *
from sporec.nn._loss_scale import *
from sporec.nn._losses import *
from sporec.nn._math import *
from sporec.nn._normalization import *
from sporec.nn._optimizer import *
from sporec.nn._padding import *
from sporec.nn._pooling import *
from sporec.nn._quantized_activations import *
from sporec.nn._quantized_folding import *
from sporec.nn._quantized_layers import *
from sporec.nn._quantized_observer import *
from sporec.nn._recurrent import *
from sporec.nn._reducer import *
from sporec.nn._resizing import *
from sporec.nn._schedules import *
from sporec.nn._shapes import *
from sporec.nn._sparse import *
from sporec.nn._training import *
from sporec.nn._transformer import *
from sporec.nn.cell import *
from sporec.nn.metrics import *

__all__ = list(_paths.public_names(globals()))
__getattr__ = _lacking.in_module(__name__)
