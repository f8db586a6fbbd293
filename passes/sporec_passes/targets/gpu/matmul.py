"""The schedule of a matmul, and so of every convolution, with its epilogue.

A block takes a tile of the result. Copies of the factors' tiles run some steps ahead of the
multiplications. The sums then pass through shared memory, so that the epilogue sweeps whole rows.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

from sporec_dialects import ops
from sporec_dialects.elements import Load, Within
from sporec_dialects.index import Index, Variable, unflatten
from sporec_dialects.lanes import Lanes
from sporec_dialects.mlir import ir, nvvm
from sporec_dialects.tensors import Ints
from sporec_passes.kernel import Kernel, replaced
from sporec_passes.targets.emitter import Bindings
from sporec_passes.targets.gpu.block import Block, Room, Thread
from sporec_passes.targets.gpu.cards import CARDS
from sporec_passes.targets.gpu.cores import Placed, Registers, TensorCores
from sporec_passes.targets.gpu.operands import Factor
from sporec_passes.targets.gpu.sweeps import Side, bound, run_length, sweep_tile, widest
from sporec_passes.targets.loops import stride_of

MAIN_LOOP = "main loop"
_MOST_STAGES = 4  # tiles in flight
_PADDING = 8  # elements after each row of sums, which spread a fragment over the banks
_TWO_BLOCKS = 99 << 10  # bytes of shared memory for each


class TiledProduct:
    """What the schedules of a matmul share: the order of the result's tiles, and the epilogue."""

    band = 8  # rows of tiles whose blocks run together, for L2

    def __init__(self, kernel: Kernel) -> None:
        ((product, self._computed),) = kernel.computed.items()
        op = product.op
        assert isinstance(op, ops.MatMul)
        self._kernel, self._op, self._batch = kernel, op, kernel.axes[: op.batch]
        self._lhs = Factor(kernel.terms[0], kernel.axes[op.batch : -1], kernel.inner)
        self._rhs = Factor(kernel.terms[1], kernel.axes[-1:], kernel.inner)

    def _count(self, shape: Sequence[int]) -> int:
        tiles = -(-self._lhs.count // shape[0]) * -(-self._rhs.count // shape[1])
        return tiles * math.prod(variable.extent for variable in self._batch)

    def _cost(self, shape: Sequence[int], reuse: int, room: Room) -> float:
        """The time of the busiest multiprocessor."""
        rows, columns = shape[:2]
        processors = 1 if room.threads else CARDS[room.target.architecture].processors
        return -(-self._count(shape) // processors) * (rows * columns + reuse * (rows + columns))

    def _place(self, tile: Index, height: int, width: int) -> tuple[Bindings, Side, Side]:
        """A tile's batch, rows and columns."""
        down, across = -(-self._lhs.count // height), -(-self._rhs.count // width)
        band = math.gcd(down, self.band)
        grid = [*(variable.extent for variable in self._batch), down // band, across, band]
        *batch, major, column, minor = unflatten(tile, grid)
        return (
            dict(zip(self._batch, batch, strict=True)),
            Side((major * band + minor) * height, height, self._lhs.count),
            Side(column * width, width, self._rhs.count),
        )

    def _sum_bytes(self, rows: int, columns: int) -> int:
        return rows * (columns + _PADDING) * self._computed.dtype.itemsize

    def _finish(
        self,
        block: Block,
        fixed: Bindings,
        rows: Side,
        columns: Side,
        placed: Iterable[Placed],
        start: Index,
    ) -> None:
        """Runs the epilogue. The sums pass through shared memory, from that byte on."""
        pitch, dtype = columns.size + _PADDING, self._computed.dtype
        buffer = block.scratch(start, rows.size * pitch, dtype)
        for row, column, sums in placed:
            lane = Variable(sums.width)
            offset = row * pitch + column + Index.of(lane)
            Thread(block, {}, lane).store(buffer, offset, sums, dtype)
        block.barrier()
        number, (last,) = Variable(rows.limit), self._rhs.free
        place = (Index.of(number) - rows.start) * pitch + Index.of(last) - columns.start
        stores = replaced(self._kernel.stores, {self._computed: Load(dtype, buffer, place)})

        def point(row: Index, column: Index) -> Bindings:
            return {**fixed, **bound(self._lhs.free, row), number: row, last: column}

        written = stores[0].offset
        by_row = written.substitute(bound(self._lhs.free, Index.of(number)))
        if stride_of(written, last) > 1 and stride_of(by_row.without_remainders(), number) == 1:
            sweep_tile(block, stores, columns, rows, 1, lambda a, b: point(b, a))
        else:
            most = widest([store.element for store in stores])
            width = run_length(lambda at: written.substitute({last: at}), columns.limit, most)
            sweep_tile(block, stores, rows, columns, width, point)


class MatMulSchedule(TiledProduct):
    def __init__(self, kernel: Kernel, room: Room) -> None:
        super().__init__(kernel)
        self._cores, self._slots, shape = next(self._choices(room))
        self._turns = -(-self._lhs.length // self._cores.left.step)
        self.threads, self.items = shape[2], self._count(shape)
        stage = self._cores.left.slot_bytes + self._cores.right.slot_bytes
        self.scratch_bytes = max(self._slots * stage, self._sum_bytes(*shape[:2]))

    def _choices(self, room: Room) -> Iterator[tuple[TensorCores | Registers, int, Ints]]:
        """What fits, the best first: the cores, the number of slots, and the shape."""
        lhs, rhs = self._lhs, self._rhs
        is_tensor = TensorCores.take(lhs.element.dtype, rhs.element.dtype, self._op.tf32)
        kind = TensorCores if is_tensor else Registers
        shapes = [shape for shape in kind.shapes if room.threads in (0, shape[2])]
        shapes.sort(key=lambda shape: self._cost(shape, kind.reuse, room))
        depth = lhs.length * lhs.element.dtype.itemsize
        steps = [128, 64] if -depth % 128 < 64 or depth >= 1024 else [64]
        for shape, step in itertools.product(shapes, steps):
            (rows, columns, threads), cores = shape, kind(lhs, rhs, shape, step)
            turns = -(-lhs.length // cores.left.step)
            # A multiprocessor should hold two small blocks, so that one works while one waits.
            limit = min(room.shared_bytes, _TWO_BLOCKS if rows * columns <= 128**2 else 1 << 30)
            slots = min(limit // (step * (rows + columns)), turns, _MOST_STAGES)
            if (
                slots >= min(3 if step > 64 else 2, turns)
                and self._sum_bytes(rows, columns) <= limit
                and rows * columns // threads * cores.dtype.itemsize <= kind.sum_bytes
            ):
                yield cores, slots, shape

    def emit(self, block: Block, item: Index) -> None:
        cores = self._cores
        fixed, rows, columns = self._place(item, cores.left.size, cores.right.size)
        cores.right.allocate(block, cores.left.allocate(block, 0, self._slots), self._slots)
        ahead = max(self._slots - 1, 1)

        def load(turn: Index) -> None:
            if turn.bounds[0] < self._turns:
                with block.when(Within(turn, self._turns)):
                    cores.left.load(block, fixed, rows.start, turn, turn % self._slots)
                    cores.right.load(block, fixed, columns.start, turn, turn % self._slots)
            nvvm.cp_async_commit_group()

        def step(turn: Index, totals: Sequence[Lanes]) -> Sequence[Lanes]:
            nvvm.cp_async_wait_group(ahead - 1)
            block.barrier()  # after which no thread still reads the slot that is filled next
            load(turn + ahead)
            return cores.multiply(block, turn % self._slots, totals)

        with ir.Location.name(MAIN_LOOP, ir.Location.current):
            block.loop(Index(ahead), load)
            totals = block.fold(Index(self._turns), cores.zeros(), step)
        block.barrier()
        self._finish(block, fixed, rows, columns, cores.results(block, totals), Index())
