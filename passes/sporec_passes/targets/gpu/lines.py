"""The schedules of ops that work along one axis."""

from collections.abc import Sequence

from sporec_dialects import ops
from sporec_dialects.elements import Guarded, Load, Scalar, Within
from sporec_dialects.index import Index, Variable
from sporec_dialects.lanes import Lanes
from sporec_dialects.tensors import I32, I64, U64, Literal, compute_dtype
from sporec_passes.kernel import Kernel, indices_in
from sporec_passes.targets.emitter import Bindings
from sporec_passes.targets.gpu.block import THREADS, Block, Room, Thread, power_above
from sporec_passes.targets.gpu.sweeps import Box
from sporec_passes.targets.lines import Lines

LONGEST_SORT = 2048  # of a line that one block sorts
_IN_FLIGHT = 8  # elements of a line that are loaded before the first is used
_ONE = Variable(1)


class _Lines(Lines):
    scratch_bytes = 0

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        offset, self._length = self._store.offset, self._read.extent
        self._lines = Box(self._others, [offset, *indices_in(self._elements)], [offset])

    def _at(self, block: Block, line: Bindings, place: Index) -> Thread:
        return Thread(block, {**line, self._read: place, self._written: place}, _ONE)

    def _write(self, block: Block, line: Bindings, place: Index, value: Lanes) -> None:
        store = self._store
        self._at(block, line, place).store(store.buffer, store.offset, value, store.element.dtype)


class RunningSchedule(_Lines):
    """Each thread carries the total of one line."""

    def __init__(self, kernel: Kernel, room: Room, op: ops.Running) -> None:
        super().__init__(kernel)
        self._op, self.threads = op, room.threads_for(self._lines.size)
        self.items = -(-self._lines.size // self.threads)

    def emit(self, block: Block, item: Index) -> None:
        number, op = item * self.threads + block.thread, self._op

        def steps(first: Index, count: int, totals: Sequence[Lanes]) -> Sequence[Lanes]:
            turns = [first + i for i in range(count)]
            places = [Index(self._length - 1) - x for x in turns] if op.reverse else turns
            values = [[*map(self._at(block, line, at).value, self._elements)] for at in places]
            for place, elements in zip(places, values, strict=True):
                totals = [op.step(*totals, *elements)]
                self._write(block, line, place, *totals)
            return totals

        with block.when(Within(number, self._lines.size)):
            line, dtype = self._lines.point(number), compute_dtype(self._store.element.dtype)
            whole, rest = divmod(self._length, _IN_FLIGHT)
            totals = block.fold(
                Index(whole),
                [Lanes.constant(op.initial(dtype), dtype, 1)],
                lambda turn, totals: steps(turn * _IN_FLIGHT, _IN_FLIGHT, totals),
            )
            steps(Index(whole * _IN_FLIGHT), rest, totals)


class SortSchedule(_Lines):
    """A bitonic network in shared memory, for a few lines. Positions break ties."""

    def __init__(self, kernel: Kernel, room: Room, op: ops.ArgSort) -> None:
        super().__init__(kernel)
        self._op, self._padded = op, power_above(self._length)
        self._together = min(max(2 * THREADS // self._padded, 1), power_above(self._lines.size))
        self._size = self._together * self._padded
        self.threads = room.threads_for(self._size // 2)
        self.items = -(-self._lines.size // self._together)
        self.scratch_bytes = self._size * (U64.itemsize + I32.itemsize)

    def emit(self, block: Block, item: Index) -> None:
        keys = block.scratch(0, self._size, U64)
        positions = block.scratch(self._size * U64.itemsize, self._size, I32)
        shared, lines = Thread(block, {}, _ONE), self._lines.size

        def get(slot: Index) -> tuple[Lanes, Lanes]:
            return shared.value(Load(U64, keys, slot)), shared.value(Load(I32, positions, slot))

        def put(slot: Index, key: Lanes, position: Lanes) -> None:
            shared.store(keys, slot, key, U64)
            shared.store(positions, slot, position, I32)

        def fill(slot: Index) -> None:
            own, place = divmod(slot, self._padded)
            number, (x,) = item * self._together + own, self._elements
            inside = Within(number, lines), Within(place, self._length)
            x = Guarded(x.dtype, inside, x, Scalar(x.dtype, Literal.splat(0, x.dtype)))
            key = self._op.key(self._at(block, self._lines.point(number), place).value(x))
            position = block.number(place).cast(I32)
            put(slot, (position < self._length).where(key, -1), position)

        def merge(stage: Index) -> None:
            def order_pairs(turn: Index) -> None:
                half = block.number(Index(1)) << block.number(stage - turn)
                # The first turn pairs mirror images, so that every pair is put in rising order.
                mask = block.number(turn).equals(0).where(half * 2 - 1, half)

                def order(pair: Index) -> None:
                    low = block.number(pair) + (block.number(pair) & -half)
                    first, second = (block.bind_lane(x, 0, self._size) for x in (low, low ^ mask))
                    (a, p), (b, q) = get(first), get(second)
                    with block.only_if((a > b) | a.equals(b) & (p > q)):
                        put(first, b, q)
                        put(second, a, p)

                block.sweep(self._size // 2, order)
                block.barrier()

            block.loop(stage + 1, order_pairs)

        def drain(slot: Index) -> None:
            own, place = divmod(slot, self._padded)
            number = item * self._together + own
            with block.when(Within(number, lines), Within(place, self._op.count)):
                self._write(block, self._lines.point(number), place, get(slot)[1].cast(I64))

        block.sweep(self._size, fill)
        block.barrier()
        block.loop(Index(self._padded.bit_length() - 1), merge)
        block.sweep(self._size, drain)


class MergeSchedule(_Lines):
    """Each thread finds, by bisection, how many of the other run come before its own element."""

    def __init__(self, kernel: Kernel, room: Room, op: ops.MergeOrder) -> None:
        super().__init__(kernel)
        self._op, self._count = op, self._lines.size * self._length
        self.threads = room.threads_for(self._count)
        self.items = -(-self._count // self.threads)

    def emit(self, block: Block, item: Index) -> None:
        number, run, length = item * self.threads + block.thread, self._op.run_length, self._length

        def key(place: Index) -> Lanes:
            return self._op.key(self._at(block, line, place).value(*self._elements))

        def narrow(turn: Index, counts: Sequence[Lanes]) -> list[Lanes]:
            more = counts[0] + (counts[0].like(run) >> block.number(turn))
            exists = (more < run + 1) & (other + more < length + 1)
            found = key(block.bind_lane(exists.where(other + more - 1, 0), 0, length))
            is_before = (found < own) | found.equals(own) & (other < block.number(place))
            return [(exists & is_before).where(more, counts[0])]

        with block.when(Within(number, self._count)):
            which, place = divmod(number, length)
            line = self._lines.point(which)
            own, other = key(place), block.number(place // run * run) ^ run
            (before,) = block.fold(Index(run.bit_length()), [other.like(0)], narrow)
            rank = before + block.number(place // (2 * run) * (2 * run) + place % run)
            self._write(block, line, block.bind_lane(rank, 0, length), block.lanes_of(place, 1))
