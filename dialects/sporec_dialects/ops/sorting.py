"""Sorting. The sorted values are a gather, and so need no rules of their own."""

import numpy as np

from sporec_dialects.errors import require
from sporec_dialects.examples import with_axis_moved
from sporec_dialects.graph import Value
from sporec_dialects.lanes import Lanes
from sporec_dialects.op import AlongAxis, Composite, check_axes
from sporec_dialects.ops.arithmetic import FloorDiv
from sporec_dialects.ops.indexing import Gather
from sporec_dialects.tensors import I64, U64, Array, TensorType


class ArgSort(AlongAxis, name="arg_sort"):
    """The positions of the first `count` elements in order. It is stable, and NaN is largest."""

    descending: bool
    count: int

    def infer(self, x: TensorType) -> TensorType:
        check_axes((self.axis,), x.rank)
        length = x.shape[self.axis]
        require(0 <= self.count <= length, f"needs a count from 0 to {length}, got {self.count}")
        return TensorType((*x.shape[: self.axis], self.count, *x.shape[self.axis + 1 :]), I64)

    def evaluate(self, x: Array) -> Array:
        if self.descending:
            backward = np.argsort(np.flip(x, self.axis), self.axis, kind="stable")
            order = x.shape[self.axis] - 1 - np.flip(backward, self.axis)
        else:
            order = np.argsort(x, self.axis, kind="stable")
        return order.take(np.arange(self.count), self.axis)

    def varies_with(self, position: int) -> bool:
        return False

    def key(self, x: Lanes) -> Lanes:
        """Unsigned integers that increase in the order wanted."""
        unsigned = np.dtype(f"u{x.dtype.itemsize}")
        sign = 1 << (8 * x.dtype.itemsize - 1)
        if x.is_float:
            bits = abs(x).bitcast(unsigned)
            x = x.equals(x).where((x < 0).where(-bits, bits) ^ sign, -1)
        elif x.is_signed:
            x = x.bitcast(unsigned) ^ sign
        return (~x if self.descending else x).cast(U64)


class MergeOrder(ArgSort, Composite, name="merge_order"):
    """Takes lines that are in order within each run. Gives their order within each two runs."""

    run_length: int

    def infer(self, x: TensorType) -> TensorType:
        result = super().infer(x)
        require(result.shape == x.shape, f"needs the whole length as its count, got {self.count}")
        require(self.run_length.bit_count() == 1 and self.run_length > 0, "needs a power of 2")
        return result

    def evaluate(self, x: Array) -> Array:
        order = super().evaluate(x)
        pairs = np.argsort(order // (2 * self.run_length), self.axis, kind="stable")
        return np.take_along_axis(order, pairs, self.axis)

    def decompose(self, x: Value) -> Value:
        last = x.type.rank - 1
        order = ArgSort(last, self.descending, self.count)(with_axis_moved(x, self.axis, last))
        pairs = ArgSort(last, False, self.count)(FloorDiv()(order, order.like(2 * self.run_length)))
        return with_axis_moved(Gather(last)(order, pairs), last, self.axis)
