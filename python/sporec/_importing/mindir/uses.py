"""Follows each weight through loads and calls. A file says neither which train nor which change."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import zip_longest

from sporec._importing.mindir.calls import reached
from sporec._importing.mindir.model import CALL, COPIES, Model
from sporec._importing.mindir.values import Monad

_OTHER = ""  # the origin of what is no weight
_CALLS = CALL, "Partial"
# Operators, and their inputs that hold state, which no optimizer should change.
_STATE = {
    re.compile(r"BatchNorm(Ext)?|InstanceNorm"): slice(3, 5),
    re.compile(r"Assign.*|Inplace.*|Scatter(Nd)?(Update|Add|Sub|Mul|Div|Max|Min)"): slice(1),
    re.compile(r"(Sparse)?Apply.*|Adam.*|SGD"): slice(None),
}


class Uses:
    def __init__(self, model: Model) -> None:
        self._model, self._origins = model, defaultdict[str, set[str]](set)
        flows = self._flows()
        made = {name for names in flows.values() for name in names}
        for name in reached(flows.keys() - made - model.weight_names.keys(), flows):
            self._origins[name].add(_OTHER)
        for key, weight in model.weight_names.items():
            for name in reached([key], flows):
                self._origins[name].add(weight)
        self.state = self._weights_at(
            name
            for node in model.nodes()
            for operators, positions in _STATE.items()
            if operators.fullmatch(node.operator)
            for name in node.inputs[positions]
        )
        self._changing = self._weights_at(self._exposed())

    def steady_weight(self, name: str) -> str:
        """The weight that this value always is, if nothing in the model changes that. Or ""."""
        origins = self._origins.get(name, set())
        return next(iter(origins)) if len(origins) == 1 and not origins & self._changing else ""

    def _weights_at(self, names: Iterable[str]) -> set[str]:
        return {weight for name in names for weight in self._origins.get(name, ())} - {_OTHER}

    def _flows(self) -> defaultdict[str, list[str]]:
        """For each value, those that may be a copy of it."""
        flows, functions = defaultdict[str, list[str]](list), self._model.functions
        for node in self._model.nodes():
            if node.operator in COPIES and node.inputs:
                flows[node.inputs[0]].append(node.output)
            for at, name in enumerate(node.inputs):
                if name in functions:
                    given = node.inputs[1:] if node.operator in _CALLS and not at else []
                    for argument, own in zip_longest(given, functions[name].inputs):
                        flows[argument or _OTHER].append(own)
        return flows

    def _exposed(self) -> Iterator[str]:
        """What a node with effects is given, or what goes where it is not followed."""
        model = self._model
        copies = {x.output for x in model.nodes() if x.operator in COPIES}
        for node in model.nodes():
            is_call = node.operator in _CALLS and node.inputs and node.inputs[0] in model.functions
            has_effects = any(model.constants.get(x) is Monad.MONAD for x in node.inputs)
            is_holder = node.operator in ("MakeTuple", "make_list", "Switch", *_CALLS)
            if (has_effects or is_holder) and not is_call and node.operator != "Load":
                yield from (name for name in node.inputs if name not in copies)
