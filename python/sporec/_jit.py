"""Graph execution: a function is traced once for each signature, and its Python then skipped."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sporec import _guards, _trees
from sporec._cache import RecentCache
from sporec._graph import Graph, compile_graph
from sporec._sites import current_site
from sporec._state import state
from sporec._tracing import Traced, type_of
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec_runtime import Program
from sporec_runtime.plan import Plan

_plans: RecentCache[Graph, Plan] = RecentCache(64)


class _Variant(NamedTuple):
    traced: Traced
    program: Program
    edits: int


class Graphs:
    """The compiled forms of one function."""

    def __init__(self) -> None:
        self._variants: RecentCache[object, list[_Variant]] = RecentCache(64)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Graphs, ()  # a copy of a Cell has other parameters, and so traces anew

    def call(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if state.is_transforming:
            return function(*args, **kwargs)
        inputs, structure = _trees.flatten((args, kwargs), _is_input)
        types = tuple([type_of(x) for x in inputs])
        try:
            variants = self._variants.get((structure, types), list)
        except TypeError as error:
            raise TypeError(
                f"{current_site('a compiled function')} takes tensors and hashable Python "
                f"values, got an {error}"
            ) from None
        for traced, program, edits in variants:
            if edits == _guards.edits and all(c._training is was for c, was in traced.training):
                return traced.run(program, inputs)

        traced = Traced(function, structure, types)
        _guards.note_trace()
        # Equal graphs share a plan, but not a program, which holds its weights in packed form.
        plan = _plans.get(traced.graph, lambda: compile_graph(traced.graph, traced.steps).plan)
        program = Program(plan)
        variants[:] = [variant for variant in variants if variant.edits == _guards.edits]
        variants.append(_Variant(traced, program, _guards.edits))
        return traced.run(program, inputs)


def _is_input(value: object) -> bool:
    # A Parameter is passed as itself, so that the function can assign it.
    return isinstance(value, Tensor | np.ndarray) and not isinstance(value, Parameter)
