"""Calls from a graph to any Python function on tensors.

The function is named by an operand, not by the op. So a new closure at each step of a program
leaves the graph the same, and it lives exactly as long as some tape or graph can still call it.
"""

import itertools
from collections.abc import Callable, Sequence
from weakref import WeakValueDictionary

import numpy as np

from sporec import _effects, _host
from sporec._sites import Site
from sporec._terms import Term, record
from sporec.common.tensor import Tensor
from sporec_dialects import TensorType, ops
from sporec_dialects.tensors import I64, NUMBERS, Array

Function = Callable[..., Sequence[Tensor]]


class _Ticket(Term):
    def __init__(self, function: Function) -> None:
        super().__init__(TensorType((), I64))
        self.function = function
        self.keep(np.array(number := next(_numbers), I64))
        _tickets[number] = self


_numbers = itertools.count()
_tickets: WeakValueDictionary[int, _Ticket] = WeakValueDictionary()


def _redeem(ticket: Array, *arrays: Array) -> list[Array]:
    results = _tickets[int(ticket)].function(*map(Tensor, arrays))
    return [result.asnumpy() for result in results]


_CALLBACK = _host.Callback(_redeem, "ticket")


def call(
    function: Function, operands: Sequence[Term], types: Sequence[TensorType], site: Site
) -> list[Term]:
    """Records a call, which runs only if a result is used."""
    return record(_CALLBACK.op(types), [_Ticket(function), *operands], site=site)


def call_for_effect(function: Callable[..., object], operands: Sequence[Term], site: Site) -> None:
    """Records, in a trace, a call that always runs, in program order."""

    def run(token: Tensor, *tensors: Tensor) -> list[Tensor]:
        function(*tensors)
        return [token]

    token = _effects.TOKEN._read()
    _effects.TOKEN._write(call(run, [token, *stopped(operands)], [token.type], site)[0])


def stopped(terms: Sequence[Term]) -> list[Term]:
    return [record(ops.StopGradient(), [x])[0] if x.type.dtype in NUMBERS else x for x in terms]
