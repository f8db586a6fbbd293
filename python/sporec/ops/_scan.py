"""The loop over the first axis of some tensors, whose step is recorded once."""

from collections.abc import Callable, Sequence

from sporec._graph import Slice, record_nested
from sporec._scopes import Body, NeedsValues
from sporec._tape import apply
from sporec._terms import Term
from sporec.common.tensor import Tensor
from sporec_dialects import Literal
from sporec_dialects import ops as core
from sporec_dialects.ops.scan import DYNAMIC
from sporec_dialects.tensors import I64

Tensors = Sequence[Tensor]


def scan(
    step: Callable[[Tensors, Tensors], tuple[Tensors, Tensors]],
    carried: Tensors,
    sequences: Tensors,
    length: int | Tensor,
    backward: bool = False,
) -> tuple[Tensors, Tensors]:
    """The last carried tensors, and the outputs of all steps, stacked in the sequences' order.

    `step` takes the carried tensors and an element of each sequence. It gives the next carried
    tensors and its outputs. It may read any other tensor, but write to none. A loop with
    no sequences or outputs may have an int64 scalar as its length.
    """
    count = len(carried)
    types = [x._type for x in carried] + [x._type._replace(shape=x.shape[1:]) for x in sequences]
    body = Body().open()
    try:
        arguments = [Term(type_, scope=body) for type_ in types]
        given = [Tensor._of(term) for term in arguments]
        results = [y._read() for part in step(given[:count], given[count:]) for y in part]
    finally:
        body.close()
    if body.written or body.has_python_effects:
        raise NeedsValues("the step of a scan has side effects")
    if isinstance(length, Tensor):
        steps, length = length, DYNAMIC
    else:
        steps = apply(core.Constant(Literal.splat(length, I64)))
    stacked = [y.type._replace(shape=(length, *y.type.shape)) for y in results[count:]]
    terms = record_nested(
        core.Scan,
        [Slice(results, arguments, body.start)],
        [x._read() for x in (steps, *carried, *sequences)],
        len(arguments),
        (count, len(sequences), length, backward),
        types[:count] + stacked,
    )
    found = [Tensor._of(term) for term in terms]
    return found[:count], found[count:]
