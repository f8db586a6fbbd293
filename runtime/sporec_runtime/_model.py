"""A saved model, called with numpy arrays."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from sporec_runtime import _outputs, _spx, gpu
from sporec_runtime._arrays import conforming
from sporec_runtime._program import Program


class _Model:
    """Takes the arguments that are not weights, in order, and returns the saved outputs.

    `inputs` and `results` have their shapes and dtypes, the latter in the order of the flattened
    outputs.
    """

    def __init__(self, saved: _spx.Saved) -> None:
        plan = saved.plan
        self._program = Program(plan)
        self._outputs = saved.outputs
        self._arguments: list[Any] = [None] * len(plan.arguments)
        for at, weight in saved.weights.items():
            self._arguments[at] = gpu.asarray(weight) if self._program.on_gpu else weight
        self._inputs = [
            (at, spec, at in plan.updated)
            for at, spec in enumerate(plan.arguments)
            if at not in saved.weights
        ]
        self.inputs = tuple(spec for _, spec, _ in self._inputs)
        self.results = tuple(plan.results[at] for at in _outputs.positions(saved.outputs))
        self._weights_key = "as loaded" if saved.weights.keys().isdisjoint(plan.updated) else None

    def __call__(self, *inputs: np.ndarray) -> Any:
        if len(inputs) != len(self._inputs):
            plural = "" if len(self._inputs) == 1 else "s"
            raise TypeError(f"the model takes {len(self._inputs)} input{plural}, not {len(inputs)}")
        arguments = self._arguments.copy()
        updated_copies = []
        for number, (at, spec, is_updated) in enumerate(self._inputs):
            given = inputs[number]
            arguments[at] = conforming(given, spec, f"input {number}")
            if is_updated and not given.flags.writeable:
                raise ValueError(f"input {number} is updated in place, so it must be writable")
            if is_updated and arguments[at] is not given:
                updated_copies.append((given, arguments[at]))
        results = self._program.run(arguments, self._weights_key)
        for given, copy in updated_copies:
            given[...] = copy
        return _outputs.arrange(self._outputs, results)


def load(path: str | os.PathLike[str]) -> _Model:
    """Loads a `.spx` file as a function of numpy arrays.

    The file holds machine code: load only one that you would trust as a shared library. Raises
    ValueError, with the file's name and the cause, for one that is damaged or not for this machine.
    """
    file = Path(path)
    try:
        return _Model(_spx.read(file))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{file}: {error}") from None
