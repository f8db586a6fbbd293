"""Primitives that make, cast and rearrange tensors."""

from collections.abc import Sequence
from typing import Any

from sporec._tape import public
from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops._arguments import Sizes, axis_of, choice, positive
from sporec.ops._operands import Operand, tensor
from sporec.ops._padding import pad_axes
from sporec.ops._primitive import Primitive
from sporec.ops._slices import as_views
from sporec.ops._spellings import primitive
from sporec_dialects import ShapeError


@primitive("OneHot")
class OneHot(Primitive):
    def __init__(self, axis: int = -1) -> None:
        self.axis = axis

    def __call__(
        self, indices: Tensor, depth: int, on_value: Operand, off_value: Operand
    ) -> Tensor:
        return F.one_hot(indices, depth, on_value, off_value, self.axis)


@primitive("StridedSlice")
class StridedSlice(Primitive):
    def __init__(
        self,
        begin_mask: int = 0,
        end_mask: int = 0,
        ellipsis_mask: int = 0,
        new_axis_mask: int = 0,
        shrink_axis_mask: int = 0,
    ) -> None:
        self._masks = (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)

    def __call__(self, input_x: Tensor, begin: Sizes, end: Sizes, strides: Sizes) -> Tensor:
        return F.strided_slice(input_x, begin, end, strides, *self._masks)


@primitive("Split")
class Split(Primitive):
    @public("Split")
    def __init__(self, axis: int = 0, output_num: int = 1) -> None:
        self.axis, self.output_num = axis, positive(output_num, "output_num")

    def __call__(self, x: Tensor) -> tuple[Tensor, ...]:
        return as_views(self._pieces(x), x, self.axis)

    @public("Split")
    def _pieces(self, x: Tensor) -> tuple[Tensor, ...]:
        length, rest = divmod(tensor(x).shape[axis_of(self.axis, x.ndim)], self.output_num)
        if rest:
            raise ShapeError(
                f"cannot cut axis {self.axis} of {x._type} into {self.output_num} equal parts"
            )
        return F.split(x, [length] * self.output_num, self.axis)


@primitive("Unstack", "Unpack")
class Unstack(Primitive):
    def __init__(self, axis: int = 0, num: int | None = None) -> None:
        self.axis, self.num = axis, num

    def __call__(self, x: Tensor) -> tuple[Tensor, ...]:
        return as_views(self._pieces(x), x, self.axis)

    @public("Unstack")
    def _pieces(self, x: Tensor) -> tuple[Tensor, ...]:
        parts = F.unstack(x, self.axis)
        if self.num not in (None, len(parts)):
            raise ShapeError(f"needs a size of {self.num} on axis {self.axis}, got {x._type}")
        return parts


@primitive("Pad")
class Pad(Primitive):
    def __init__(self, paddings: Sequence[Sequence[int]]) -> None:
        self.paddings = paddings

    @public("Pad")
    def __call__(self, x: Tensor) -> Tensor:
        return pad_axes(x, self.paddings, "constant")


@primitive("MirrorPad")
class MirrorPad(Primitive):
    @public("MirrorPad")
    def __init__(self, mode: str = "REFLECT") -> None:
        choice(mode, "mode", ("REFLECT", "SYMMETRIC"))
        self.mode = mode

    @public("MirrorPad")
    def __call__(self, x: Tensor, paddings: Any) -> Tensor:
        return pad_axes(x, paddings, self.mode.lower())
