"""The device's formats, which cut axes into blocks and pad those with zeros."""

import math
from typing import NamedTuple

import numpy as np

from sporec_dialects.errors import require
from sporec_dialects.graph import Value
from sporec_dialects.op import Composite
from sporec_dialects.ops.views import Slice, pad
from sporec_dialects.tensors import Array, DType, Ints, TensorType

ND, NC1HWC0, FRACTAL_Z, FRACTAL_NZ = "ND", "NC1HWC0", "FRACTAL_Z", "FRACTAL_NZ"
SIDE = 16  # of the cube


def c0_of(dtype: DType) -> int:
    return 2 * SIDE if dtype.itemsize == 1 else SIDE


class Blocks(NamedTuple):
    """An order of the axes of `shape`. One that is cut stands twice: blocks first, then lanes."""

    shape: Ints
    axes: Ints
    last_lanes: int = SIDE  # of the last entry in `axes`

    @staticmethod
    def of(format_: str, x: TensorType) -> "Blocks":
        """Images are [N, C, *space], and filters [output channels, C, *taps]."""
        rank, space = x.rank, range(2, x.rank)
        orders = {
            NC1HWC0: (0, 1, *space, 1),
            FRACTAL_Z: (1, *space, 0, 0, 1),
            FRACTAL_NZ: (*range(rank - 2), rank - 1, rank - 2, rank - 2, rank - 1),
        }
        require(format_ in orders, f"knows {ND}, {', '.join(orders)}, got {format_!r}")
        require(rank >= 2 and x.size, f"needs elements and two axes for {format_}, got {x}")
        return Blocks(x.shape, orders[format_], c0_of(x.dtype))

    def lanes(self, axis: int) -> int:
        """Of a block along that axis, which is 1 if it is not cut."""
        return (
            1 if self.axes.count(axis) == 1 else self.last_lanes if axis == self.axes[-1] else SIDE
        )

    @property
    def padded(self) -> Ints:
        return tuple(size + -size % self.lanes(axis) for axis, size in enumerate(self.shape))

    def holds_lanes(self, position: int) -> bool:
        return self.axes.index(self.axes[position]) < position

    @property
    def stored(self) -> Ints:
        return tuple(
            self.lanes(axis) if self.holds_lanes(at) else self.padded[axis] // self.lanes(axis)
            for at, axis in enumerate(self.axes)
        )

    @property
    def _order(self) -> list[int]:
        """The stored axes, as they follow each other in the padded tensor."""
        return sorted(range(len(self.axes)), key=self.axes.__getitem__)

    def pack(self, x: Value) -> Value:
        extra = tuple(map(int.__sub__, self.padded, self.shape))
        split = pad(x, (0,) * len(extra), extra).reshape(*(self.stored[at] for at in self._order))
        return split.transpose(*map(self._order.index, range(len(self.axes))))

    def unpack(self, y: Value) -> Value:
        whole, rank = y.transpose(*self._order).reshape(*self.padded), len(self.shape)
        return Slice((0,) * rank, (1,) * rank, self.shape)(whole)

    def places(self) -> tuple[Array, ...]:
        """For each stored axis, where along it each element goes."""
        index = np.indices(self.shape, sparse=True)
        return tuple(
            divmod(index[axis], self.lanes(axis))[self.holds_lanes(at)]
            for at, axis in enumerate(self.axes)
        )


def stored_type(format_: str, x: TensorType) -> TensorType:
    shape = Blocks.of(format_, x).stored
    return x._replace(shape=(math.prod(shape[:-3]), *shape[-3:]) if format_ == FRACTAL_Z else shape)


class TransData(Composite, name="ascend.trans_data"):
    """From one format to another, one of which is ND. There the tensor has the shape `logical`."""

    source: str
    target: str
    logical: Ints

    @property
    def special(self) -> str:
        return self.target if self.source == ND else self.source

    def blocks(self, dtype: DType) -> Blocks:
        return Blocks.of(self.special, TensorType(self.logical, dtype))

    def infer(self, x: TensorType) -> TensorType:
        require((self.source == ND) != (self.target == ND), f"needs {ND} on just one side")
        plain = x._replace(shape=self.logical).checked()
        given, made = (plain, stored_type(self.special, plain))[:: 1 if self.source == ND else -1]
        require(x == given, f"needs {given} in {self.source}, got {x}")
        return made

    def working_dtype(self, dtype: DType) -> DType:
        return dtype

    def evaluate(self, x: Array) -> Array:
        blocks = self.blocks(x.dtype)
        if self.target == ND:
            return np.asarray(x.reshape(blocks.stored)[blocks.places()])
        stored = np.zeros(blocks.stored, x.dtype)
        stored[blocks.places()] = x
        return stored.reshape(self.infer(TensorType(x.shape, x.dtype)).shape)

    def decompose(self, x: Value) -> Value:
        blocks = self.blocks(x.dtype)
        if self.target == ND:
            return blocks.unpack(x.reshape(*blocks.stored))
        return blocks.pack(x).reshape(*self.infer(x.type).shape)


def to_format(format_: str, x: Value) -> Value:
    return TransData(ND, format_, x.shape)(x)


def from_format(format_: str, x: Value, shape: Ints) -> Value:
    return TransData(format_, ND, shape)(x)
