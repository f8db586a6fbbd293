"""Tensor operations, as functions (`ops.add`) and as primitives (`ops.Add()`)."""

from sporec.ops import _methods, composite, functional, operations  # noqa: F401
from sporec.ops.composite import *  # noqa: F403
from sporec.ops.functional import *  # noqa: F403
from sporec.ops.operations import *  # noqa: F403
from sporec.ops.primitive import *  # noqa: F403
