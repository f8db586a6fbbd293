"""The layout and padding that convolution and pooling share, for any number of spatial axes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sporec._tape import apply, public
from sporec.common.tensor import Tensor
from sporec.ops._arguments import Sizes, choice, integers
from sporec.ops._operands import dtype_of, tensor
from sporec.ops._regions import moved
from sporec.ops._shapes import expand_dims, reshape
from sporec.ops._spellings import export
from sporec_dialects import DTypeError, Literal, ShapeError
from sporec_dialects import ops as core
from sporec_dialects.tensors import Ints

_SPACE = {1: "L", 2: "HW", 3: "DHW"}


def check_rank(x: Tensor, rank: int) -> None:
    """That x has a batch, channels and `rank` spatial axes."""
    if tensor(x).ndim != rank + 2:
        raise ShapeError(f"needs a {rank + 2}-dimensional input, got {x._type}")


def per_axis(value: Sizes, name: str, rank: int, least: int = 1) -> Ints:
    """From one size, one for each spatial axis, or those after MindSpore's leading (1, 1)."""
    sizes = integers(value, name)
    if len(sizes) == rank + 2 and sizes[:2] == (1, 1):
        sizes = sizes[2:]
    if len(sizes) not in (1, rank) or min(sizes) < least:
        raise ShapeError(f"needs 1 or {rank} sizes of at least {least} for '{name}', got {value}")
    return sizes * (rank // len(sizes))


def any_batch(function: Callable[..., Any], rank: int, x: Tensor, *args: Any) -> Any:
    """Calls a function of batches, on one sample too."""
    if tensor(x).ndim != rank + 1:
        return function(x, *args)
    result = function(expand_dims(x, 0), *args)
    if isinstance(result, tuple):
        return tuple(reshape(y, y.shape[1:]) for y in result)
    return reshape(result, result.shape[1:])


def export_ranks(function: Callable[..., Any], *ranks: int) -> None:
    """Exports `name(rank, ...)` as `name1d(...)`, `name2d(...)` and so on."""
    for rank in ranks:
        name = f"{function.__name__}{rank}d"
        sibling: Any = functools.partial(public(name)(function), rank)
        sibling.__name__, sibling.__doc__ = name, function.__doc__
        export()(sibling)


class Window(NamedTuple):
    """A window that slides over the spatial axes."""

    sizes: Ints
    strides: Ints
    dilations: Ints
    pad_mode: str
    low: Ints
    high: Ints
    ceil_mode: bool
    channel_axis: int

    @staticmethod
    def of(
        rank: int,
        kernel_size: Sizes,
        stride: Sizes | None,
        pad_mode: str,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        data_format: str | None = None,
    ) -> "Window":
        """`padding` is one width, one for each axis, or two: before and after it."""
        if not isinstance(pad_mode, str):
            raise DTypeError(f"needs a str for 'pad_mode', got {pad_mode!r}")
        mode, widths = pad_mode.lower(), integers(padding, "padding")
        choice(mode, "pad_mode", ("same", "valid", "pad"))
        if len(widths) not in (1, rank, 2 * rank) or min(widths) < 0:
            raise ShapeError(
                f"needs 1, {rank} or {2 * rank} widths of at least 0 for 'padding', got {padding}"
            )
        if mode != "pad" and any(widths):
            raise ShapeError(f"needs 'padding' of 0 when 'pad_mode' is {mode!r}, got {padding}")
        first, last = f"NC{_SPACE[rank]}", f"N{_SPACE[rank]}C"
        choice(data_format or first, "data_format", (first, last))
        sides = tuple(width for width in widths for _ in range(2 * rank // len(widths)))
        sizes = per_axis(kernel_size, "kernel_size", rank)
        strides = sizes if stride is None else per_axis(stride, "stride", rank)
        dilations = per_axis(dilation, "dilation", rank)
        axis = rank + 1 if data_format == last else 1
        return Window(sizes, strides, dilations, mode, sides[::2], sides[1::2], ceil_mode, axis)

    @property
    def rank(self) -> int:
        return len(self.sizes)

    @property
    def spans(self) -> Ints:
        return tuple((n - 1) * d + 1 for n, d in zip(self.sizes, self.dilations, strict=True))

    @property
    def widths(self) -> Ints:
        """The padding before and after each axis in turn."""
        return tuple(width for pair in zip(self.low, self.high, strict=True) for width in pair)

    @property
    def view(self) -> core.Windows:
        return core.Windows(self.sizes, self.strides, self.dilations)

    def channels_last(self, x: Tensor) -> Tensor:
        """The dialect's layout. The passes cancel these transposes between layers."""
        check_rank(x, self.rank)
        return moved(x, self.channel_axis, self.rank + 1)

    def in_format(self, x: Tensor) -> Tensor:
        return moved(x, self.rank + 1, self.channel_axis)

    def padding(self, space: Sequence[int]) -> tuple[Ints, Ints]:
        """The widths before and after each axis of an image of size `space`."""
        low, high = list(self.low), list(self.high)
        for axis, (size, stride, span) in enumerate(
            zip(space, self.strides, self.spans, strict=True)
        ):
            if self.pad_mode == "same":
                total = max((-(-size // stride) - 1) * stride + span - size, 0)
                low[axis], high[axis] = total // 2, total - total // 2
            elif self.ceil_mode:
                slack = low[axis] + size + high[axis] - span
                last = -(-slack // stride) * stride
                if last < low[axis] + size:  # a window may not start in the padding after
                    high[axis] += last - slack
        return tuple(low), tuple(high)

    def covered(self, positions: Sequence[int]) -> Ints:
        """The smallest image on which the window has so many positions."""
        axes = zip(positions, self.strides, self.spans, self.low, self.high, strict=True)
        return tuple((n - 1) * stride + span - low - high for n, stride, span, low, high in axes)

    def seen(self, x: Tensor, fill: float = 0) -> Tensor:
        """[N, *space, C] to [N, *positions, *taps, C]."""
        return apply(self.view, padded(x, *self.padding(x.shape[1:-1]), fill))


def padded(x: Tensor, low: Ints, high: Ints, fill: float = 0) -> Tensor:
    """Pads the spatial axes of [N, *space, C]."""
    if not any(low + high):
        return x
    value = Literal.splat(fill, dtype_of(x))
    return apply(core.Pad((0, *low, 0), (0, *high, 0), (0,) * x.ndim, value), x)
