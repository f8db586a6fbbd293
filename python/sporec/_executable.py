"""Compiling ahead of the first call, to inspect or save the result."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import sporec_runtime
from sporec import _backends, _devices, _trees
from sporec._advice import warn
from sporec._devices import Device
from sporec._parallel import context as parallel
from sporec._profile import Profile, profile
from sporec._public import public
from sporec._traced import arrays_of
from sporec._tracing import type_of
from sporec._whole import Whole, is_input, refuse_nesting
from sporec_passes import AscendTarget, Target
from sporec_passes.parallel.report import Report
from sporec_runtime._spx import Saved
from sporec_runtime.plan import ASCEND

if TYPE_CHECKING:
    from sporec._ascend import Estimate

_TARGETS = {"cpu": "CPU", "gpu": "GPU", "ascend": "Ascend"}


class Executable:
    """A function compiled for one signature. It reads and updates the model's own parameters."""

    def __init__(
        self,
        function: Callable[..., Any],
        examples: Sequence[object],
        integer: bool = False,
        target: Device = None,
    ) -> None:
        if integer and parallel.job:
            raise ValueError("integer=True compiles for one device, not in a mode that partitions")
        if integer and getattr(function, "training", False) is True:
            raise ValueError("integer=True is for inference: call set_train(False) first")
        self._whole = Whole.of(function, examples, "compile")
        self._traced, self._structure, self._types = self._whole
        self._examples, self._is_integer = examples, integer
        self._compiled = self._traced.compile(target, integer)
        if integer and not self._compiled.has_fake_quant:
            raise ValueError(
                "integer=True needs a network with fake-quant: see calibrate and "
                "QuantizationAwareTraining in sporec.compression.quant"
            )
        if integer and self._compiled.has_only_float_products:
            warn("\n".join(["no layer computes in integers:", *self.remarks()[:3]]))
        if not isinstance(target, Target):  # a CPU that is spelled out may not be this one
            self._program = _backends.load(self._compiled.plan, self._compiled.identity)

    def __call__(self, *inputs: object) -> Any:
        """Takes Tensors or numpy arrays like the examples, and returns Tensors."""
        refuse_nesting("an executable")
        return self._traced.run(self._program, self._checked(inputs))

    @public("Executable")
    def _checked(self, inputs: Sequence[object]) -> list[Any]:
        leaves, structure = _trees.flatten((inputs, {}), is_input)
        if len(leaves) != len(self._types):
            raise TypeError(f"it takes {len(self._types)} tensor(s), got {len(leaves)}")
        if structure != self._structure:
            raise TypeError("the inputs' nesting and Python values must be those of the examples")
        for number, (leaf, expected) in enumerate(zip(leaves, self._types, strict=True)):
            if (given := type_of(leaf)) != expected:
                kind = (
                    ValueError
                    if getattr(given, "dtype", None) == getattr(expected, "dtype", 0)
                    else TypeError
                )
                raise kind(f"input {number} was compiled as {expected}, got {given}")
        return leaves

    @property
    def stages(self) -> tuple[str, ...]:
        """The names that `ir` takes, in the pipeline's order."""
        return self._compiled.stages

    def ir(self, stage: str = "ms") -> str:
        """The MLIR text at that stage."""
        return self._compiled.ir(stage)

    def parallel_report(self) -> Report:
        """Each op's strategy, bytes moved and memory. Print it, or `save` it as text or SVG."""
        if not self._compiled.report:
            raise RuntimeError("a report needs the mode semi_auto_parallel or auto_parallel")
        return self._compiled.report

    def remarks(self) -> list[str]:
        """Each line at which a lookup's gradient costs a whole table, or an op stays float."""
        return self._compiled.remarks()

    def assembly(self) -> str:
        """The CPU's assembly, a GPU's PTX, or an Ascend's task list."""
        return self._compiled.assembly()

    def profile(self, *inputs: object, runs: int = 10) -> "Profile | Estimate":
        """Times each kernel, by default on the examples. No parameter changes.

        For an Ascend it gives an estimate, from one run on the simulator.
        """
        refuse_nesting("profile")
        if runs < 1:
            raise ValueError(f"profile needs at least 1 run, got {runs}")
        arrays = arrays_of(self._checked(inputs or self._examples), None) + self._traced.weights()
        if self._compiled.plan.architecture == ASCEND:
            from sporec._ascend import estimate  # which few programs need

            return estimate(self._program, arrays)
        return profile(self._compiled, arrays, runs)

    def save_tasks(self, folder: str | os.PathLike[str]) -> None:
        """Writes an Ascend's task list, as protobuf and as text, and each AI Core kernel."""
        from sporec._ascend import save_tasks  # which few programs need

        save_tasks(self._compiled.plan, folder)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the code and the current weights, for `sporec_runtime.load`.

        An integer model's weights are written as int8.
        """
        sporec_runtime.save(path, *self._saved())

    def _saved(self) -> Saved:
        outputs = self._whole.nesting()
        weights = dict(enumerate(self._traced.weights(), len(self._types)))
        plan = self._compiled.plan
        if self._is_integer:
            plan, weights = self._compiled.deployed(weights)
        return Saved(plan, weights, outputs)


def compile(
    cell_or_function: Callable[..., Any],
    *example_inputs: object,
    target: str | None = None,
    integer: bool = False,
    dataset_sink_mode: bool = False,
) -> Executable:
    """Compiles a Cell or function for inputs with the examples' shapes and dtypes.

    `target` is "cpu", "gpu" or "ascend", and by default the context's. Only running needs a device.
    With `dataset_sink_mode`, an Ascend's task list loops over batches. A call gives it one.
    With `integer`, a network with fake-quant computes in int8, and `remarks` lists what does not.
    """
    if target not in (None, *_TARGETS):
        known = ", ".join(map(repr, _TARGETS))
        raise ValueError(f"sporec cannot compile for the target {target!r}: it has {known}")
    device = _devices.named(_TARGETS[target]) if target else _devices.chosen()
    if dataset_sink_mode and isinstance(device, AscendTarget):
        device = replace(device, is_sunk=True)
    return Executable(cell_or_function, example_inputs, integer, device)
