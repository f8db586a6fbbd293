"""Layers that select, rearrange or encode elements."""

from collections.abc import Sequence

from sporec._tape import public
from sporec.common.dtype import Type, float32
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec.nn.cell import Cell
from sporec.ops import functional as F
from sporec.ops._arguments import Sizes, positive

__all__ = [
    "ChannelShuffle",
    "Flatten",
    "Identity",
    "OneHot",
    "PixelShuffle",
    "PixelUnshuffle",
    "Roll",
    "Tril",
    "Triu",
    "Unflatten",
]


class Identity(Cell):
    def construct(self, x: Tensor) -> Tensor:
        return x.value() if isinstance(x, Parameter) else x


class Flatten(Cell):
    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def construct(self, x: Tensor) -> Tensor:
        return F.flatten(x, start_dim=self.start_dim, end_dim=self.end_dim)


class Unflatten(Cell):
    @public("Unflatten")
    def __init__(self, axis: int, unflattened_size: Sequence[int]) -> None:
        super().__init__()
        self.axis, self.unflattened_size = axis, unflattened_size

    def construct(self, input: Tensor) -> Tensor:
        return F.unflatten(input, self.axis, self.unflattened_size)


class PixelShuffle(Cell):
    def __init__(self, upscale_factor: int) -> None:
        super().__init__()
        self.upscale_factor = upscale_factor

    def construct(self, input: Tensor) -> Tensor:
        return F.pixel_shuffle(input, self.upscale_factor)


class PixelUnshuffle(Cell):
    def __init__(self, downscale_factor: int) -> None:
        super().__init__()
        self.downscale_factor = downscale_factor

    def construct(self, input: Tensor) -> Tensor:
        return F.pixel_unshuffle(input, self.downscale_factor)


class ChannelShuffle(Cell):
    @public("ChannelShuffle")
    def __init__(self, groups: int) -> None:
        super().__init__()
        self.groups = positive(groups, "groups")

    def construct(self, x: Tensor) -> Tensor:
        return F.channel_shuffle(x, self.groups)


class Roll(Cell):
    @public("Roll")
    def __init__(self, shift: Sizes, axis: Sizes) -> None:
        super().__init__()
        self.shift, self.axis = shift, axis

    def construct(self, input_x: Tensor) -> Tensor:
        return F.roll(input_x, self.shift, self.axis)


class Tril(Cell):
    def construct(self, x: Tensor, k: int = 0) -> Tensor:
        return F.tril(x, k)


class Triu(Cell):
    def construct(self, x: Tensor, k: int = 0) -> Tensor:
        return F.triu(x, k)


class OneHot(Cell):
    @public("OneHot")
    def __init__(
        self,
        axis: int = -1,
        depth: int = 1,
        on_value: float = 1.0,
        off_value: float = 0.0,
        dtype: Type = float32,
    ) -> None:
        super().__init__()
        self.axis, self.depth, self.dtype = axis, depth, dtype
        self.on_value, self.off_value = on_value, off_value

    def construct(self, indices: Tensor) -> Tensor:
        on, off = (F.cast(value, self.dtype) for value in (self.on_value, self.off_value))
        return F.one_hot(indices, self.depth, on, off, self.axis)
