"""Fills the padding around a result, whose inside the kernel's own stores write."""

import math
from collections.abc import Iterator

from sporec_dialects.index import Index, Variable, flatten
from sporec_passes.kernel import Border, Kernel, Store, indices_of, placed
from sporec_passes.target import Target
from sporec_passes.targets.cpu.emitter import Emitter
from sporec_passes.targets.cpu.loops import Axis
from sporec_passes.targets.cpu.stores import emit_block


def fill_borders(emitter: Emitter, kernel: Kernel, item: Index, items: int, target: Target) -> None:
    """A tile that cuts no padded axis fills its own border, which a later stage may read."""
    for border in kernel.borders:
        tile = kernel.tile_of(border.buffer) if kernel.digits else []
        if not tile or any(not stride or border.pads(stride) for _, stride in tile):
            _fill(emitter, border, [], item, items, target)
            continue
        shape = list(border.shape)
        for digit, stride in tile:
            shape[border.axis_of(stride)] //= digit.extent
        is_whole = kernel.size_of(border.buffer) == math.prod(border.shape)
        _fill(emitter, border._replace(shape=tuple(shape)), tile * is_whole, Index(), 1, target)


def _fill(
    emitter: Emitter,
    border: Border,
    tile: list[tuple[Variable, int]],
    item: Index,
    items: int,
    target: Target,
) -> None:
    """Each item takes its share of each slab's first long axis."""
    fill = border.fill
    for starts, sizes in _slabs(border):
        axes = [Axis.whole(Variable(size)) for size in sizes]
        index = indices_of(axis.variable for axis in axes)
        index = placed(tuple(i + at for i, at in zip(index, starts, strict=True)), border.chain)
        offset = flatten(index, border.chain[0].shape if len(border.chain) > 2 else border.shape)
        for digit, stride in tile:
            high, low = divmod(offset, stride)
            offset = (high * digit.extent + Index.of(digit)) * stride + low
        at = next((at for at, size in enumerate(sizes) if size > 1), 0)
        begin, end = ((item + i) * sizes[at] // items for i in (0, 1))
        count = emitter.bind(emitter.index(end - begin), -(-sizes[at] // items) + 1)
        if items > 1:
            axes[at] = Axis(
                axes[at].variable, emitter.bind(emitter.index(begin), sizes[at]), count, 1
            )
        emit_block(
            emitter, [Store(border.buffer, offset, fill)], axes, {}, target.lanes(fill.dtype)
        )


def _slabs(border: Border) -> Iterator[tuple[list[int], list[int]]]:
    """The starts and sizes of boxes that cover the padding once."""
    starts, sizes = [0] * len(border.shape), list(border.shape)
    for axis, (low, high) in enumerate(zip(border.op.low, border.op.high, strict=True)):
        whole = sizes[axis]
        for starts[axis], sizes[axis] in ((0, low), (whole - high, high)):
            if sizes[axis]:
                yield starts.copy(), sizes.copy()
        starts[axis], sizes[axis] = low, whole - low - high
