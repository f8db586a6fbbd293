"""The sizes of a matmul's register tiles and cache blocks, from a model of the target."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sporec_dialects.index import Variable
from sporec_dialects.tensors import DType
from sporec_passes.target import Target
from sporec_passes.targets.loops import Blocking

LINE = 16  # elements in a cache line
READ, COPY, TRANSPOSE = 0.17, 0.3, 0.6  # cycles for an element from beyond L2, and to pack it
_TALLEST = 8  # rows of a tile: each needs an address register
_LATENCY = 4.5  # cycles of a step in a tile so small that each sum waits for itself
_TILE_SETUP, _ITEM_SETUP = 12, 300  # cycles


def tile_rows(panel: int, dtype: DType, target: Target) -> int:
    """As many as leave registers for a row of the right operand and two numbers of the left."""
    vectors = panel // target.lanes(dtype)
    return min((target.registers - vectors - 2) // vectors, _TALLEST)


def step_cycles(rows: int, vectors: int) -> float:
    """For one step of the depth in a tile. A core does two multiply-adds and two loads a cycle."""
    return max(rows * vectors / 2, (rows + vectors) / 2, _LATENCY)


def panel_width(columns: int, dtype: DType, target: Target) -> int:
    """The columns of a register tile: what covers them all in the least time, and then evenly."""
    lanes, best = target.lanes(dtype), target.registers // 8

    def cycles(vectors: int) -> float:
        rows = tile_rows(vectors * lanes, dtype, target)
        unusual = 1 + 0.03 * abs(vectors - best)  # other shapes load more from beyond L1
        return -(-columns // (vectors * lanes)) * step_cycles(rows, vectors) / rows * unusual

    return lanes * min(range(1, best + 2), key=cycles)


def tiles(rows: int, tallest: int) -> dict[int, int]:
    """How many tiles of each height cover the rows, with none much shorter than the rest."""
    count = -(-rows // tallest)
    height, taller = divmod(rows, count)
    return {h: n for h, n in ((height + 1, taller), (height, count - taller)) if n}


@dataclass(frozen=True)
class Tiling:
    """What decides the blocks of rows and columns that threads take."""

    target: Target
    dtype: DType
    batch: int
    rows: Sequence[Variable]
    strides: Sequence[float]  # of the rows in the left operand
    column: Variable
    depth: int
    depth_block: int
    left_cost: float  # cycles to bring in one element, with any packing
    right_cost: float
    packs_right: bool

    @property
    def _cached(self) -> int:
        """The elements that L2 holds."""
        return self.target.l2_bytes // max(self.dtype.itemsize, 4)

    def best(self) -> tuple[Blocking, Blocking]:
        panel = panel_width(self.column.extent, self.dtype, self.target)
        tallest, vectors = (
            tile_rows(panel, self.dtype, self.target),
            panel // self.target.lanes(self.dtype),
        )
        panels = -(-self.column.extent // panel)
        widths = sorted({-(-panels // parts) for parts in range(1, min(panels, 256) + 1)} | {1})
        room, found = self._cached * 0.8, []
        steps = -(-self.depth // self.depth_block)
        for rows in self._row_blocks(tallest):
            size, count = rows.size, rows.count * self.batch
            heights = tiles(size, tallest).items()
            step = sum(n * step_cycles(height, vectors) for height, n in heights)
            multiply = self.depth * step + steps * _TILE_SETUP * sum(n for _, n in heights)
            for width in widths:
                # The left block, the sums, and what is packed of the right block share L2.
                right = (width if self.packs_right else 2) * panel * self.depth_block
                if width > 1 and size * (self.depth_block + width * panel) + right > room:
                    break
                fetch = self.depth * (size * self.left_cost + width * panel * self.right_cost)
                rounds = -(-count * -(-panels // width) // self.target.threads)
                # Threads never finish quite together, which costs a part of one item.
                time = (rounds + 0.2 * (self.target.threads > 1)) * (
                    width * multiply + fetch + _ITEM_SETUP
                )
                found.append((time, rows, width))
        _, rows, width = min(found, key=lambda each: each[0])
        return rows, Blocking((self.column,), (min(width * panel, self.column.extent),))

    def _row_blocks(self, tallest: int) -> Iterator[Blocking]:
        variables = tuple(self.rows) or (Variable(1),)
        most = max(self._cached // 2 // max(self.depth_block, 64), tallest)
        extents, strides = [variable.extent for variable in variables], self.strides or [0]
        for split, extent in enumerate(extents):
            inner = math.prod(extents[split + 1 :])
            # Tiles number a block's rows in memory order, so only the outermost may vary in size.
            others = zip(strides[split + 1 :], extents[split + 1 :], strict=True)
            is_outermost = all(stride <= strides[split] for stride, size in others if size > 1)
            longest = min(extent, most // inner)
            even = {-(-extent // -(-extent // chunk)) for chunk in range(1, longest + 1)}
            whole = {-(-chunk // tallest) * tallest for chunk in even}
            for chunk in sorted(even | whole):
                if chunk <= longest and (is_outermost or extent % chunk == 0):
                    yield Blocking(variables, (*[1] * split, chunk, *extents[split + 1 :]))
