"""A matmul's factor on its way through shared memory, a tile for each step along the depth."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from sporec_dialects.elements import Element, Load, Scalar, Within, guarded
from sporec_dialects.index import Index, Variable
from sporec_dialects.mlir import nvgpu
from sporec_dialects.tensors import DType, Literal
from sporec_passes.kernel import offsets_in
from sporec_passes.targets.emitter import Bindings
from sporec_passes.targets.gpu.block import CHUNK, Block, Thread
from sporec_passes.targets.gpu.sweeps import bound, run_length
from sporec_passes.targets.loops import stride_of

_IN_FLIGHT = 8  # pieces that a thread loads before it stores the first


class Factor:
    """An element in terms of its `free` axes, the rows or the columns, and those of the depth."""

    def __init__(self, element: Element, free: Sequence[Variable], depth: Sequence[Variable]):
        self.element, self.depth = element, depth
        self._offset = next(iter(offsets_in([element])), Index())

        def distance(variables: Sequence[Variable]) -> float:
            strides = (stride_of(self._offset, x) for x in variables if x.extent > 1)
            return min(filter(None, strides), default=math.inf)

        last = [variable for variable in depth if variable.extent > 1][-1:]
        self.lies_by_depth = distance(last) <= distance(free)
        self.free = free if self.lies_by_depth else sorted(free, key=lambda x: -distance([x]))
        self.count, self.length = (math.prod(x.extent for x in axes) for axes in (free, depth))

    def run_length(self, by_depth: bool, most: int) -> int:
        axes, extent = (self.depth, self.length) if by_depth else (self.free, self.count)
        return run_length(lambda at: self._offset.substitute(bound(axes, at)), extent, most)


class _Piece(NamedTuple):
    """The vector that a thread brings to a tile."""

    exists: Within
    inside: Sequence[Within]  # of the factor
    point: Bindings
    offset: Index  # in shared memory


class Tiles:
    """Slots for tiles of `size` by `step`, whose lines run along the depth or across it.

    A line's chunks are permuted by its number, so that no two of eight lines share a bank.
    """

    def __init__(
        self, factor: Factor, dtype: DType, size: int, step: int, by_depth: bool, swizzle: int
    ) -> None:
        """`swizzle` neighbouring chunks move together; with 0, none move."""
        self.factor, self.dtype, self.size, self.step = factor, dtype, size, step
        self.by_depth, self._swizzle = by_depth, swizzle
        self.chunk, self._line = CHUNK // dtype.itemsize, step if by_depth else size
        self.slot_bytes = size * step * dtype.itemsize
        self.buffer = -1

    def allocate(self, block: Block, start: int, slots: int) -> int:
        """Gives the byte after its last."""
        self.buffer = block.scratch(start, slots * self.size * self.step, self.dtype)
        return start + slots * self.slot_bytes

    def offset(self, block: Block, slot: Index, free: Index, depth: Index) -> Index:
        line, place = (free, depth) if self.by_depth else (depth, free)
        if self._swizzle:
            unit = self.chunk * self._swizzle
            count = min(self._line // unit, 8 // self._swizzle)
            major, minor = divmod(place, unit * count)
            number, within = divmod(minor, unit)
            turn = line // (8 // self._swizzle // count) % count
            place = (major * count + block.xor(number, turn, count)) * unit + within
        return line * self._line + place + slot * (self.size * self.step)

    def load(self, block: Block, fixed: Bindings, start: Index, turn: Index, slot: Index) -> None:
        """Starts to fill a slot. What lies beyond the factor's edges is zero."""
        factor, element = self.factor, self.factor.element
        lane = Variable(factor.run_length(self.by_depth, self.chunk))
        count = self.size * self.step // lane.extent
        rounds = -(-count // block.threads)
        batch = math.gcd(rounds, _IN_FLIGHT)

        def piece(number: Index) -> _Piece:
            line, place = divmod(number * lane.extent, self._line)
            free, depth = (line, place) if self.by_depth else (place, line)
            offset = self.offset(block, slot, free, depth)
            free, depth = start + free, turn * self.step + depth
            inside = Within(free, factor.count), Within(depth, factor.length)
            free += Index.of(lane) * (not self.by_depth)
            depth += Index.of(lane) * self.by_depth
            point = {**fixed, **bound(factor.free, free), **bound(factor.depth, depth)}
            return _Piece(Within(number, count), inside, point, offset)

        def some(number: Index) -> None:
            first = number * batch * block.threads + block.thread
            pieces = [piece(first + at * block.threads) for at in range(batch)]
            is_whole = element.dtype == self.dtype and lane.extent * self.dtype.itemsize >= 4
            if isinstance(element, Load) and is_whole and not block.is_shared(element.buffer):
                for each in pieces:
                    self._copy(block, element, lane, each)
            else:
                self._move(block, lane, pieces)

        block.loop(Index(rounds // batch), some)

    def _copy(self, block: Block, load: Load, lane: Variable, piece: _Piece) -> None:
        source, width = block.buffers[load.buffer], lane.extent
        offset = load.offset.substitute(piece.point).without_remainders() - Index.of(lane)
        with block.when(piece.exists):
            count = block.either(piece.inside, Index(width), Index(), width + 1)
            nvgpu.device_async_copy(
                block.buffers[self.buffer],
                [block.address(piece.offset)],
                source,
                [block.address(block.either(piece.inside, offset, Index(), source.type.shape[0]))],
                width,
                src_elements=block.address(count) if count.terms else None,
                bypass_l1=width == self.chunk,
            )

    def _move(self, block: Block, lane: Variable, pieces: Sequence[_Piece]) -> None:
        """Through registers, with all loads before the first store."""
        element, values = self.factor.element, []
        zero = Scalar(element.dtype, Literal.splat(0, element.dtype))
        for exists, inside, point, _ in pieces:
            value = guarded([exists, *inside], lambda: element, zero)
            values.append(Thread(block, point, lane).value(value))
        for (exists, _, _, offset), lanes in zip(pieces, values, strict=True):
            with block.when(exists):
                Thread(block, {}, lane).store(
                    self.buffer, offset + Index.of(lane), lanes, self.dtype
                )
