"""What a `.spx` file holds: a plan, its weights and the arrangement of its outputs."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sporec_runtime import _outputs
from sporec_runtime._arrays import conforming, dtype_named
from sporec_runtime._container import Reader, Writer
from sporec_runtime._outputs import Outputs
from sporec_runtime.plan import Buffer, Copy, Kernel, Launch, Plan, Space, Task, TensorSpec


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
    _outputs.arrange(outputs, plan.results)  # refuses what a loaded model could not return
    arrays = [conforming(weights[at], plan.arguments[at], f"weight {at}") for at in plan.parameters]
    writer = Writer()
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
    return Saved(plan, weights, outputs)


def _plan_to_json(plan: Plan, writer: Writer) -> dict[str, object]:
    return {
        **vars(plan),
        "kernels": [{**vars(kernel), "code": writer.add(kernel.code)} for kernel in plan.kernels],
        "constants": [writer.add(constant) for constant in plan.constants],
        "setup": [_task_to_json(task) for task in plan.setup],
        "tasks": [_task_to_json(task) for task in plan.tasks],
    }


def _task_to_json(task: Task) -> dict[str, object]:
    return {"kind": type(task).__name__.lower(), **vars(task)}


def _plan_from_json(fields: Any, reader: Reader) -> Plan:
    return Plan(
        architecture=fields["architecture"],
        features=tuple(fields["features"]),
        kernels=tuple(
            Kernel(**{**kernel, "code": reader.blob(kernel["code"]).tobytes()})
            for kernel in fields["kernels"]
        ),
        arguments=tuple(TensorSpec(tuple(shape), dtype) for shape, dtype in fields["arguments"]),
        parameters=tuple(fields["parameters"]),
        updated=tuple(fields["updated"]),
        results=tuple(TensorSpec(tuple(shape), dtype) for shape, dtype in fields["results"]),
        constants=tuple(reader.blob(constant).tobytes() for constant in fields["constants"]),
        arena_bytes=fields["arena_bytes"],
        prepared_bytes=fields["prepared_bytes"],
        setup=tuple(map(_task_from_json, fields["setup"])),
        tasks=tuple(map(_task_from_json, fields["tasks"])),
    )


def _task_from_json(fields: Any) -> Task:
    match fields["kind"]:
        case "launch":
            return Launch(fields["kernel"], _buffers(*fields["buffers"]), fields["source"])
        case "copy":
            source, destination = _buffers(fields["source"], fields["destination"])
            return Copy(source, destination, fields["size"])
    raise ValueError(f"unknown kind of task {fields['kind']!r}")


def _buffers(*pairs: list[int]) -> tuple[Buffer, ...]:
    return tuple(Buffer(Space(space), at) for space, at in pairs)
