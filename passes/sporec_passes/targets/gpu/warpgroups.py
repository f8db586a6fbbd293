"""The schedule of a large matmul on sm_90a.

A block stays on its multiprocessor, and takes tiles of the result in turn. One thread keeps a ring
of slots filled with the factors' tiles, even during the epilogue of the tile before. Two warpgroups
each multiply and finish half of the rows.
"""

from collections.abc import Callable

from sporec_dialects.elements import Within
from sporec_dialects.index import Index
from sporec_dialects.mlir import ir, nvvm, scf
from sporec_passes.kernel import Kernel
from sporec_passes.targets.emitter import Bindings
from sporec_passes.targets.gpu.block import WARP, Block, Room
from sporec_passes.targets.gpu.cards import CARDS
from sporec_passes.targets.gpu.cores import TensorCores
from sporec_passes.targets.gpu.hopper import (
    GROUP,
    GROUP_ROWS,
    LINE,
    Barriers,
    Matrix,
    Sums,
    Warpgroup,
)
from sporec_passes.targets.gpu.matmul import MAIN_LOOP, TiledProduct
from sporec_passes.targets.gpu.sweeps import Side
from sporec_runtime.plan import TensorMap

WIDTHS = (256, 128, 64)  # of a tile
MOST_SLOTS = 6
STRIP_BYTES = 512  # of each row of sums, which pass through shared memory at a time
_GROUPS = 2  # that multiply
_ROWS = _GROUPS * GROUP_ROWS
_FEWEST_TILES = 64  # of the narrowest kind; with fewer, smaller tiles keep more of the card busy
_LOADING_REGISTERS, _MULTIPLYING_REGISTERS = 40, 232  # of a thread, which starts with 168


class WarpgroupSchedule(TiledProduct):
    threads, band = (_GROUPS + 1) * GROUP, 16

    def __init__(self, kernel: Kernel, room: Room) -> None:
        super().__init__(kernel)
        self._left, self._right = Matrix(self._lhs), Matrix(self._rhs)
        self._width = min(WIDTHS, key=lambda n: self._cost((_ROWS, n), TensorCores.reuse, room))
        self._steps = -(-self._lhs.length // self._left.step)
        self._tiles = self._count((_ROWS, self._width))
        self.items = min(self._tiles, CARDS[room.target.architecture].processors)
        self._strip = min(self._width, STRIP_BYTES // self._computed.dtype.itemsize)
        self._slot_bytes, sums = (_ROWS + self._width) * LINE, self._sum_bytes(_ROWS, self._strip)
        self._slots = min((room.shared_bytes - sums - LINE) // self._slot_bytes, MOST_SLOTS)
        self._sums_start = self._slots * self._slot_bytes
        self._full = Barriers(self._sums_start + sums, self._slots)
        self._empty = Barriers(self._full.end, self._slots)
        self.scratch_bytes = self._empty.end

    @classmethod
    def of(cls, kernel: Kernel, room: Room) -> "WarpgroupSchedule | None":
        if room.target.architecture != "sm_90a" or room.threads:
            return None
        self = cls(kernel, room)
        left, right = self._left, self._right
        is_large = min(self._lhs.count, self._rhs.count) >= GROUP_ROWS and self._steps > 1
        is_large = is_large and self._count((_ROWS, GROUP_ROWS)) >= _FEWEST_TILES
        fits = left.dtype == right.dtype and left.is_mappable() and right.is_mappable()
        return self if is_large and fits else None

    @property
    def tensor_maps(self) -> tuple[TensorMap, ...]:
        return self._left.tensor_map(_ROWS), self._right.tensor_map(self._width)

    def emit(self, block: Block, item: Index) -> None:
        with block.when(Within(block.thread, 1)):
            self._full.initialize(block, 1)
            self._empty.initialize(block, _GROUPS * GROUP // WARP)
            nvvm.FenceMbarrierInitOp()
        block.barrier()
        loader = block.thread - _GROUPS * GROUP
        branch = scf.IfOp(block.holds(Within(loader, GROUP)), has_else=True)
        with block.inside(branch.then_block):
            nvvm.SetMaxRegisterOp(_LOADING_REGISTERS, nvvm.SetMaxRegisterAction.decrease)
            with block.when(Within(loader, 1)):
                self._for_tiles(block, item, self._load)
            scf.YieldOp([])
        with block.inside(branch.else_block):
            nvvm.SetMaxRegisterOp(_MULTIPLYING_REGISTERS, nvvm.SetMaxRegisterAction.increase)
            self._for_tiles(block, item, self._multiply)
            scf.YieldOp([])

    def _for_tiles(
        self, block: Block, item: Index, body: Callable[[Block, Bindings, Side, Side, Index], None]
    ) -> None:
        """The body also learns how many turns the ring has had."""

        def step(number: Index) -> None:
            tile = block.bind(block.index(number * self.items + item), self._tiles)
            body(block, *self._place(tile, _ROWS, self._width), number * self._steps)

        block.loop((Index(self._tiles + self.items - 1) - item) // self.items, step)

    def _slot(self, turn: Index) -> tuple[Index, Index]:
        """Where the turn's two tiles start."""
        start = turn % self._slots * self._slot_bytes
        return start, start + _ROWS * LINE

    def _load(self, block: Block, fixed: Bindings, rows: Side, columns: Side, past: Index) -> None:
        maps = block.buffers[len(self._kernel.buffers) :]

        def step(number: Index) -> None:
            turn, depth = past + number, number * self._left.step
            self._empty.wait(block, turn - self._slots)
            self._full.expect(block, turn, self._slot_bytes)
            barrier = self._full.at(block, turn)
            for matrix, map_, side, slot in zip(
                (self._left, self._right), maps, (rows, columns), self._slot(turn), strict=True
            ):
                matrix.load(block, map_, fixed, (side.start, depth), side.size, slot, barrier)

        block.loop(Index(self._steps), step)

    def _multiply(
        self, block: Block, fixed: Bindings, rows: Side, columns: Side, past: Index
    ) -> None:
        group = Warpgroup(block)
        sums, top = Sums(group, self._left, self._right, self._width), group.group * GROUP_ROWS

        def start(turn: Index) -> None:
            self._full.wait(group, turn)
            left, right = self._slot(turn)
            sums.multiply(left + top * LINE, right)

        def release(turn: Index, unfinished: int) -> None:
            sums.wait(unfinished)
            with group.when(Within(group.thread % WARP, 1)):
                self._empty.arrive(group, turn)

        def step(number: Index) -> None:
            start(past + number + 1)
            release(past + number, unfinished=1)

        with ir.Location.name(MAIN_LOOP, ir.Location.current):
            start(past)
            sums.loop(self._steps - 1, step)
            release(past + self._steps - 1, unfinished=0)
        rows = Side(rows.start + top, GROUP_ROWS, rows.limit)
        own = group.group * self._sum_bytes(GROUP_ROWS, self._strip) + self._sums_start
        for left in range(0, self._width, self._strip):
            group.barrier()  # after which no thread still reads the sums before
            strip = Side(columns.start + left, self._strip, columns.limit)
            placed = sums.placed(range(left, left + self._strip))
            self._finish(group, fixed, rows, strip, placed, own)
