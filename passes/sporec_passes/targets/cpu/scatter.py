"""The schedule of a scatter, whose result buffer already holds its first operand.

A work item owns some of the batch and some columns of every row, and applies all the updates to
those in order. So no two threads write one element, and their number does not change the result.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sporec_dialects import ops
from sporec_dialects.elements import Apply, Element, Load
from sporec_dialects.index import Index, Variable, flatten
from sporec_dialects.lanes import Lanes
from sporec_dialects.mlir import scf
from sporec_dialects.tensors import F32, U64
from sporec_passes.kernel import Kernel, Store, indices_of
from sporec_passes.target import Target
from sporec_passes.targets.cpu.pointwise import ITEM_ELEMENTS
from sporec_passes.targets.cpu.stores import emit_block
from sporec_passes.targets.emitter import Bindings, Emitter, Vectors
from sporec_passes.targets.loops import Axis, Blocking, nest

# Of a block of columns. Prefetchers run on to the end of a page, so threads that shared one would
# take its cache lines from each other.
_NARROWEST_BYTES = 4096


@contextmanager
def at_row(emitter: Emitter, index: Element, row: Variable, values: Bindings) -> Iterator[Bindings]:
    """What is emitted within runs if the index is in range, with `row` bound to it."""
    position = Vectors(emitter, values, Variable(1)).value(index)
    branch = scf.IfOp((position.cast(U64) < row.extent).scalar())
    with emitter.inside(branch.then_block):
        yield {**values, row: emitter.bind_lane(position, 0, row.extent)}
        scf.YieldOp([])


class ScatterSchedule:
    scratch_elements = 0
    scratch_dtype = F32

    def __init__(self, kernel: Kernel, target: Target) -> None:
        (result,) = kernel.function.results
        op, (_, indices, updates) = result.op, result.operands
        assert isinstance(op, ops.Scatter)
        self._batch, (self._chosen, *row) = kernel.axes[: op.batch], kernel.axes[op.batch :]
        self._at = [Variable(size) for size in indices.shape[op.batch :]]
        self._position = kernel.read(indices, indices_of([*self._batch, *self._at]))
        new = kernel.read(updates, indices_of([*self._batch, *self._at, *row]))
        offset = flatten(indices_of(kernel.axes), result.shape)
        old = Load(result.dtype, len(kernel.function.arguments), offset)
        if combiner := op.combiner(result.dtype):
            new = Apply(result.dtype, combiner, (old, new))
        self._store = Store(old.buffer, offset, new)
        self._width = target.lanes(result.dtype)

        # Each block of columns reads the indices again, so there is just one for each thread.
        owned, narrowest = [*self._batch, *row], _NARROWEST_BYTES // result.dtype.itemsize
        share = -(-math.prod(variable.extent for variable in owned) // target.threads)
        worthwhile = ITEM_ELEMENTS // max(math.prod(indices.shape[op.batch :]), 1)
        columns = min(math.prod(variable.extent for variable in row), narrowest)
        units = {row[-1]: self._width} if row else {}
        self._blocking = Blocking.of_size(owned, max(share, worthwhile, columns), units)
        self.items = self._blocking.count

    def emit(self, emitter: Emitter, item: Index) -> None:
        axes = self._blocking.axes(emitter, item)
        batch, columns = axes[: len(self._batch)], axes[len(self._batch) :]

        def update(values: Bindings, _: Sequence[Lanes]) -> None:
            with at_row(emitter, self._position, self._chosen, values) as fixed:
                emit_block(emitter, [self._store], columns, fixed, self._width)

        nest(emitter, [*batch, *map(Axis.whole, self._at)], (), update, {})
