"""Training loops, their callbacks and metrics, and checkpoints."""

from sporec import _lacking, _paths
from sporec.amp import DynamicLossScaleManager as DynamicLossScaleManager
from sporec.amp import FixedLossScaleManager as FixedLossScaleManager
from sporec.amp import LossScaleManager as LossScaleManager
from sporec.amp import build_train_network as build_train_network
from sporec.nn.metrics import *
from sporec.train._checkpoints import *
from sporec.train._data import *
from sporec.train._export import *
from sporec.train._loading import *
from sporec.train._model import *
from sporec.train._parameters import *
from sporec.train._slices import *
from sporec.train._writing import *
from sporec.train.callback import *
from sporec.train.summary import *

__all__ = list(_paths.public_names(globals()))
__getattr__ = _lacking.in_module(__name__)
