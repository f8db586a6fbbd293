"""Runs the graph that a trace recorded, or replays it as a step of the tape."""

import copy
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sporec import _backends, _effects, _lazy, _trees
from sporec._devices import Device
from sporec._flow import unrolling_if_needed
from sporec._interrupts import unwound_if_interrupted
from sporec._numbers import number_dtype
from sporec._parallel import context as parallel
from sporec._parallel.context import Job
from sporec._parallel.replicas import broadcast_once
from sporec._parallel.sharing import HandWritten, Sharing
from sporec._state import state
from sporec._terms import Stored, Term, record
from sporec._tracing import InputType, Recording
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec_dialects.tensors import Array
from sporec_passes import Compiled
from sporec_runtime import Program, gpu
from sporec_runtime._native import entries_hold

_MUTABLE = (np.ndarray, set, deque, bytearray)  # among the outputs, each call gets its own


class Traced:
    """Stands in for calls of the function, for as long as it `holds`."""

    def __init__(self, recording: Recording, sharing: Sharing | None = None) -> None:
        self.recording, self.sharing = recording, sharing
        self._updated_ids = set(map(id, recording.updated))
        self._read_only = [x for x in recording.older if id(x) not in self._updated_ids]
        self._older_types = [x._type for x in recording.older]
        self._kept: tuple[list[object], tuple[list[Stored], tuple[int, ...]]] | None = None
        has_one_result = recording.outputs is None and len(recording.graph.result_types()) == 1
        self._is_simple = has_one_result and not any(recording.are_numbers)
        self._is_pure = self._is_simple and not (recording.older or recording.captured)
        self._made = {
            id(value): value
            for value in _trees.constants(recording.outputs)
            if isinstance(value, _MUTABLE) and not recording.guards.is_outside(value)
        }

    @staticmethod
    @unwound_if_interrupted
    def of(
        function: Callable[..., Any],
        structure: _trees.Structure,
        types: Sequence[InputType],
        repeats: Sequence[int] = (),
        job: Job | None = None,
        wholes: Sequence[int] = (),
    ) -> "Traced":
        def recorded(given: Sequence[InputType]) -> Recording:
            return unrolling_if_needed(lambda: Recording(function, structure, given, repeats))

        if not job:
            return Traced(recorded(types))
        try:
            sharing = Sharing(job, function, types, wholes, recorded)
        except HandWritten as found:
            found.check_local(recording := recorded(types))
            return Traced(recording)
        return Traced(sharing.recording, sharing)

    def compile(self, target: Device, integer: bool = False) -> Compiled:
        if not self.sharing:
            return _backends.compile_graph(self.recording.graph, integer=integer, target=target)
        compiled = self.sharing.compile(target)
        self._older_types = [x._type for x in self.recording.older]  # now slices
        return compiled

    def changed(self) -> str:
        """Why it does not hold."""
        return self.recording.guards.changed() or "a tensor whose value Python read changed"

    def holds(self) -> bool:
        recording = self.recording
        if Tensor._any_changed_type:
            types = [None if x._served else x._type for x in recording.older]
            if types != self._older_types:
                return False
        return recording.guards.hold() and (not recording.seen or self._has_seen_values())

    def _has_seen_values(self) -> bool:
        return all(tensor._read() is term for tensor, term in self.recording.seen)

    def has_aliases(self, inputs: Sequence[Any]) -> bool:
        """Whether it may write to a tensor that it also reads under another name."""
        recording = self.recording
        if not (recording.updated or recording.written):
            return False
        roots = [x._root() if isinstance(x, Tensor) else x for x in inputs]
        if not self._updated_ids.isdisjoint(map(id, roots)):
            return True
        names = [id(x) for x in (*roots, *recording.older)] if recording.written else []
        return any(names.count(id(roots[at])) > 1 for at in recording.written)

    def weights(self, device: gpu.Device | None = None) -> list[Any]:
        """The current values of the arguments that follow the inputs, by default on the host."""
        recording = self.recording
        if state.assigned:
            _lazy.flush()
        arrays = [tensor._term.array for tensor in recording.older]
        if device or not {np.ndarray}.issuperset(map(type, arrays)):
            terms = [x._term for x in recording.older]
            if any(array is None for array in arrays):
                terms = [_lazy.computed(tensor) for tensor in recording.older]
            arrays = [term.on(device) for term in terms]
        return arrays + [term.on(device) for term in recording.captured]

    def _weights_and_versions(
        self, device: gpu.Device | None
    ) -> tuple[list[Stored], tuple[int, ...]]:
        """Gathering hundreds of them can take a tenth of a short run, so they are kept."""
        if (kept := self._kept) and entries_hold(kept[0], None):
            return kept[1]
        found = self.weights(device), tuple([t._term.version for t in self._read_only])
        older = self.recording.older
        if not self.recording.updated and all(t._term.array is not None for t in older):
            self._kept = [x for t in older for x in (vars(t), "_term", t._term)], found
        return found

    def run(
        self, program: Program, inputs: Sequence[Any], arrays: list[Stored] | None = None
    ) -> Any:
        """Runs the compiled graph, which overwrites the older tensors that the function assigns."""
        recording, device = self.recording, gpu.current() if program.on_gpu else None
        if self.sharing:
            self.sharing.before_run(lambda at: arrays_of(inputs[at : at + 1], None)[0])
        elif parallel.broadcasts_parameters:
            broadcast_once(recording.older)
        if self._is_pure and not self.sharing:
            (result,) = program.run(arrays or arrays_of(inputs, device), ())
            return Tensor._of(Term.of(result))
        if (state.pending or state.computed) and recording.updated:
            _lazy.flush()  # pending ops may read what is about to be overwritten
        arrays = arrays or arrays_of(inputs, device)
        for tensor in recording.updated:
            if not (term := tensor._term).can_be_overwritten:
                own = Term.of(_lazy.computed(tensor).writable(device))
                if tensor._term is term or term.step:  # or else another thread has made a copy
                    tensor._term = own
        weights, versions = self._weights_and_versions(device)
        try:
            results = program.run(arrays + weights, versions)
            self._note_updates(device)
        except BaseException:  # Ctrl-C may also have cut the line above short
            self._note_updates(device)
            raise
        return self._delivered(list(map(Term.of, results)), inputs)

    def _note_updates(self, device: gpu.Device | None) -> None:
        """New terms tell other programs that what they have prepared from these is stale."""
        for tensor in self.recording.updated:
            if type(array := tensor._term.array) is not np.ndarray:
                array = tensor._term.on(device)
            tensor._term = Term.of(array, isinstance(tensor, Parameter))

    def replay(self, inputs: Sequence[Any]) -> Any:
        """Records the whole graph as one step of the tape."""
        recording = self.recording
        operands = [
            x._read() if isinstance(x, Tensor) else Term.of(_array(x).copy()) for x in inputs
        ]
        operands += [tensor._read() for tensor in recording.older]
        graph = recording.as_a_step if state.scope else recording.graph
        terms = record(graph, operands + recording.captured, site=recording.site)
        del terms[len(recording.graph.results) :]
        if self._is_simple:
            return Tensor._of(terms[0])
        updates = dict(
            zip(recording.updated, terms[len(terms) - len(recording.updated) :], strict=True)
        )
        outputs = self._delivered(terms, inputs)
        _effects.pass_on(updates)
        return outputs

    def _delivered(self, terms: list[Term], inputs: Sequence[Any]) -> Any:
        recording = self.recording
        count = len(recording.are_numbers)
        outputs: list[Any] = [Tensor._of(term) for term in terms[:count]]
        for output, type_ in (
            zip(outputs, recording.graph.result_types(), strict=False) if self.sharing else ()
        ):
            output._is_whole = output._type == type_
        for at, term in zip(recording.written, terms[count:], strict=False):
            if isinstance(inputs[at], Tensor):
                inputs[at]._assign(Tensor._of(term))
            else:
                inputs[at][...] = Tensor._of(term).asnumpy()
        for tensor, term in zip(
            recording.escaped, terms[count + len(recording.written) :], strict=False
        ):
            tensor._born = -1
            tensor._hold(term)
        recording.escaped = []
        if any(recording.are_numbers):
            pairs = zip(outputs, recording.are_numbers, strict=True)
            outputs = [output.item() if is_number else output for output, is_number in pairs]
        copies = {key: copy.copy(value) for key, value in self._made.items()}
        return _trees.unflatten(recording.outputs, iter(outputs), copies)


def arrays_of(inputs: Sequence[Any], device: gpu.Device | None) -> list[Any]:
    """A GPU's program uploads those that are no tensors."""
    if device is None:
        return [_lazy.value_of(x) if isinstance(x, Tensor) else _array(x) for x in inputs]
    return [_lazy.computed(x).on(device) if isinstance(x, Tensor) else _array(x) for x in inputs]


def _array(value: Any) -> Array:
    if isinstance(value, np.ndarray):
        return np.require(value, requirements=["C", "A"])
    return np.array(value, number_dtype(value))
