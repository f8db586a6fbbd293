"""A saved model, called with numpy arrays."""

import os
import threading
from pathlib import Path
from typing import Any

import numpy as np

from sporec_runtime import _outputs, _spx
from sporec_runtime._arrays import conforming
from sporec_runtime._program import Program


class _Model:
    """Takes the arguments that are not weights, in order, and returns the saved outputs.

    `inputs` and `results` have their shapes and dtypes, the latter in the order of the flattened
    outputs.
    """

    def __init__(self, saved: _spx.Opened) -> None:
        plan = saved.plan
        self._program = Program(plan, prepared=saved.prepared)
        self._contents = saved.contents
        self._outputs = saved.outputs
        updated = set(plan.updated)
        self._arguments: list[Any] = [None] * len(plan.arguments)
        for at, weight in saved.weights.items():
            self._arguments[at] = self._placed(weight, at in updated)
        self._inputs = [
            (at, spec, at in updated)
            for at, spec in enumerate(plan.arguments)
            if at not in saved.weights
        ]
        self.inputs = tuple(spec for _, spec, _ in self._inputs)
        self.results = tuple(plan.results[at] for at in _outputs.positions(saved.outputs))
        self._updates_weights = not updated.isdisjoint(saved.weights)
        self._locks: dict[int, threading.RLock] = {}  # by process, since a fork may copy a held one

    @property
    def is_mapped(self) -> bool:
        """Whether the weights are the file's own pages, which processes share, and not a copy."""
        return bool(self._contents.is_mapped())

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
        self._contents.require_intact()
        results = self._run(arguments)
        self._contents.require_intact()
        for given, copy in updated_copies:
            given[...] = copy
        return _outputs.arrange(self._outputs, results)

    def _run(self, arguments: list[Any]) -> list[Any]:
        if not self._updates_weights:
            return self._program.run(arguments, "as loaded")
        # A run stands aside in loops and host calls, where another must not change the weights.
        with self._locks.setdefault(os.getpid(), threading.RLock()):
            return self._program.run(arguments)

    def _placed(self, weight: np.ndarray, is_updated: bool) -> Any:
        if self._program.on_gpu:
            from sporec_runtime import gpu

            return gpu.asarray(weight)
        # What is written to the file's pages would be lost when a copy takes their place.
        return weight.copy() if is_updated and self.is_mapped else weight


def load(path: str | os.PathLike[str]) -> _Model:
    """Loads a `.spx` file as a function of numpy arrays.

    The file holds machine code: load only one that you would trust as a shared library. Raises
    ValueError, with the file's name and the cause, for one that is damaged or not for this machine.
    """
    file = Path(path)
    try:
        return _Model(_spx.read(file))
    except ValueError as error:
        raise ValueError(f"{file}: {error!s:.1000}") from None
