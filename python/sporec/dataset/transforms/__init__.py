"""Transforms of any column. Each is a function of arrays, for `map` or to call directly."""

from sporec import _lacking, _paths
from sporec.dataset.transforms._general import *

__all__ = list(_paths.public_names(globals()))
__getattr__ = _lacking.in_module(__name__)
