"""What ties Python code to a backward pass."""

from collections.abc import Callable, Sequence

import numpy as np

from sporec import _callbacks, _lazy
from sporec._graph import Slice, record_nested
from sporec._scopes import Body, open_scopes
from sporec._sites import current_site
from sporec._state import state
from sporec._terms import Term
from sporec.common.tensor import Tensor
from sporec_dialects import ops


class _Link(Tensor):
    def _read(self) -> Term:
        for scope in open_scopes():
            scope.calls_back = True
        return super()._read()


LINK = _Link(np.float64(0))
"""A hidden variable of every gradient, and an input of every backward rule that calls Python.

Its gradient depends on all of those calls, so computing it runs them, whatever else is wanted.
"""


def settle(gradient: Term) -> None:
    """Has the calls behind the link's gradient run: now, or where the trace has come to."""
    if state.is_tracing:
        _callbacks.call_for_effect(lambda _: None, [gradient], current_site("grad"))
    else:
        _lazy.computed(Tensor._of(gradient))


Rule = Callable[[list[Term], list[Term], list[Term]], list[Term]]
"""From inputs, outputs and the outputs' cotangents, to the inputs' cotangents."""


def with_rule(inputs: Sequence[Term], outputs: Sequence[Term], rule: Rule) -> list[Term]:
    """The outputs, with the rule as their derivative."""
    with Body().entered() as body:
        groups = [[Term(x.type, scope=body) for x in terms] for terms in (inputs, outputs, outputs)]
        cotangents = rule(*groups)
    arguments = [term for group in groups for term in group]
    return record_nested(
        ops.CustomGradient,
        [Slice(cotangents, arguments, body.start)],
        [*inputs, *outputs],
        len(arguments),
        (len(inputs), len(outputs)),
        [y.type for y in outputs],
    )
