"""What a `.spx` file holds: a plan, its weights and the arrangement of its outputs."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sporec_runtime import _outputs, _tasks, host
from sporec_runtime._arrays import conforming, dtype_named
from sporec_runtime._container import ASCEND_VERSION, CPU_VERSION, GPU_VERSION, Reader, Writer
from sporec_runtime._outputs import Outputs
from sporec_runtime.plan import (
    ASCEND,
    AscendKernel,
    Call,
    DeviceKernel,
    Kernel,
    Plan,
    TensorMap,
    is_gpu,
    walk,
)

_CODE = ("code", "simulated", "text")  # a kernel's blobs


class Saved(NamedTuple):
    plan: Plan
    weights: dict[int, np.ndarray]
    outputs: Outputs


def save(
    path: str | os.PathLike[str], plan: Plan, weights: Mapping[int, np.ndarray], outputs: Outputs
) -> None:
    """Writes a model to one file, atomically.

    `weights` has an array for each argument position in `plan.parameters`. `outputs` is what the
    model returns: tuples, lists, dicts with str keys and None, with result positions as leaves.
    """
    if set(weights) != set(plan.parameters):
        raise ValueError(
            f"the weights must be for arguments {sorted(plan.parameters)}, not {list(weights)}"
        )
    _require_self_contained(plan)
    _outputs.arrange(outputs, plan.results)  # refuses what a loaded model could not return
    arrays = [conforming(weights[at], plan.arguments[at], f"weight {at}") for at in plan.parameters]
    version = GPU_VERSION if is_gpu(plan.architecture) else CPU_VERSION
    writer = Writer(ASCEND_VERSION if plan.architecture == ASCEND else version)
    metadata = {
        **_plan_to_json(plan, writer),
        "weights": [writer.add(array.reshape(-1).view(np.uint8).data) for array in arrays],
        "outputs": _outputs.to_json(outputs),
    }
    writer.write(Path(path), metadata)


def read(path: Path) -> Saved:
    """Raises ValueError with the cause."""
    reader = Reader(path)
    try:
        metadata = reader.metadata()
        plan = _plan_from_json(metadata, reader)
        weights = {}
        for at, reference in zip(plan.parameters, metadata["weights"], strict=True):
            shape, dtype = plan.arguments[at]
            weights[at] = reader.blob(reference).view(dtype_named(dtype)).reshape(shape)
        outputs = _outputs.from_json(metadata["outputs"])
        _outputs.arrange(outputs, plan.results)
    except (LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise ValueError(f"the metadata is malformed ({type(error).__name__}: {error})") from None
    _require_self_contained(plan)
    return Saved(plan, weights, outputs)


def _require_self_contained(plan: Plan) -> None:
    names = [task.function for task in walk(plan.tasks) if isinstance(task, Call)]
    if plan.architecture == ASCEND:
        from sporec_runtime.ascend import serial  # which few programs need

        names += [task.function for task in serial.decode(plan.task_list).tasks if task.function]
    for name in names:
        if name not in host.FUNCTIONS:
            raise ValueError(
                f"the model calls the Python function {name!r}, which a file cannot hold"
            )


def _plan_to_json(plan: Plan, writer: Writer) -> dict[str, object]:
    return {
        **{name: x for name, x in vars(plan).items() if name != "task_list"},
        **({"task_list": writer.add(plan.task_list)} if plan.task_list else {}),
        "kernels": [
            {name: writer.add(x) if name in _CODE else x for name, x in vars(kernel).items()}
            for kernel in plan.kernels
        ],
        "constants": [writer.add(constant) for constant in plan.constants],
        "setup": _tasks.to_json(plan.setup),
        "tasks": _tasks.to_json(plan.tasks),
    }


def _kernel(fields: Any, architecture: object, reader: Reader) -> Kernel:
    fields = {**fields, **{x: reader.blob(fields[x]).tobytes() for x in _CODE if x in fields}}
    if architecture == ASCEND:
        return AscendKernel(**{**fields, "buffer_bytes": tuple(fields["buffer_bytes"])})
    if not is_gpu(architecture):
        return Kernel(**fields)
    fields["tensor_maps"] = tuple(
        TensorMap._make(tuple(x) if isinstance(x, list) else x for x in each)
        for each in fields.get("tensor_maps", ())
    )
    return DeviceKernel(**{**fields, "buffer_bytes": tuple(fields["buffer_bytes"])})


def _plan_from_json(fields: Any, reader: Reader) -> Plan:
    return Plan(
        architecture=fields["architecture"],
        features=tuple(fields["features"]),
        kernels=tuple(_kernel(x, fields["architecture"], reader) for x in fields["kernels"]),
        arguments=_tasks.specs_from_json(fields["arguments"]),
        parameters=tuple(fields["parameters"]),
        updated=tuple(fields["updated"]),
        results=_tasks.specs_from_json(fields["results"]),
        constants=tuple(reader.blob(constant).tobytes() for constant in fields["constants"]),
        arena_bytes=fields["arena_bytes"],
        prepared_bytes=fields["prepared_bytes"],
        setup=_tasks.from_json(fields["setup"]),
        tasks=_tasks.from_json(fields["tasks"]),
        sequences=fields.get("sequences", 0),  # version 1 has none
        task_list=reader.blob(fields["task_list"]).tobytes() if "task_list" in fields else b"",
    )
