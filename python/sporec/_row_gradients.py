"""Decides which gradients are RowTensors, and puts those together."""

from collections.abc import Mapping, Sequence

import numpy as np

from sporec._advice import warn_once
from sporec._lookups import Lookup, reads_behind
from sporec._scopes import NeedsValues, open_scopes
from sporec._state import state
from sporec._tape import apply, full, public
from sporec._terms import Term
from sporec.common.row_tensor import RowTensor
from sporec.common.tensor import Tensor
from sporec_dialects import TensorType, ops
from sporec_dialects.tensors import I32, I64


def sparse_variables(
    outputs: Sequence[Term], names: Mapping[Term, str], since: int
) -> dict[Term, list[Lookup]]:
    """Those of the named variables that only lookups read. Under a vmap, there are none."""
    if any(scope.example_number for scope in open_scopes()):
        return {}
    found = {}
    for variable, reads in reads_behind(outputs, names, since).items():
        if not (whole := reads.whole):
            found[variable] = sorted(reads.lookups, key=reads.lookups.__getitem__)
        elif whole.hides_lookup and state.is_tracing:
            reason = "a condition on a tensor decides how many rows a sparse gradient has"
            raise NeedsValues(reason, whole.site)
        elif reads.lookups or whole.hides_lookup:
            message = f"{whole.site.op} makes the gradient of {names[variable]} dense"
            warn_once(f"{message}, so an optimizer will update every row", whole.site)
    return found


@public("RowTensor")
def row_gradient(
    table: TensorType, lookups: Sequence[Lookup], cotangents: Mapping[Term, Term]
) -> RowTensor:
    lists, parts = [], []
    for indices, rows in lookups:
        count = indices.type.size
        lists.append(apply(ops.Reshape((count,)), Tensor._of(indices)))
        values = apply(ops.Reshape((count, *table.shape[1:])), Tensor._of(cotangents[rows]))
        parts.append(apply(ops.Cast(table.dtype), values))
    listed, values = (apply(ops.Concat(0), *x) if x[1:] else x[0] for x in (lists, parts))
    if table.shape[0] <= (most := np.iinfo(I32).max):
        # An index that int32 cannot hold must not wrap into the table.
        for bound, limit in ((ops.Minimum(), most), (ops.Maximum(), -most)):
            listed = apply(bound, listed, full(limit, I64, listed.shape))
        listed = apply(ops.Cast(I32), listed)
    return RowTensor(listed, values, table.shape)
