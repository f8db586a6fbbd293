"""Long reductions in two steps: work for every thread, and a smaller error."""

import math

from sporec_dialects import Value, ops
from sporec_dialects.ops.views import pad
from sporec_dialects.tensors import compute_dtype


def in_chunks(op: ops.Reduce, x: Value, ideal: int) -> Value:
    """Reduces chunks of about `ideal` terms, and then their results."""
    sizes, kept = op.extents(x.type), op.infer(x.type).shape
    others = [axis for axis in range(x.type.rank) if axis not in op.axes]
    wide, count = x.cast(compute_dtype(x.dtype)).transpose(*op.axes, *others), math.prod(sizes)
    # Chunks that keep to the axes need no division to find their elements.
    at = max(axis for axis in range(len(sizes)) if math.prod(sizes[axis:]) >= ideal)
    least = -(-ideal // math.prod(sizes[at + 1 :]))
    if part := next((n for n in range(least, 4 * least) if sizes[at] % n == 0), None):
        cut = wide.reshape(*sizes[:at], sizes[at] // part, part, *wide.shape[at + 1 :])
        partial = ops.Reduce(op.kind, tuple(range(at + 1, len(sizes) + 1)))(cut)
        return ops.Reduce(op.kind, tuple(range(at + 1)))(partial).cast(x.dtype)
    rows = next((n for n in range(ideal, 2 * ideal) if count % n == 0), ideal)
    chunks, none = -(-count // rows), (0,) * len(kept)
    flat = wide.reshape(count, *kept)
    flat = pad(flat, (0, *none), (chunks * rows - count, *none), op.combiner.identity(flat.dtype))
    partial = ops.Reduce(op.kind, (1,))(flat.reshape(chunks, rows, *kept))
    return ops.Reduce(op.kind, (0,))(partial).cast(x.dtype)
