"""The schedules that change rows of a table, whose result buffer already holds that table.

A row has one writer for each vector of its columns. So nothing is atomic, and a run repeats.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sporec_dialects import ops
from sporec_dialects.bodies import split
from sporec_dialects.elements import Element, Load, Within
from sporec_dialects.index import Index, Variable, flatten
from sporec_dialects.lanes import Lanes
from sporec_dialects.mlir import scf
from sporec_dialects.tensors import U64
from sporec_passes.kernel import Kernel, Store, indices_in, indices_of
from sporec_passes.targets.emitter import Bindings
from sporec_passes.targets.gpu.block import Block, Room, Thread
from sporec_passes.targets.gpu.sweeps import Box, bound, store_points, widest


class _Slots:
    """Each thread takes one index, and one vector of the columns."""

    scratch_bytes = 0
    _listed: Sequence[Variable]  # the axes of the indices

    def __init__(
        self, kernel: Kernel, room: Room, batch: int, position: Element, new: Sequence[Element]
    ) -> None:
        self._row, *columns = kernel.axes[batch:]
        self._position = position
        self._offset = flatten(indices_of(kernel.axes), kernel.function.results[0].shape)
        self._columns = Box(columns, [self._offset, *indices_in(new)], [self._offset])
        width = self._columns.width(widest(new))
        self._lane = Variable(1 if self._columns.size % width else width)
        self._count = self._columns.size // self._lane.extent
        self._count *= math.prod(variable.extent for variable in self._listed)
        self.threads = room.threads_for(self._count)
        self.items = -(-self._count // self.threads)

    def _position_at(self, block: Block, point: Bindings) -> Lanes:
        return Thread(block, point, Variable(1)).value(self._position)

    @contextmanager
    def _own(self, block: Block, item: Index) -> Iterator[tuple[Bindings, Lanes]]:
        """What is emitted within runs if the thread has an index, and that is in range."""
        number, width = item * self.threads + block.thread, self._lane.extent
        with block.when(Within(number, self._count)):
            slot, column = divmod(number, self._columns.size // width)
            point = bound(self._listed, slot)
            position = self._position_at(block, point)
            with block.only_if(position.cast(U64) < self._row.extent):
                point[self._row] = block.bind_lane(position, 0, self._row.extent)
                point |= self._columns.point(column * width + Index.of(self._lane))
                yield point, position


class RowsSchedule(_Slots):
    def __init__(self, kernel: Kernel, room: Room) -> None:
        results = kernel.function.results
        _, rows, (indices,) = split(results[0].operands, len(results), len(results))
        self._listed = [Variable(indices.type.size)]
        new = [kernel.read(x, indices_of([*self._listed, *kernel.axes[1:]])) for x in rows]
        super().__init__(kernel, room, 0, kernel.read(indices, indices_of(self._listed)), new)
        first = len(kernel.function.arguments)
        self._stores = [Store(at, self._offset, x) for at, x in enumerate(new, first)]

    def emit(self, block: Block, item: Index) -> None:
        with self._own(block, item) as (point, _):
            store_points(block, self._stores, [Thread(block, point, self._lane)])


class ScatterSchedule(_Slots):
    """The first of equal indices applies all their updates, in order."""

    def __init__(self, kernel: Kernel, room: Room, op: ops.Scatter) -> None:
        (result,) = kernel.function.results
        _, indices, updates = result.operands
        self._listed = [*kernel.axes[: op.batch], Variable(indices.shape[-1])]
        self._update = kernel.read(
            updates, indices_of([*self._listed, *kernel.axes[op.batch + 1 :]])
        )
        position = kernel.read(indices, indices_of(self._listed))
        super().__init__(kernel, room, op.batch, position, [self._update])
        self._old = Load(result.dtype, len(kernel.function.arguments), self._offset)
        self._combiner = op.combiner(result.dtype)

    def emit(self, block: Block, item: Index) -> None:
        slot, old = self._listed[-1], self._old

        def is_equal(at: Index) -> Lanes:
            inside = Within(at, slot.extent)
            safe = block.either([inside], at, Index(), slot.extent)
            same = self._position_at(block, {**point, slot: safe}).equals(position)
            return same if (holds := block.all_hold([inside])) is None else same & holds

        def update(at: Index) -> Lanes:
            return Thread(block, {**point, slot: at}, self._lane).value(self._update)

        with self._own(block, item) as (point, position):
            thread, own = Thread(block, point, self._lane), point[slot]
            if not self._combiner:  # only the last counts
                with block.only_if(~is_equal(own + 1)):
                    thread.store(old.buffer, old.offset, update(own), old.dtype)
                return
            with block.only_if(~is_equal(own - 1)):
                total = thread.value(old)
                start = [block.index(own), total.value]
                loop = scf.WhileOp(types := [x.type for x in start], start)
                with block.inside(body := loop.before.blocks.append(*types)):
                    at = block.bind(body.arguments[0], slot.extent + 1)
                    so_far = Lanes(body.arguments[1], total.dtype, total.width)
                    new = self._combiner.lower(so_far, update(at)).cast(old.dtype).cast(total.dtype)
                    scf.ConditionOp(is_equal(at + 1).scalar(), [block.index(at + 1), new.value])
                with block.inside(body := loop.after.blocks.append(*types)):
                    scf.YieldOp(body.arguments)
                total = Lanes(loop.results[1], total.dtype, total.width)
                thread.store(old.buffer, old.offset, total, old.dtype)
