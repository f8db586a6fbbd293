"""A function as one graph, traced ahead of its first call, to compile or to export."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sporec import _lazy, _trees
from sporec._numbers import MutableFloat, MutableInt
from sporec._parallel import context as parallel
from sporec._parallel.sharing import whole_inputs
from sporec._scopes import NeedsValues
from sporec._state import state
from sporec._traced import Traced
from sporec._tracing import InputType, type_of
from sporec.common.tensor import Tensor
from sporec_runtime._outputs import Outputs


class Whole(NamedTuple):
    traced: Traced
    structure: _trees.Structure  # of the inputs
    types: list[InputType]

    @staticmethod
    def of(function: Callable[..., Any], examples: Sequence[object], caller: str) -> "Whole":
        refuse_nesting(caller)
        inputs, structure = _trees.flatten((examples, {}), is_input)
        types = [type_of(x) for x in inputs]
        _lazy.flush()
        try:
            wholes = whole_inputs(inputs)
            traced = Traced.of(function, structure, types, job=parallel.job, wholes=wholes)
        except NeedsValues as reason:
            raise TypeError(f"{reason}, so the function cannot be compiled as one graph") from None
        if (recording := traced.recording).assigns_own_parameter:
            raise TypeError(
                f"{recording.site} makes a Parameter and assigns it, so it cannot be compiled as "
                "one graph; make the Parameter before compiling"
            )
        return Whole(traced, structure, types)

    def nesting(self) -> Outputs:
        """How a file arranges the results."""
        for value in _trees.constants(outputs := self.traced.recording.outputs):
            if value is not None:
                raise TypeError(f"a saved model returns only tensors and None, not {value!r}")
        nesting: Outputs = _trees.unflatten(outputs, itertools.count())
        return nesting


def is_input(value: object) -> bool:
    return isinstance(value, Tensor | np.ndarray | MutableInt | MutableFloat)


def refuse_nesting(what: str) -> None:
    if state.scope:
        raise RuntimeError(f"{what} cannot be called under grad, or in a function being compiled")
