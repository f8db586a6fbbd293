"""Runs a function once on stand-ins, and then runs or replays the graph that it recorded."""

from __future__ import annotations

import gc
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sporec import _effects, _lazy, _trees
from sporec._capture import converted, depend_on
from sporec._flow import capturing
from sporec._graph import Slice
from sporec._numbers import MutableFloat, MutableInt, Number, number_dtype
from sporec._scopes import NeedsValues, Scope
from sporec._sites import current_site
from sporec._state import state
from sporec._terms import Term, record
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor, is_tensor
from sporec_dialects import TensorType
from sporec_dialects.tensors import Array
from sporec_runtime import Program


class Trace(Scope):
    """The outermost scope of a compiled function. Older tensors become the graph's arguments."""

    def __init__(self) -> None:
        super().__init__(is_tracing=True)
        self.initial: dict[Tensor, Term] = {}
        self.seen_values: set[Term] = set()
        self.born: list[weakref.ref[Tensor]] = []

    def adopt(self, tensor: Tensor) -> None:
        super().adopt(tensor)
        self.born.append(weakref.ref(tensor))

    def read_outer(self, tensor: Tensor) -> Term:
        if tensor not in self.initial:
            own = super().read_outer(tensor)
            if own.scope:
                own.scope.check_open()
            # Python may look at a plain tensor, which seldom changes.
            is_stand_in = isinstance(tensor, Parameter) or own.array is None
            self.initial[tensor] = Term(own.type, scope=self) if is_stand_in else Term.of(own.data)
        return self.initial[tensor]

    def write(self, tensor: Tensor, term: Term) -> None:
        self.read(tensor)  # it must be an argument, to be overwritten
        super().write(tensor, term)

    def note_value_read(self, leaves: list[Term]) -> None:
        self.seen_values.update(leaves)


def is_input(value: object) -> bool:
    """A Parameter is not one: it is passed as itself, and read like any other."""
    return isinstance(value, _INPUTS) and not isinstance(value, Parameter)


_INPUTS = (Tensor, np.ndarray, MutableInt, MutableFloat)
InputType = TensorType | np.dtype[Any]
"""A number's is just its dtype."""


def type_of(value: Any) -> InputType:
    if isinstance(value, Tensor):
        return value._type
    if isinstance(value, np.ndarray):
        return TensorType(value.shape, value.dtype).checked()
    return number_dtype(value)


class Traced:
    """A function's graph.

    Its arguments are the inputs, the older tensors that it reads, and its own constant data. Its
    results are the outputs, the inputs that it wrote to, the tensors that it stored in Python
    objects, and the updates of older tensors.
    """

    def __init__(
        self, function: Callable[..., Any], inputs: _trees.Structure, types: Sequence[InputType]
    ) -> None:
        """`inputs` is the structure of the pair of positional and keyword arguments."""
        self._site = current_site("a compiled function")
        with Trace().entered() as trace:
            stand_ins = [_stand_in(type_, trace) for type_ in types]
            arguments = [x._term for x in stand_ins]
            with capturing() as self.guards:
                results = self._call(function, inputs, stand_ins)
            self._written = [at for at, x in enumerate(stand_ins) if x._term is not arguments[at]]
            results += [stand_ins[at]._term for at in self._written]
            del stand_ins
            self.escaped = self._escaped(trace)
            results += [tensor._read() for tensor in self.escaped]
            written = {t: new for t, new in trace.written.items() if new is not trace.initial[t]}
            for term in [*results, *written.values()]:
                if term.scope:
                    term.scope.check_open()

        tape = Slice([*results, *written.values()], [*arguments, *trace.initial.values()])
        self._older = list(trace.initial)
        self._updated = list(written)
        self._read_only = [tensor for tensor in self._older if tensor not in written]
        self._seen = [(t, t._read()) for t in self._older if trace.initial[t] in trace.seen_values]
        self._captured = tape.arguments[len(types) + len(self._older) :]
        for term in self._captured:
            term.is_shared = True
        names = [getattr(x, "name", "captured") for x in [*self._older, *self._captured]]
        positions = {tensor: at for at, tensor in enumerate(self._older, len(types))}
        updates = {result: positions[tensor] for result, tensor in enumerate(written, len(results))}
        self.graph = tape.graph(dict(enumerate(names, len(types))), updates)
        self._is_simple = (
            self.outputs is None and len(tape.results) == 1 and not any(self._are_numbers)
        )
        self._updated_ids = set(map(id, written))

    def _call(
        self, function: Callable[..., Any], inputs: _trees.Structure, stand_ins: list[Tensor]
    ) -> list[Term]:
        args, kwargs = given = _trees.unflatten(inputs, iter(stand_ins))
        for value in _trees.constants(inputs):
            self.guards.admit(value, "self" if args and value is args[0] else "an argument")
        if (owner := getattr(function, "__self__", None)) is not None:
            self.guards.mark(owner, "self")
            depend_on(owner, function.__name__)
        self.guards.mark(function, getattr(function, "__name__", "the function"))
        outputs, self.outputs = _trees.flatten(converted(function)(*args, **kwargs), is_tensor)
        leaves, structure = _trees.flatten(given, is_input)
        if structure != inputs or any(a is not b for a, b in zip(leaves, stand_ins, strict=True)):
            raise NeedsValues("the function changes a list, dict or dataclass that it was given")
        self._are_numbers = [output._is_number for output in outputs]
        return [output._read() for output in outputs]

    def _escaped(self, trace: Trace) -> list[Tensor]:
        """The stand-ins that Python objects still hold, and that therefore need values."""

        def alive() -> list[Tensor]:
            tensors = [tensor for ref in trace.born if (tensor := ref()) is not None]
            return [t for t in tensors if t._term.scope is trace and not t._view]

        is_plain = all(isinstance(x, _PLAIN) for x in _trees.constants(self.outputs))
        if (is_plain and not trace.has_python_effects) or not alive():
            return []
        gc.collect()
        if any(tensor._is_number for tensor in alive()):
            self.guards.undo()
            raise NeedsValues("the function stores a number that depends on a tensor")
        return alive()

    def changed(self) -> str:
        """Why it does not hold."""
        return self.guards.changed() or "a tensor whose value Python read changed"

    def holds(self) -> bool:
        return self.guards.hold() and (not self._seen or self._has_seen_values())

    def _has_seen_values(self) -> bool:
        return all(tensor._read() is term for tensor, term in self._seen)

    def has_aliases(self, inputs: Sequence[Any]) -> bool:
        """Whether it may write to a tensor that it also reads under another name."""
        if not (self._updated or self._written):
            return False
        roots = [x._root() if isinstance(x, Tensor) else x for x in inputs]
        if not self._updated_ids.isdisjoint(map(id, roots)):
            return True
        names = [id(x) for x in (*roots, *self._older)] if self._written else []
        return any(names.count(id(roots[at])) > 1 for at in self._written)

    def weights(self) -> list[Array]:
        """The current values of the arguments that follow the inputs."""
        if state.assigned:
            _lazy.flush()
        arrays: list[Any] = [tensor._term.array for tensor in self._older]
        if any(array is None for array in arrays):
            arrays = [_lazy.value_of(tensor) for tensor in self._older]
        return arrays + [term.data for term in self._captured]

    def run(self, program: Program, inputs: Sequence[Any]) -> Any:
        """Runs the compiled graph, which overwrites the older tensors that the function assigns."""
        if (state.pending or state.computed) and self._updated:
            _lazy.flush()  # pending ops may read what is about to be overwritten
        arrays = [_lazy.value_of(x) if isinstance(x, Tensor) else _array(x) for x in inputs]
        for tensor in self._updated:
            if tensor._term.is_shared:
                tensor._term = Term.of(_lazy.value_of(tensor).copy())
        arrays += self.weights()
        try:
            results = program.run(arrays, tuple([t._term.version for t in self._read_only]))
        finally:
            for tensor in self._updated:
                tensor._term = Term.of(tensor._term.data, isinstance(tensor, Parameter))
        return self._delivered(list(map(Term.of, results)), inputs)

    def replay(self, inputs: Sequence[Any]) -> Any:
        """Records the whole graph as one step of the tape."""
        operands = [
            x._read() if isinstance(x, Tensor) else Term.of(_array(x).copy()) for x in inputs
        ]
        operands += [tensor._read() for tensor in self._older]
        terms = record(self.graph, operands + self._captured, site=self._site)
        if self._is_simple:
            return Tensor._of(terms[0])
        updates = dict(zip(self._updated, terms[len(terms) - len(self._updated) :], strict=True))
        outputs = self._delivered(terms, inputs)
        _effects.pass_on(updates)
        return outputs

    def _delivered(self, terms: list[Term], inputs: Sequence[Any]) -> Any:
        count = len(self._are_numbers)
        outputs: list[Any] = [Tensor._of(term) for term in terms[:count]]
        for at, term in zip(self._written, terms[count:], strict=False):
            if isinstance(inputs[at], Tensor):
                inputs[at]._assign(Tensor._of(term))
            else:
                inputs[at][...] = Tensor._of(term).asnumpy()
        for tensor, term in zip(self.escaped, terms[count + len(self._written) :], strict=False):
            tensor._born = -1
            tensor._hold(term)
        self.escaped = []
        if any(self._are_numbers):
            pairs = zip(outputs, self._are_numbers, strict=True)
            outputs = [output.item() if is_number else output for output, is_number in pairs]
        return _trees.unflatten(self.outputs, iter(outputs))


_PLAIN = (type(None), bool, int, float, str)


def _stand_in(type_: InputType, trace: Trace) -> Tensor:
    if isinstance(type_, TensorType):
        return Tensor._of(Term(type_, scope=trace))
    return Number._of(Term(TensorType((), type_), scope=trace))


def _array(value: Any) -> Array:
    if isinstance(value, np.ndarray):
        return np.require(value, requirements=["C", "A"])
    return np.array(value, number_dtype(value))
