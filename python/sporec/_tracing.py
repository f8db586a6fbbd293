"""Runs a function once on stand-ins, and records its graph."""

from __future__ import annotations

import gc
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sporec import _trees
from sporec._capture import converted, depend_on
from sporec._flow import capturing
from sporec._graph import Slice
from sporec._lookups import LookingUp, has_lookups
from sporec._numbers import MutableFloat, MutableInt, Number, number_dtype
from sporec._parallel.row_counts import Count
from sporec._scopes import NeedsValues, Scope, is_in_doubt
from sporec._sites import current_site
from sporec._state import state
from sporec._terms import Term
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor, is_tensor
from sporec_dialects import TensorType


class Trace(Scope):
    """The outermost scope of a compiled function. Older tensors become the graph's arguments."""

    def __init__(self) -> None:
        super().__init__(is_tracing=True)
        self.initial: dict[Tensor, Term] = {}
        self.seen_values: set[Term] = set()
        self.born: list[weakref.ref[Tensor]] = []
        self.parameters: set[Tensor] = set()  # made within
        self.lent: set[int] = set()  # the ids of Parameters
        self.row_counts: list[Count] = []

    def adopt(self, tensor: Tensor) -> None:
        super().adopt(tensor)
        self.born.append(weakref.ref(tensor))

    def read_outer(self, tensor: Tensor) -> Term:
        if tensor not in self.initial:
            own = super().read_outer(tensor)
            own.check_usable()
            # Python may look at a plain tensor, which seldom changes.
            array = None if isinstance(tensor, Parameter) else own.array
            self.initial[tensor] = (
                Term(tensor._type, scope=self) if array is None else Term.of(array)
            )
        return self.initial[tensor]

    def write(self, tensor: Tensor, term: Term) -> None:
        self.read(tensor)  # it must be an argument, to be overwritten
        super().write(tensor, term)

    def note_value_read(self, leaves: list[Term]) -> None:
        self.seen_values.update(leaves)

    def note_parameter(self, parameter: Tensor) -> None:
        self.parameters.add(parameter)

    def note_lent(self, tensors: Sequence[Tensor]) -> None:
        self.lent.update(id(x) for x in tensors if isinstance(x, Parameter))

    def note_row_count(self, count: Count) -> int:
        self.row_counts.append(count)
        return len(self.row_counts) - 1


def is_input(value: object) -> bool:
    """A Parameter or a `const_arg` is not one: it is passed as itself, and read like any other."""
    if isinstance(value, Tensor):
        return not (value.const_arg or isinstance(value, Parameter))
    return isinstance(value, _OTHER_INPUTS)


_OTHER_INPUTS = (np.ndarray, MutableInt, MutableFloat)
InputType = TensorType | np.dtype[Any]
"""A number's is just its dtype."""


def type_of(value: Any) -> InputType:
    if isinstance(value, Tensor):
        return value._type
    if isinstance(value, np.ndarray):
        return TensorType(value.shape, value.dtype).checked()
    return number_dtype(value)


class Recording:
    """A function's graph.

    Its arguments are the inputs, the older tensors that it reads, and its own constant data. Its
    results are the outputs, the inputs that it wrote to, the tensors that it stored in Python
    objects, and the updates of older tensors.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        inputs: _trees.Structure,
        types: Sequence[InputType],
        repeats: Sequence[int] = (),
    ) -> None:
        """`inputs` is the structure of the pair of positional and keyword arguments.

        If an input is given twice, `repeats` has the number of the input for each of its leaves.
        """
        self.site = current_site("a compiled function")
        with Trace().entered() as trace:
            stand_ins = [_stand_in(type_, trace) for type_ in types]
            arguments = [x._term for x in stand_ins]
            with capturing() as self.guards:
                self.guards.on_advance = _refuse_iterator
                given = [stand_ins[at] for at in repeats] or stand_ins
                results = self._call(function, inputs, given, trace)
            self.written = [at for at, x in enumerate(stand_ins) if x._term is not arguments[at]]
            results += [stand_ins[at]._term for at in self.written]
            del stand_ins, given
            self.escaped = self._escaped(trace)
            results += [tensor._read() for tensor in self.escaped]
            written = {t: new for t, new in trace.written.items() if new is not trace.initial[t]}
            for term in [*results, *written.values()]:
                term.check_usable()

        tape = Slice([*results, *written.values()], [*arguments, *trace.initial.values()])
        self.older = list(trace.initial)
        self.updated = list(written)
        self.seen = [(t, t._read()) for t in self.older if trace.initial[t] in trace.seen_values]
        self.captured = tape.arguments[len(types) + len(self.older) :]
        for term in self.captured:
            term.share()
        names = [getattr(x, "name", "captured") for x in [*self.older, *self.captured]]
        positions = {tensor: at for at, tensor in enumerate(self.older, len(types))}
        updates = {result: positions[tensor] for result, tensor in enumerate(written, len(results))}
        self.assigns_own_parameter = not trace.parameters.isdisjoint(written)
        self.single_use = self._why_single_use(trace)
        self.row_counts = trace.row_counts
        self.graph = self.as_a_step = tape.graph(dict(enumerate(names, len(types))), updates)
        if state.has_looked_up and any(has_lookups(step.op) for step in tape.steps):
            self.as_a_step = LookingUp(tape, self.graph.parameters, updates)

    def _call(
        self,
        function: Callable[..., Any],
        inputs: _trees.Structure,
        stand_ins: list[Tensor],
        trace: Trace,
    ) -> list[Term]:
        args, kwargs = given = _trees.unflatten(inputs, iter(stand_ins))
        sequences = [x for x in (*args, *kwargs.values()) if type(x) in (tuple, list)]
        for item in _trees.flatten(sequences, is_input)[0]:
            item._is_listed = True
        for value in _trees.constants(inputs):
            self.guards.admit(value, "self" if args and value is args[0] else "an argument")
        if (owner := getattr(function, "__self__", None)) is not None:
            self.guards.mark(owner, "self")
            depend_on(owner, function.__name__)
        self.guards.mark(function, getattr(function, "__name__", "the function"))
        outputs, self.outputs = _trees.flatten(
            converted(function)(*args, **kwargs), lambda x: is_tensor(x) and id(x) not in trace.lent
        )
        leaves, structure = _trees.flatten(given, is_input)
        if structure != inputs or any(a is not b for a, b in zip(leaves, stand_ins, strict=True)):
            raise NeedsValues("the function changes a list, dict or dataclass that it was given")
        self.are_numbers = [output._is_number for output in outputs]
        results = [output._read() for output in outputs]
        for term in [*results, *(x._term for x in stand_ins)]:
            term.check_usable()
        return results

    def _escaped(self, trace: Trace) -> list[Tensor]:
        """The trace's tensors that Python objects still hold, and that therefore need values."""

        def alive() -> list[Tensor]:
            tensors = [tensor for ref in trace.born if (tensor := ref()) is not None]
            held = [t for t in tensors if not t._view]
            return [t for t in held if t._term.scope in (trace, None) or is_in_doubt(t._term)]

        is_plain = all(isinstance(x, _PLAIN) for x in _trees.constants(self.outputs))
        if (is_plain and not trace.has_python_effects) or not alive():
            return []
        gc.collect()
        if any(tensor._is_number or is_in_doubt(tensor._term) for tensor in alive()):
            self.guards.undo()
            raise NeedsValues("the function stores a value that a condition on a tensor decides")
        return alive()

    def _why_single_use(self, trace: Trace) -> str:
        """What a second call would have to do in Python again, if anything."""
        if self.escaped:
            return "it stores a tensor in a Python object (use a Parameter)"
        if self.assigns_own_parameter or (trace.parameters and trace.has_python_effects):
            return "it makes a Parameter (make it outside the function)"
        for value in _trees.constants(self.outputs):
            if self.guards.is_new_record(value):
                return f"it returns a new {type(value).__name__} (use a dict or a dataclass)"
        return self.guards.changed()  # it has changed a value that it read


_PLAIN = (type(None), bool, int, float, str)


def _refuse_iterator(name: str) -> None:
    raise NeedsValues(f"each call would have to advance an iterator ({name})")


def _stand_in(type_: InputType, trace: Trace) -> Tensor:
    if isinstance(type_, TensorType):
        return Tensor._of(Term(type_, scope=trace))
    return Number._of(Term(TensorType((), type_), scope=trace))
