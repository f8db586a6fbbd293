"""Looking up the rows of a table."""

from sporec.common.tensor import Tensor
from sporec.ops._arguments import within
from sporec.ops._creation import ones_like, zeros
from sporec.ops._effects import assign, stop_gradient
from sporec.ops._logic import where
from sporec.ops._operands import convert, dtype_of
from sporec.ops._regions import in_range, put, taken
from sporec.ops._spellings import op
from sporec_dialects import ShapeError
from sporec_dialects.tensors import FLOATS


@op()
def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
) -> Tensor:
    """The row `padding_idx` gets no gradient. `max_norm` shortens the rows in `weight` itself."""
    if weight.ndim != 2:
        raise ShapeError(f"needs a table with two axes, got {weight._type}")
    count = len(weight)
    if padding_idx is not None:
        within(f"[{-count}, {count})", padding_idx=padding_idx)
    ids = in_range(input, count)
    rows = taken(weight, 0, ids)
    if max_norm is not None:
        fixed = stop_gradient(rows)
        norms = fixed.norm(norm_type, -1, True)
        short = where(norms > max_norm, fixed * (max_norm / (norms + 1e-7)), fixed)
        assign(weight, put("set", stop_gradient(weight), 0, ids, short))
        rows = short + (rows - fixed)
    if scale_grad_by_freq and dtype_of(rows) in FLOATS:
        uses = taken(put("sum", zeros(count, ids.dtype), 0, ids, ones_like(ids)), 0, ids)
        fixed, uses = stop_gradient(rows), convert(uses, dtype_of(rows)).expand_dims(-1)
        # An infinity less itself is NaN, but dividing leaves it as it is.
        rows = where(fixed.isinf(), rows / uses, fixed + (rows - fixed) / uses)
    if padding_idx is not None:
        rows = where((ids == padding_idx % count).expand_dims(-1), stop_gradient(rows), rows)
    return rows
