"""Quantizing a network: by training with simulated rounding, or from sample batches."""

from sporec import _lacking, _paths
from sporec.compression.quant._calibration import *
from sporec.compression.quant._layers import leave_float as leave_float
from sporec.compression.quant._loading import *
from sporec.compression.quant._quantizer import *
from sporec.compression.quant._report import *

__all__ = list(_paths.public_names(globals()))
__getattr__ = _lacking.in_module(__name__)
