"""numpy's functions on tensors, with MindSpore's signatures and its 32-bit defaults."""

from math import inf, nan, pi

from sporec import _lacking, _paths
from sporec.common.dtype import (
    bool_,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from sporec.numpy import (
    _calculus,
    _creation,
    _exports,
    _grids,
    _histograms,
    _indexing,
    _padding,
    _products,
    _reductions,
    _searching,
    _shapes,
    _ufuncs,
)

int_, uint, float_ = int32, uint32, float32
PINF, NINF, newaxis = inf, -inf, None

globals().update(_exports.NAMES)
__all__ = list(_paths.public_names(globals()))
__getattr__ = _lacking.in_module(__name__)
