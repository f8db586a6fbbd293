"""A tensor that the servers hold. Reading it records a pull, and changing it a push."""

import inspect
import itertools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sporec import _lazy
from sporec._parallel import context as parallel
from sporec._scopes import open_scopes
from sporec._servers import context, worker
from sporec._sites import current_site
from sporec._state import state
from sporec._terms import Term, record
from sporec.common.parameter import Parameter
from sporec.common.row_tensor import RowTensor
from sporec.common.tensor import Tensor
from sporec_dialects import DTypeError, ShapeError, ops

_GRADIENTS = ("grad", "gradient", "delta")  # as the optimizers' rules name them

_numbers = itertools.count()


@dataclass
class _Weight:
    """What a weight shares with its optimizer's state. Every worker numbers them alike."""

    key: str = field(default_factory=lambda: str(next(_numbers)))
    version: Tensor = field(default_factory=lambda: Tensor(0))
    """Graphs read and write it in place of the weight, which orders its pulls and pushes."""
    members: Iterator[int] = field(default_factory=itertools.count)


def send_pushes() -> None:
    """They must not wait on the tape, since another worker's next read waits for them."""
    if context.post and not state.scope:
        _lazy.flush()


class Served:
    def __init__(self, name: str, initial: Term, beside: "Served | None" = None) -> None:
        self.name, self.type = name, initial.type
        self._weight: _Weight = beside._weight if beside else _Weight()
        self._key = f"{self._weight.key}.{next(self._weight.members)}"
        self.hidden: dict[str, Served] = {}  # state that no Parameter stands for
        worker.create(self._key, name, initial)

    def _payload(self, **more: Any) -> str:
        own = {"weight": self._weight.key, "key": self._key, "name": self.name}
        return json.dumps({**own, "shape": self.type.shape, **more})

    def read(self, parameter: Tensor) -> Term:
        if parallel.job:
            site = current_site("a graph")
            raise RuntimeError(f"{site} cannot be partitioned, since {self.name} is on the servers")
        for scope in open_scopes():
            if watched := scope.written.get(parameter):
                return watched
        pull = ops.Pull(worker.FUNCTION, self._payload(), (self.type,))
        return record(pull, [self._weight.version._read()])[0]

    def write(self, parameter: Tensor, term: Term) -> None:
        if any(parameter in scope.written for scope in open_scopes()):
            site = current_site("an assignment")
            raise RuntimeError(f"{site} cannot change {self.name} on the servers under its grad")
        self._push(None, [term])

    def _push(self, rule: Mapping[str, Any] | None, terms: Sequence[Term]) -> None:
        site, version = current_site("an update"), self._weight.version
        payload = self._payload(rule=rule, where=f"{site.file}:{site.line}")
        push = ops.Push(worker.FUNCTION, payload, (version._type,))
        version._write(record(push, [version._read(), *terms])[0])
        send_pushes()

    def refusal(self, optimizer: str) -> ShapeError:
        return ShapeError(
            f"cannot have the servers run {optimizer} on {self.name}: leave that weight out of "
            "set_param_ps, or use another optimizer of nn, such as Adam"
        )

    def update(self, rule: Callable[..., Any], operands: Sequence[Any], attributes: Any) -> None:
        """Has the servers apply an optimizer's rule. Its state moves there the first time."""
        if "<locals>" in rule.__qualname__:
            raise self.refusal("this rule")
        names = list(inspect.signature(rule).parameters.values())
        described: list[dict[str, Any]] = []
        scalars, gradient = list[Tensor](), list[Tensor]()
        for at, x in enumerate(operands):
            name = names[min(at, len(names) - 1)]
            if isinstance(x, RowTensor):
                described.append({"gradient": "rows"})
                gradient = [x.indices, x.values]
            elif name.name in _GRADIENTS:
                described.append({"gradient": "dense"})
                gradient = [x]
            elif name.annotation is Tensor:
                described.append({"key": self._state(x, name.name)._key})
            elif isinstance(x, Tensor):
                described.append({"scalar": len(scalars)})
                scalars.append(x)
            else:
                described.append({"number": x})
        fields = {"module": rule.__module__, "name": rule.__name__, "attributes": attributes}
        self._push({**fields, "operands": described}, [x._read() for x in (*scalars, *gradient)])

    def _state(self, x: object, role: str) -> "Served":
        if isinstance(x, Served):
            return x
        if not isinstance(x, Parameter):
            raise DTypeError(f"needs a Parameter for '{role}', since {self.name} is on the servers")
        served = x._served or _moved(x, beside=self)
        if served._weight is not self._weight:
            raise ShapeError(f"needs state of {self.name} for '{role}', got the weight {x.name}")
        return served


def _moved(parameter: Parameter, beside: Served | None = None) -> Served:
    if parameter._term.step:
        outer, state.scope = state.scope, None
        try:
            _lazy.flush()
        finally:
            state.scope = outer
    parameter._served = Served(parameter.name, parameter._term, beside)
    parameter._term, parameter._awaits_broadcast = Term(parameter._type), False
    Tensor._any_changed_type = True  # so that earlier graphs, which hold its data, are checked
    return parameter._served


def move_to_servers(parameter: Parameter) -> None:
    site = current_site("set_param_ps")
    if not context.get_ps_context("enable_ps"):
        raise RuntimeError(f"{site} needs a call of set_ps_context(enable_ps=True) first")
    if state.scope or parameter.sliced:
        raise RuntimeError(f"{site} must come before {parameter.name} is used in a graph")
    if not parameter._served:
        _moved(parameter)
