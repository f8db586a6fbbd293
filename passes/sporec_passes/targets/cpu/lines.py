"""The schedules of ops that work along one axis. A work item takes some whole lines."""

from collections.abc import Sequence

from sporec_dialects import externals, ops
from sporec_dialects.elements import Load
from sporec_dialects.index import Index, Variable
from sporec_dialects.lanes import Lanes
from sporec_dialects.tensors import I64, U64, compute_dtype
from sporec_passes.kernel import Kernel, offsets_in
from sporec_passes.target import Target
from sporec_passes.targets.cpu.pointwise import ITEM_ELEMENTS
from sporec_passes.targets.emitter import Bindings, Emitter, Vectors
from sporec_passes.targets.lines import Lines
from sporec_passes.targets.loops import Axis, Blocking, nest, strips, vector_cost

_SORT_WORDS = 5  # of scratch for each element, as runtime/src/sorting.h lays it out
_SORT_COST = 8  # of an element, in elementwise steps
_FEWEST_SORTED = 4096  # keys of a line that are worth a thread


class _Lines(Lines):
    scratch_elements = 0
    scratch_dtype = U64

    def __init__(self, kernel: Kernel, target: Target) -> None:
        super().__init__(kernel)
        self._width = target.lanes(self._elements[0].dtype)


class RunningSchedule(_Lines):
    """Each lane carries the total of one line."""

    def __init__(self, kernel: Kernel, target: Target, op: ops.Running) -> None:
        super().__init__(kernel, target)
        self._op, self._others = op, self._others or [Variable(1)]
        offsets = [self._store.offset, *offsets_in(self._elements)]
        self._along = min(
            reversed(self._others), key=lambda v: vector_cost(Axis.whole(v), offsets, self._width)
        )
        lines = max(ITEM_ELEMENTS // self._read.extent, self._width)
        self._blocking = Blocking.of_size(self._others, lines, {self._along: self._width})
        self.items = self._blocking.count

    def emit(self, emitter: Emitter, item: Index) -> None:
        axes = self._blocking.axes(emitter, item)
        along = next(axis for axis in axes if axis.variable is self._along)

        def row(values: Bindings, _: Sequence[Lanes]) -> None:
            def strip(index: Index, lane: Variable) -> None:
                self._run(emitter, {**values, along.variable: index}, lane)

            strips(emitter, along, min(self._width, along.longest), strip)

        nest(emitter, [axis for axis in axes if axis is not along], (), row, {})

    def _run(self, emitter: Emitter, values: Bindings, lane: Variable) -> None:
        op, store, length = self._op, self._store, self._read.extent
        dtype = store.element.dtype

        def step(count: Index, totals: Sequence[Lanes]) -> list[Lanes]:
            at = Index(length - 1) - count if op.reverse else count
            vectors = Vectors(emitter, {**values, self._read: at, self._written: at}, lane)
            total = op.step(*totals, *map(vectors.value, self._elements))
            vectors.store(store.buffer, store.offset, total, dtype)
            return [total]

        wide = compute_dtype(dtype)
        emitter.fold(Index(length), [Lanes.constant(op.initial(wide), wide, lane.extent)], step)


class SortSchedule(_Lines):
    """Writes a line's keys to scratch, where the runtime replaces them with their order.

    If lines are few and long, each item reads a whole line and orders one range of its keys.
    """

    def __init__(self, kernel: Kernel, target: Target, op: ops.ArgSort) -> None:
        super().__init__(kernel, target)
        self._op, self._scratch = op, len(kernel.buffers)
        self.scratch_elements = _SORT_WORDS * self._read.extent
        lines = max(ITEM_ELEMENTS // (_SORT_COST * self._read.extent), 1)
        self._blocking = Blocking.of_size(self._others, lines, {})
        is_whole, most = op.count == self._read.extent, self._read.extent // _FEWEST_SORTED
        self._parts = max(min(target.threads // self._blocking.count, most), 1) if is_whole else 1
        self.items = self._blocking.count * self._parts

    def _sorted(self, emitter: Emitter, part: Index) -> Axis:
        """Calls the runtime, and gives the stretch of scratch that then holds positions."""
        words, size = externals.address(emitter.buffers[self._scratch]), self._read.extent
        if self._parts == 1:
            externals.call(
                "sporec_arg_sort", [words, *map(emitter.index, (size, self._op.count))], []
            )
            return Axis.whole(self._written)
        sizes = map(emitter.index, (Index(size), part, Index(self._parts)))
        externals.call("sporec_arg_sort_part", [words, *sizes], [])
        start, count = (
            emitter.bind_lane(
                Vectors(emitter, {}, Variable(1)).value(Load(I64, self._scratch, Index(at))),
                0,
                size + 1,
            )
            for at in (size, size + 1)
        )
        return Axis(self._written, start, count, 1)

    def emit(self, emitter: Emitter, item: Index) -> None:
        block, part = divmod(item, self._parts)

        def line(values: Bindings, _: Sequence[Lanes]) -> None:
            def fill(index: Index, lane: Variable) -> None:
                vectors = Vectors(emitter, {**values, self._read: index}, lane)
                key = self._op.key(vectors.value(*self._elements))
                vectors.store(self._scratch, Index.of(self._read), key, U64)

            def drain(index: Index, lane: Variable) -> None:
                vectors = Vectors(emitter, {**values, self._written: index}, lane)
                position = vectors.value(Load(I64, self._scratch, Index.of(self._written)))
                vectors.store(self._store.buffer, self._store.offset, position, I64)

            strips(emitter, Axis.whole(self._read), self._width, fill)
            strips(emitter, self._sorted(emitter, part), self._width, drain)

        nest(emitter, self._blocking.axes(emitter, block), (), line, {})
