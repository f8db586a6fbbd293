"""The schedule that puts rows into tables, whose result buffers already hold those tables.

No index repeats, so a work item takes a run of the indices, and computes just their rows.
"""

import math
from collections.abc import Sequence

from sporec_dialects.bodies import split
from sporec_dialects.index import Index, Variable, flatten
from sporec_dialects.lanes import Lanes
from sporec_dialects.tensors import F32
from sporec_passes.kernel import Kernel, Store, indices_in, indices_of
from sporec_passes.target import Target
from sporec_passes.targets.cpu.pointwise import ITEM_ELEMENTS
from sporec_passes.targets.cpu.scatter import at_row
from sporec_passes.targets.cpu.stores import prefetch_rows, store_points
from sporec_passes.targets.emitter import Bindings, Emitter
from sporec_passes.targets.loops import Axis, Blocking, merged, nest, resolved, strips

_VECTORS = 4  # side by side, so that a short row's repeats are summed in one loop
_MISS = 16  # what finding a row costs, in elements


class RowsSchedule:
    scratch_elements = 0
    scratch_dtype = F32

    def __init__(self, kernel: Kernel, target: Target) -> None:
        results = kernel.function.results
        _, rows, (indices,) = split(results[0].operands, len(results), len(results))
        self._chosen, *columns = kernel.axes
        self._slot = Variable(indices.type.size)
        self._position = kernel.read(indices, indices_of([self._slot]))
        offset = flatten(indices_of(kernel.axes), results[0].shape)
        self._stores = [
            Store(buffer, offset, kernel.read(new, indices_of([self._slot, *columns])))
            for buffer, new in enumerate(rows, len(kernel.function.arguments))
        ]
        read = indices_in(store.element for store in self._stores)
        self._columns, self._merging = merged([*map(Axis.whole, columns)], [offset, *read])
        self._width = _VECTORS * min(target.lanes(result.dtype) for result in results)
        cost = _MISS + math.prod(column.extent for column in columns)
        self._blocking = Blocking.of_size([self._slot], max(ITEM_ELEMENTS // cost, 1), {})
        self.items = self._blocking.count if self._slot.extent else 0

    def emit(self, emitter: Emitter, item: Index) -> None:
        *outer, along = self._columns or [Axis.whole(Variable(1))]

        def line(values: Bindings, _: Sequence[Lanes]) -> None:
            def strip(index: Index, lane: Variable) -> None:
                point = resolved(self._merging, {**values, along.variable: index})
                store_points(emitter, self._stores, [point], lane, [{}])

            strips(emitter, along, self._width, strip)

        def put(values: Bindings, _: Sequence[Lanes]) -> None:
            corner = {**values, **{axis.variable: Index() for axis in outer}}
            prefetch_rows(emitter, self._stores, self._slot, along, self._merging, corner)
            with at_row(emitter, self._position, self._chosen, values) as fixed:
                nest(emitter, outer, (), line, fixed)

        nest(emitter, self._blocking.axes(emitter, item), (), put, {})
