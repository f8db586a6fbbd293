"""Norms and the inverse of a matrix."""

from sporec import _lacking
from sporec.mint._spellings import borrowed

_AS_IN_OPS = borrowed("matrix_norm norm vector_norm", inv="inverse")
globals().update(_AS_IN_OPS)

__all__ = list(_AS_IN_OPS)
__getattr__ = _lacking.in_module(__name__)
