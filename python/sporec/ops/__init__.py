"""Tensor operations, as functions (`ops.add`) and as primitives (`ops.Add()`)."""

from sporec import _lacking, _paths
from sporec.ops import _families

# isort: split
from sporec.ops.composite import *
from sporec.ops.functional import *
from sporec.ops.operations import *
from sporec.ops.primitive import *

__all__ = list(_paths.public_names(globals()))
__getattr__ = _lacking.in_module(__name__)
