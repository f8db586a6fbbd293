"""Layers with PyTorch's signatures, parameter names and initial values."""

from sporec import _lacking, _paths
from sporec import nn as _nn
from sporec.mint.nn._normalization import *
from sporec.mint.nn._plain import *
from sporec.mint.nn._weighted import *

_AS_IN_NN = """
    ConstantPad1d ConstantPad2d ConstantPad3d Linear MaxUnpool2d ReflectionPad1d ReflectionPad2d
    ReflectionPad3d ReplicationPad1d ReplicationPad2d ReplicationPad3d ZeroPad2d
"""
globals().update({name: getattr(_nn, name) for name in _AS_IN_NN.split()})

__all__ = list(_paths.public_names(globals()))
Cell = _nn.Cell  # scripts that import `mint.nn` as `nn` derive from it
__getattr__ = _lacking.in_module(__name__)
