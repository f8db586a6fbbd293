"""What a `.spx` file holds: a plan, its weights and the arrangement of its outputs."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from sporec_runtime import _container, _outputs, _preparing, _tasks, host
from sporec_runtime._arrays import conforming, dtype_named
from sporec_runtime._container import Reader, Writer
from sporec_runtime._outputs import Outputs
from sporec_runtime.plan import (
    ASCEND,
    AscendKernel,
    Call,
    DeviceKernel,
    Kernel,
    Plan,
    TensorMap,
    is_cpu,
    is_gpu,
    walk,
)

_CODE = ("code", "simulated", "text")  # a kernel's blobs


class Saved(NamedTuple):
    plan: Plan
    weights: dict[int, np.ndarray]
    outputs: Outputs


class Opened(NamedTuple):
    plan: Plan
    weights: dict[int, np.ndarray]
    outputs: Outputs
    prepared: memoryview | None  # what the plan's setup wrote, in place of that setup
    contents: Any  # in which the weights lie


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
    arrays = {at: conforming(x, plan.arguments[at], f"weight {at}") for at, x in weights.items()}
    prepared = None
    if is_cpu(plan.architecture) and _preparing.should_prepare(plan, arrays):
        plan, arrays, prepared = _preparing.prepare(plan, arrays)
    writer = Writer(_version_for(plan) if prepared is None else _container.PREPARED_VERSION)
    metadata = {
        **_plan_to_json(plan, writer),
        "weights": [writer.add(_bytes_of(arrays[at])) for at in plan.parameters],
        **({} if prepared is None else {"prepared": writer.add(_bytes_of(prepared))}),
        "outputs": _outputs.to_json(outputs),
    }
    writer.write(Path(path), metadata)


def _version_for(plan: Plan) -> int:
    if plan.architecture == ASCEND:
        return _container.ASCEND_VERSION
    return _container.GPU_VERSION if is_gpu(plan.architecture) else _container.CPU_VERSION


def _bytes_of(array: np.ndarray) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def read(path: Path) -> Opened:
    """Raises ValueError with the cause."""
    reader = Reader(path)
    try:
        metadata = reader.metadata()
        plan = _plan_from_json(metadata, reader)
        weights = {}
        for at, reference in zip(plan.parameters, metadata["weights"], strict=True):
            shape, dtype = plan.arguments[at]
            weights[at] = reader.blob(reference).view(dtype_named(dtype)).reshape(shape)
        prepared = reader.blob(metadata["prepared"]).data if "prepared" in metadata else None
        outputs = _outputs.from_json(metadata["outputs"])
        _outputs.arrange(outputs, plan.results)
    except (LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise ValueError(f"the metadata is malformed ({type(error).__name__}: {error})") from None
    _require_self_contained(plan)
    return Opened(plan, weights, outputs, prepared, reader.contents)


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


def _constant(blob: np.ndarray, architecture: object) -> bytes:
    """A CPU reads it where it lies."""
    return cast(bytes, blob.data) if is_cpu(architecture) else blob.tobytes()


def _plan_from_json(fields: Any, reader: Reader) -> Plan:
    architecture = fields["architecture"]
    return Plan(
        architecture=architecture,
        features=tuple(fields["features"]),
        kernels=tuple(_kernel(x, architecture, reader) for x in fields["kernels"]),
        arguments=_tasks.specs_from_json(fields["arguments"]),
        parameters=tuple(fields["parameters"]),
        updated=tuple(fields["updated"]),
        results=_tasks.specs_from_json(fields["results"]),
        constants=tuple(_constant(reader.blob(x), architecture) for x in fields["constants"]),
        arena_bytes=fields["arena_bytes"],
        prepared_bytes=fields["prepared_bytes"],
        setup=_tasks.from_json(fields["setup"]),
        tasks=_tasks.from_json(fields["tasks"]),
        sequences=fields.get("sequences", 0),  # version 1 has none
        task_list=reader.blob(fields["task_list"]).tobytes() if "task_list" in fields else b"",
    )
