"""Special functions."""

from sporec import _lacking
from sporec.mint._spellings import borrowed
from sporec.mint.nn._activations import log_softmax

_AS_IN_OPS = borrowed("erfc exp2 expm1 log1p round sinc")
globals().update(_AS_IN_OPS)

__all__ = ["log_softmax"]
__all__ += list(_AS_IN_OPS)
__getattr__ = _lacking.in_module(__name__)
