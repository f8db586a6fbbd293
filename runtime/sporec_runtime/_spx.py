"""What a `.spx` file holds: a plan, its weights and the arrangement of its outputs."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from sporec_runtime import _container, _outputs, _preparing, host
from sporec_runtime._arrays import conforming, dtype_named, possible_bytes
from sporec_runtime._container import Reader, Writer
from sporec_runtime._json import field, typed
from sporec_runtime._outputs import Outputs
from sporec_runtime.plan import (
    ASCEND,
    AscendKernel,
    Call,
    DeviceKernel,
    Kernel,
    Plan,
    Task,
    is_cpu,
    is_gpu,
    walk,
)

_CODE = ("code", "simulated", "text")  # a kernel's blobs
_BODIES = ("then", "otherwise", "body")  # a task's own tasks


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
        weights = _weights(plan, field(metadata, "weights", list, "the plan"), reader)
        prepared = reader.blob(metadata["prepared"]).data if "prepared" in metadata else None
        outputs = _outputs.from_json(field(metadata, "outputs", object, "the plan"))
        _outputs.arrange(outputs, plan.results)
    except ValueError as error:
        raise ValueError(f"the metadata is malformed ({error!s:.300})") from None
    _require_self_contained(plan)
    return Opened(plan, weights, outputs, prepared, reader.contents)


def _weights(plan: Plan, references: list[Any], reader: Reader) -> dict[int, np.ndarray]:
    sizes, blobs = (
        dict(enumerate(map(possible_bytes, plan.arguments))),
        [*map(reader.blob, references)],
    )
    if [*map(len, blobs)] != [*map(sizes.get, plan.parameters)]:
        raise ValueError("the weights do not fit the parameters")
    return {
        at: blob.view(dtype_named(plan.arguments[at].dtype)).reshape(plan.arguments[at].shape)
        for at, blob in zip(plan.parameters, blobs, strict=True)
    }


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
        "setup": _tasks_to_json(plan.setup),
        "tasks": _tasks_to_json(plan.tasks),
    }


def _tasks_to_json(tasks: Iterable[Task]) -> list[dict[str, object]]:
    return [
        {
            "kind": type(task).__name__.lower(),
            **{name: _tasks_to_json(x) if name in _BODIES else x for name, x in vars(task).items()},
        }
        for task in tasks
    ]


def _kernel(fields: Any, architecture: str, reader: Reader) -> Kernel:
    kind = (
        AscendKernel if architecture == ASCEND else DeviceKernel if is_gpu(architecture) else Kernel
    )
    names = typed(dict, fields, "a kernel").keys() & _CODE
    blobs = {name: reader.blob(fields[name]).tobytes() for name in names}
    return cast(Kernel, typed(kind, fields | blobs, "a kernel"))


def _constant(blob: np.ndarray, architecture: object) -> bytes:
    """A CPU reads it where it lies."""
    return cast(bytes, blob.data) if is_cpu(architecture) else blob.tobytes()


def _plan_from_json(fields: Any, reader: Reader) -> Plan:
    kernels, constants = (field(fields, x, list, "the plan") for x in ("kernels", "constants"))
    task_list = reader.blob(fields["task_list"]).tobytes() if "task_list" in fields else b""
    plan: Plan = typed(
        Plan, fields | {"kernels": [], "constants": [], "task_list": task_list}, "the plan"
    )
    for spec in plan.results:
        possible_bytes(spec)
    return replace(
        plan,
        kernels=tuple(_kernel(x, plan.architecture, reader) for x in kernels),
        constants=tuple(_constant(reader.blob(x), plan.architecture) for x in constants),
    )
