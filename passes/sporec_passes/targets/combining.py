"""The arithmetic of reductions on vectors."""

from collections.abc import Sequence

from sporec_dialects import ops
from sporec_dialects.elements import Apply, Element
from sporec_dialects.lanes import Lanes
from sporec_dialects.op import Monoid
from sporec_passes.targets.emitter import Vectors


def combined(vectors: Vectors, combiner: Monoid, total: Lanes, term: Element) -> Lanes:
    is_product = isinstance(term, Apply) and term.op == ops.Mul() and term.dtype == total.dtype
    if isinstance(term, Apply) and is_product and combiner == ops.Add():
        a, b = map(vectors.value, term.operands)
        return a.multiply_add(b, total)
    return combiner.lower(total, vectors.value(term))


def across_lanes(combiner: Monoid, vectors: Sequence[Lanes]) -> Lanes:
    """Combines all lanes of all the vectors into one, by halves."""
    pending, total = list(vectors), None
    while pending:
        x = pending.pop()
        half = x.width // 2
        if half:
            pending.append(combiner.lower(x.part(0, half), x.part(half, half)))
            pending += [x.part(2 * half, 1)] if x.width % 2 else []
        else:
            total = x if total is None else combiner.lower(total, x)
    assert total
    return total
