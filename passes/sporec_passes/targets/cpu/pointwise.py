"""The schedule of kernels that are elementwise, or reductions with an elementwise epilogue."""

import math
from collections.abc import Sequence

from sporec_dialects import ops
from sporec_dialects.elements import Apply, Element
from sporec_dialects.index import Index, Variable
from sporec_dialects.lanes import Lanes
from sporec_dialects.mlir import vector
from sporec_dialects.op import Monoid, Reduction
from sporec_dialects.tensors import F32, compute_dtype
from sporec_passes.kernel import Kernel, indices_in, indices_of, offsets_in, walk
from sporec_passes.target import Target
from sporec_passes.targets.cpu.emitter import Bindings, Emitter, Vectors
from sporec_passes.targets.cpu.loops import (
    Axis,
    Blocking,
    emit_stores,
    merged,
    nest,
    resolved,
    stride_of,
    vector_cost,
)

ITEM_ELEMENTS = 8192  # enough work to be worth handing to a thread


class PointwiseSchedule:
    scratch_elements = 0
    scratch_dtype = F32

    def __init__(self, kernel: Kernel, target: Target) -> None:
        self._kernel = kernel
        self._terms: dict[Element, tuple[Monoid, Element]] = {}
        inner: list[Variable] = []
        for value, computed in kernel.computed.items():
            op, (x,) = value.op, value.operands
            assert isinstance(op, Reduction)
            inner = inner or [Variable(extent) for extent in op.extents(x.type)]
            term = op.term(kernel.read, indices_of(kernel.axes), indices_of(inner), x)
            self._terms[computed] = op.combiner, term
        terms = [term for _, term in self._terms.values()]
        elements = [*terms, *(store.element for store in kernel.stores)]
        written = [store.offset for store in kernel.stores]
        indices = [*written, *indices_in(elements)]
        self._outer, outer_merging = merged([*map(Axis.whole, kernel.axes)], indices)
        read = offsets_in(terms)
        inner.sort(key=lambda variable: -sum(stride_of(offset, variable) for offset in read))
        self._inner, inner_merging = merged([*map(Axis.whole, inner)], indices)
        self._merging = {**outer_merging, **inner_merging}

        # Vectors run along a kept axis, or along a reduced one if that reads memory better.
        depth = math.prod(variable.extent for variable in inner)
        self._width = min(target.lanes(element.dtype) for element in elements)
        hot = [
            o.substitute(self._merging)
            for o in (read if depth > 1 else [*written, *offsets_in(elements)])
        ]
        candidates = [*reversed(self._outer), *(axis for axis in self._inner if axis.longest)]
        best = min(candidates, key=lambda a: vector_cost(a, hot, self._width), default=None)
        self._along = best.variable if best else None
        if best and depth > 1 and all(stride_of(offset, best.variable) <= 1 for offset in hot):
            self._width *= 4 if len(terms) == 1 else 2  # independent sums hide the adder's latency
        elif any(isinstance(x, Apply) and x.op == ops.RandomBits() for x in walk(elements)):
            self._width *= 4  # each of its instructions waits for the one before
        self._blocking = Blocking.of_size(
            [axis.variable for axis in self._outer],
            max(ITEM_ELEMENTS // max(depth, 1), 1),
            {self._along: self._width} if self._along else {},
        )
        self.items = self._blocking.count

    def emit(self, emitter: Emitter, item: Index) -> None:
        axes = self._blocking.axes(emitter, item)
        along = next((axis for axis in axes if axis.variable is self._along), None)
        if along and along.longest == 1:
            along = None

        def supply(values: Bindings, lane: Variable) -> dict[Element, Lanes]:
            totals = self._reduce(emitter, values, lane) if self._terms else []
            return {
                element: total.cast(element.dtype).cast(total.dtype)
                for element, total in zip(self._terms, totals, strict=True)
            }

        stores = self._kernel.stores
        outer = {v: i for v, i in self._merging.items() if v in self._kernel.axes}
        emit_stores(emitter, stores, axes, outer, supply, along=along, width=self._width)

    def _reduce(self, emitter: Emitter, values: Bindings, lane: Variable) -> Sequence[Lanes]:
        along = next((axis for axis in self._inner if axis.variable is self._along), None)
        if along is None:
            return self._accumulate(emitter, self._inner, values, lane)
        others = [axis for axis in self._inner if axis is not along]
        whole, rest = divmod(along.longest, self._width)
        parts = []
        for start, count, width in ((0, whole, self._width), (whole * self._width, 1, rest)):
            if count and width:
                step, lanes = Variable(count), Variable(width)
                index = Index.of(step) * width + Index.of(lanes) + start
                axes = [*others, Axis.whole(step)]
                parts.append(
                    self._accumulate(emitter, axes, values, lanes, {along.variable: index})
                )
        combiners = [combiner for combiner, _ in self._terms.values()]
        return [_across(c, vectors) for c, *vectors in zip(combiners, *parts, strict=True)]

    def _accumulate(
        self,
        emitter: Emitter,
        axes: Sequence[Axis],
        values: Bindings,
        lane: Variable,
        stepping: Bindings | None = None,
    ) -> Sequence[Lanes]:
        def step(inner: Bindings, totals: Sequence[Lanes]) -> list[Lanes]:
            bound = {**resolved(self._merging, resolved(stepping or {}, inner)), **values}
            vectors = Vectors(emitter, bound, lane)
            return [
                _combine(vectors, combiner, total, term)
                for (combiner, term), total in zip(self._terms.values(), totals, strict=True)
            ]

        dtypes = [(c, compute_dtype(term.dtype)) for c, term in self._terms.values()]
        initial = [Lanes.constant(c.identity(dtype), dtype, lane.extent) for c, dtype in dtypes]
        return nest(emitter, axes, initial, step, {})


def _combine(vectors: Vectors, combiner: Monoid, total: Lanes, term: Element) -> Lanes:
    is_product = isinstance(term, Apply) and term.op == ops.Mul() and term.dtype == total.dtype
    if isinstance(term, Apply) and is_product and combiner == ops.Add():
        a, b = map(vectors.value, term.operands)
        return a.multiply_add(b, total)
    return combiner.lower(total, vectors.value(term))


def _across(combiner: Monoid, vectors: Sequence[Lanes]) -> Lanes:
    """Combines all lanes of all the vectors into one, by halves."""

    def part(x: Lanes, start: int, width: int) -> Lanes:
        return Lanes(
            vector.shuffle(x.value, x.value, [*range(start, start + width)]), x.dtype, width
        )

    pending, total = list(vectors), None
    while pending:
        x = pending.pop()
        half = x.width // 2
        if half:
            pending.append(combiner.lower(part(x, 0, half), part(x, half, half)))
            pending += [part(x, 2 * half, 1)] if x.width % 2 else []
        else:
            total = x if total is None else combiner.lower(total, x)
    assert total
    return total
