"""Padding layers."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from sporec._tape import public
from sporec.common.tensor import Tensor
from sporec.nn._replay import replayed
from sporec.nn.cell import Cell
from sporec.ops._arguments import Sizes, integers
from sporec.ops._padding import mirror_pad, pad, pad_axes, pairs_of
from sporec_dialects import ShapeError

__all__ = [
    "ConstantPad1d",
    "ConstantPad2d",
    "ConstantPad3d",
    "Pad",
    "ReflectionPad1d",
    "ReflectionPad2d",
    "ReflectionPad3d",
    "ReplicationPad1d",
    "ReplicationPad2d",
    "ReplicationPad3d",
    "ZeroPad2d",
]


class Pad(Cell):
    @public("Pad")
    def __init__(
        self,
        paddings: Sequence[Sequence[int]],
        mode: Literal["CONSTANT", "REFLECT", "SYMMETRIC"] = "CONSTANT",
    ) -> None:
        super().__init__()
        self.paddings, self.mode = tuple(pairs_of(paddings)), mode

    @replayed
    def construct(self, x: Tensor) -> Tensor:
        if self.mode == "CONSTANT":
            return pad_axes(x, paddings=self.paddings)
        return mirror_pad(x, self.paddings, self.mode)


class _Pad(Cell):
    """`padding` is one width for all sides of the last axes, or pairs from the last axis."""

    _rank: ClassVar[int]
    _mode: ClassVar[Literal["constant", "reflect", "replicate"]]
    value: float | None = None

    @public("Pad")
    def __init__(self, padding: Sizes) -> None:
        super().__init__()
        count = 2 * self._rank
        self.padding = integers(
            [padding] * count if isinstance(padding, int) else padding, "padding"
        )
        if len(self.padding) not in range(2, count + 1, 2):
            raise ShapeError(f"needs pairs of widths for at most {self._rank} axes, got {padding}")
        if self._mode == "reflect" and min(self.padding) < 0:
            raise ShapeError(f"needs widths of at least 0, got {padding}")

    @replayed
    def construct(self, x: Tensor) -> Tensor:
        return pad(x, self.padding, self._mode, self.value)


class _ConstantPad(_Pad):
    _mode = "constant"

    @public("ConstantPad")
    def __init__(self, padding: Sizes, value: float) -> None:
        super().__init__(padding)
        self.value = value


class ZeroPad2d(_Pad):
    _rank, _mode, value = 2, "constant", 0


class ConstantPad1d(_ConstantPad):
    _rank = 1


class ConstantPad2d(_ConstantPad):
    _rank = 2


class ConstantPad3d(_ConstantPad):
    _rank = 3


class ReflectionPad1d(_Pad):
    _rank, _mode = 1, "reflect"


class ReflectionPad2d(_Pad):
    _rank, _mode = 2, "reflect"


class ReflectionPad3d(_Pad):
    _rank, _mode = 3, "reflect"


class ReplicationPad1d(_Pad):
    _rank, _mode = 1, "replicate"


class ReplicationPad2d(_Pad):
    _rank, _mode = 2, "replicate"


class ReplicationPad3d(_Pad):
    _rank, _mode = 3, "replicate"
