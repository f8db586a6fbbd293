"""The schedule of attention in half precision, for any number of keys.

A warp takes 16 queries, and meets the keys a tile at a time. Its scores stay in registers. It keeps
each row's largest so far, and scales its sums down whenever that grows.
"""

import math
from collections.abc import Sequence
from functools import partial, reduce

from sporec_dialects import ops
from sporec_dialects.elements import Contracted, Element, Scalar, Within
from sporec_dialects.index import Index, Variable
from sporec_dialects.lanes import Lanes
from sporec_dialects.mlir import ir, nvvm
from sporec_dialects.tensors import BOOL, F32, DType, Literal
from sporec_passes.kernel import Kernel, operands_within
from sporec_passes.targets.combining import across_lanes
from sporec_passes.targets.emitter import Bindings
from sporec_passes.targets.gpu.block import WARP, Block, Room, Thread, power_above
from sporec_passes.targets.gpu.cards import CARDS
from sporec_passes.targets.gpu.cores import TensorCores, register
from sporec_passes.targets.gpu.matmul import MAIN_LOOP, TiledProduct
from sporec_passes.targets.gpu.operands import Factor
from sporec_passes.targets.gpu.sweeps import Side

_KEYS, _WARP_ROWS, _SLOTS = 64, 16, 2
_MAXIMUM, _ADD, _EXP = ops.Maximum(), ops.Add(), ops.Exp()


class AttentionSchedule(TiledProduct):
    def __init__(self, kernel: Kernel, room: Room) -> None:
        super().__init__(kernel)
        (self._query,), (self._key,), values = self._lhs.free, kernel.inner, self._rhs
        width = max(power_above(values.count), 16)
        is_large = self._count((128, width)) >= 2 * CARDS[room.target.architecture].processors
        self._rows = 128 if is_large and self._query.extent > 64 else 64
        self.threads, self.items = self._rows // _WARP_ROWS * WARP, self._count((self._rows, width))
        weights = Factor(Element(values.element.dtype), [], [])  # which no tile ever holds
        self._second = TensorCores(weights, values, (self._rows, width, self.threads), 2 * _KEYS, 1)
        self._dot = dot = _dot_in(self._lhs.element, values.element.dtype)
        queries = Factor(dot.lhs, [self._query], [dot.variable])
        keys = Factor(dot.rhs, [self._key], [dot.variable])
        depth = 2 * max(power_above(dot.variable.extent), 16)
        self._first = TensorCores(queries, keys, (self._rows, _KEYS, self.threads), depth, 1)
        self._tiles = (
            (self._first.left, 1),
            (self._first.right, _SLOTS),
            (self._second.right, _SLOTS),
        )
        size = sum(tiles.slot_bytes * slots for tiles, slots in self._tiles)
        self.scratch_bytes = max(size, self._sum_bytes(self._rows, width))

    def emit(self, block: Block, item: Index) -> None:
        fixed, rows, columns = self._place(item, self._rows, self._second.right.size)
        turns, start = -(-self._key.extent // _KEYS), 0
        for tiles, slots in self._tiles:
            start = tiles.allocate(block, start, slots)

        def load(turn: Index) -> None:
            if turn.bounds[0] < turns:
                with block.when(Within(turn, turns)):
                    self._first.right.load(block, fixed, turn * _KEYS, Index(), turn % _SLOTS)
                    self._second.right.load(block, fixed, Index(), turn, turn % _SLOTS)
            nvvm.cp_async_commit_group()

        def step(turn: Index, carried: Sequence[Lanes]) -> list[Lanes]:
            nvvm.cp_async_wait_group(0)
            block.barrier()
            load(turn + 1)
            return self._step(block, self._scores(block, fixed, rows, turn), turn % _SLOTS, carried)

        # For each of a thread's two rows: the largest score, and its own part of the weights' sum.
        initial = [Lanes.constant(-math.inf, F32, 2), Lanes.constant(0, F32, 2)]
        with ir.Location.name(MAIN_LOOP, ir.Location.current):
            self._first.left.load(block, fixed, rows.start, Index(), Index())
            load(Index())
            _, total, *sums = block.fold(Index(turns), [*initial, *self._second.zeros()], step)
        total = _for_fragment(_among_four(block, _ADD, total))
        block.barrier()
        placed = self._second.results(block, [x / total for x in sums])
        self._finish(block, fixed, rows, columns, placed, Index())

    def _scores(self, block: Block, fixed: Bindings, rows: Side, turn: Index) -> list[Lanes]:
        """Pairs, as fragments hold them: of the upper row and the lower one in turn."""
        first, dot = self._first, self._dot
        sums = first.multiply(
            block, turn % _SLOTS, first.zeros(), partial(first.rows, block, Index())
        )
        scores, count, lane = [], self._key.extent, Variable(1)
        for row, column, pair in first.results(block, sums):
            query, parts = block.minimum(rows.start + row, rows.limit - 1), []
            for at in range(2):
                exists = Within(key := turn * _KEYS + column + at, count)
                point = {self._query: query, self._key: block.either([exists], key, Index(), count)}
                given: dict[Element, Lanes] = {dot: pair.part(at, 1).cast(dot.dtype).cast(F32)}
                score = Thread(block, {**fixed, **point}, lane, given).value(self._lhs.element)
                holds = block.all_hold([exists]) or Lanes.constant(True, BOOL, 1)
                parts.append(holds.where(score, -math.inf))
            scores.append(Lanes.joined(*parts))
        return scores

    def _step(
        self, block: Block, scores: list[Lanes], slot: Index, carried: Sequence[Lanes]
    ) -> list[Lanes]:
        old, total, *sums = carried
        largest = _MAXIMUM.lower(old, _among_four(block, _MAXIMUM, _by_row(_MAXIMUM, scores)))
        shift = largest.equals(-math.inf).where(
            largest.like(0), largest
        )  # if all are masked so far
        shifts = [Lanes.splat(shift.scalar(row), F32, 2) for row in range(2)]
        weights = [_EXP.lower(pair - shifts[at % 2]) for at, pair in enumerate(scores)]
        decay = _EXP.lower(old - shift)
        # Four pairs are the left fragment of the second product, just as they lie.
        words = [register(pair.cast(self._dot.dtype).value, self._dot.dtype) for pair in weights]
        sums = [x * _for_fragment(decay) for x in sums]
        sums = [*self._second.multiply(block, slot, sums, lambda at: [words[at // 4 :][:4]])]
        return [largest, total.multiply_add(decay, _by_row(_ADD, weights)), *sums]


def _dot_in(scores: Element, dtype: DType) -> Contracted:
    """If a very long chain of ops has made fusion store the scores, zeros stand in."""
    zero = Scalar(dtype, Literal.splat(0, dtype))
    found = (x for x in operands_within([scores]) if isinstance(x, Contracted))
    return next(found, Contracted(dtype, zero, zero, Variable(1), zero, zero, zero))


def _by_row(op: ops.Maximum | ops.Add, pairs: Sequence[Lanes]) -> Lanes:
    return Lanes.joined(*(across_lanes(op, [reduce(op.lower, pairs[at::2])]) for at in range(2)))


def _among_four(block: Block, op: ops.Maximum | ops.Add, x: Lanes) -> Lanes:
    """The threads that share a row."""
    for mask in (1, 2):
        x = op.lower(x, block.exchanged(x, mask))
    return x


def _for_fragment(by_row: Lanes) -> Lanes:
    return Lanes.of([by_row.scalar(at // 2) for at in range(4)], F32)
