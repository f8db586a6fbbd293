"""The padding around a result, whose inside the kernel's own stores write."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from sporec_dialects.index import Index, Variable, flatten
from sporec_passes.kernel import Border, Kernel, Store, indices_of, placed


class Slab(NamedTuple):
    axes: list[Variable]
    store: Store
    is_own: bool  # each tile fills its own, and otherwise the work items share it


def slabs_of(kernel: Kernel) -> Iterator[Slab]:
    """A tile that cuts no padded axis fills its own border, which a later stage may read."""
    for border in kernel.borders:
        tile = kernel.tile_of(border.buffer) if kernel.digits else []
        if not tile or any(not stride or border.pads(stride) for _, stride in tile):
            yield from _slabs(border, [], is_own=False)
            continue
        shape = list(border.shape)
        for digit, stride in tile:
            shape[border.axis_of(stride)] //= digit.extent
        is_whole = kernel.size_of(border.buffer) == math.prod(border.shape)
        yield from _slabs(border._replace(shape=tuple(shape)), tile * is_whole, is_own=True)


def _slabs(border: Border, tile: list[tuple[Variable, int]], is_own: bool) -> Iterator[Slab]:
    for starts, sizes in _boxes(border):
        axes = list(map(Variable, sizes))
        index = tuple(i + at for i, at in zip(indices_of(axes), starts, strict=True))
        shape = border.chain[0].shape if len(border.chain) > 2 else border.shape
        offset = flatten(placed(index, border.chain), shape)
        for digit, stride in tile:
            high, low = divmod(offset, stride)
            offset = (high * digit.extent + Index.of(digit)) * stride + low
        yield Slab(axes, Store(border.buffer, offset, border.fill), is_own)


def _boxes(border: Border) -> Iterator[tuple[list[int], list[int]]]:
    """The starts and sizes of boxes that cover the padding once."""
    starts, sizes = [0] * len(border.shape), list(border.shape)
    for axis, (low, high) in enumerate(zip(border.op.low, border.op.high, strict=True)):
        whole = sizes[axis]
        for starts[axis], sizes[axis] in ((0, low), (whole - high, high)):
            if sizes[axis]:
                yield starts.copy(), sizes.copy()
        starts[axis], sizes[axis] = low, whole - low - high
