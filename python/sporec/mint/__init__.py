"""The ops with PyTorch's signatures, defaults and result dtypes."""

from sporec import _lacking, _paths
from sporec.mint import _spellings
from sporec.mint._arrays import *
from sporec.mint._creation import *
from sporec.mint._reductions import *

_AS_IN_OPS = """
    abs acos acosh add addbmm addcdiv addcmul addmm addmv all amax amin any arange arccos arccosh
    arcsin arcsinh arctan arctan2 arctanh argmax asin asinh atan atan2 atanh baddbmm bitwise_and
    bitwise_not bitwise_or bitwise_xor bmm broadcast_to cat ceil chunk clamp clip concat cos cosh
    cross cummax diff div divide dstack einsum eq erf erfc erfinv exp exp2 expm1 eye flip floor
    float_power floor_divide fmod frac full_like gcd ge greater greater_equal gt histc hstack
    index_select inverse isclose isfinite isinf isnan isneginf kthvalue le lerp less less_equal
    log log10 log1p
    log2 logaddexp logaddexp2 logical_and logical_not logical_or logical_xor logsumexp lt
    masked_select matmul maximum mean minimum mm mul mv nan_to_num nansum narrow ne neg negative
    nonzero not_equal ones_like outer pow prod ravel reciprocal remainder reshape roll round rsqrt
    searchsorted sigmoid sign sin sinc sinh softmax split sqrt square squeeze stack sub sum swapaxes
    t take tan tanh tile tril triu trunc unbind unique_consecutive unsqueeze where xlogy zeros
    zeros_like
"""
globals().update(_spellings.borrowed(_AS_IN_OPS, fix="trunc", gather="gather_elements"))

__all__ = list(_paths.public_names(globals()))
__getattr__ = _lacking.in_module(__name__)
