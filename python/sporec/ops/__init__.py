"""Tensor operations, as functions (`ops.add`) and as primitives (`ops.Add()`)."""

from sporec.ops import _methods, functional, operations  # noqa: F401
from sporec.ops._primitive import Primitive as Primitive
from sporec.ops.functional import *  # noqa: F403
from sporec.ops.operations import *  # noqa: F403
