"""The names that primitives had in MindSpore's first releases."""

from sporec.ops.operations.array_ops import Stack, Unstack
from sporec.ops.operations.indexing_ops import Gather
from sporec.ops.operations.math_ops import Add
from sporec.ops.operations.nn_ops import GeLU

GatherV2 = Gather
Gelu = GeLU
Pack = Stack
TensorAdd = Add
Unpack = Unstack
