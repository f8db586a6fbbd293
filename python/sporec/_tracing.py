"""Runs a function once on stand-ins, and then runs the graph that it recorded."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sporec import _lazy, _trees
from sporec._graph import Slice
from sporec._sites import current_site
from sporec._state import state
from sporec._terms import Term, leak_error, versions
from sporec.common.tensor import Tensor, is_tensor
from sporec_dialects import TensorType
from sporec_dialects.tensors import Array
from sporec_runtime import Program

if TYPE_CHECKING:
    from sporec.common.parameter import Parameter
    from sporec.nn.cell import Cell


class Trace:
    """The state that a function reads and writes while it is traced."""

    def __init__(self) -> None:
        self.initial: dict[Parameter, Term] = {}
        self.written: dict[Parameter, Term] = {}
        self.training: dict[Cell, bool] = {}

    def read(self, parameter: Parameter) -> Term:
        if parameter not in self.initial:
            self.initial[parameter] = Term(parameter._type, trace=self)
        return self.written.get(parameter) or self.initial[parameter]

    def write(self, parameter: Parameter, term: Term) -> None:
        self.read(parameter)  # it must be an argument, to be overwritten
        self.written[parameter] = term


class Traced:
    """A function's graph. Its arguments are the inputs, the parameters and the captured tensors."""

    def __init__(
        self, function: Callable[..., Any], inputs: _trees.Structure, types: Sequence[TensorType]
    ) -> None:
        """`inputs` is the structure of the pair of positional and keyword arguments."""
        _lazy.flush()
        trace = Trace()
        stand_ins = [Term(type_, trace=trace) for type_ in types]
        args, kwargs = _trees.unflatten(inputs, map(Tensor._of, stand_ins))
        outer_site, state.site, state.trace = state.site, None, trace
        try:
            outputs, self.outputs = _trees.flatten(function(*args, **kwargs), is_tensor)
            results = [output._read() for output in outputs]
        finally:
            state.site, state.trace = outer_site, None
        written = {p: term for p, term in trace.written.items() if term is not trace.initial[p]}
        if any(term.trace not in (None, trace) for term in [*results, *written.values()]):
            raise leak_error(current_site("a compiled function"))

        tape = Slice([*results, *written.values()], [*stand_ins, *trace.initial.values()])
        self.steps = tape.steps
        self.training = list(trace.training.items())
        self._parameters = list(trace.initial)
        self._updated = list(written)
        self._read_only = [p for p in self._parameters if p not in written]
        captured = tape.arguments[len(types) + len(self._parameters) :]
        self._captured = [term.data for term in captured]
        names = [p.name for p in self._parameters] + [f"captured{i}" for i in range(len(captured))]
        updates = {i: tape.positions[trace.initial[p]] for i, p in enumerate(written, len(results))}
        self.graph = tape.graph(dict(enumerate(names, len(types))), updates)

    def weights(self) -> list[Array]:
        """The current values of the arguments that follow the inputs."""
        if state.assigned:
            _lazy.flush()
        arrays: list[Any] = [parameter._term.array for parameter in self._parameters]
        if any(array is None for array in arrays):  # assigned by another thread
            arrays = [_lazy.value_of(parameter) for parameter in self._parameters]
        return arrays + self._captured

    def run(self, program: Program, inputs: Sequence[Tensor | Array]) -> Any:
        """Runs the compiled graph, which overwrites the parameters that the function assigns."""
        if state.pending and self._updated:
            _lazy.flush()  # pending ops may read what is about to be overwritten
        arrays = [
            _lazy.value_of(x) if isinstance(x, Tensor) else np.require(x, requirements=["C", "A"])
            for x in inputs
        ]
        for parameter in self._updated:
            if parameter._term.is_shared:
                parameter._term = Term.of(_lazy.value_of(parameter).copy(), is_weight=True)
        arrays += self.weights()
        try:
            results = program.run(arrays, tuple([p._term.version for p in self._read_only]))
        finally:
            for parameter in self._updated:
                parameter._term.version = next(versions)
        return _trees.unflatten(self.outputs, (Tensor._of(Term.of(array)) for array in results))


def type_of(value: Tensor | Array) -> TensorType:
    if isinstance(value, Tensor):
        return value._type
    return TensorType(value.shape, value.dtype).checked()
