"""What `ms-compile` says of the file that it wrote."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from sporec._importing.graph import Graph
from sporec_runtime import _outputs, _spx
from sporec_runtime.plan import ASCEND, Launch, Plan, Task, TensorSpec, walk


def summary(path: Path, graph: Graph, is_integer: bool) -> str:
    lines = [f"{label:<9}{text}" for label, text in _rows(_spx.read(path), graph, is_integer)]
    return "\n".join([f"Wrote {path} ({_size(path.stat().st_size)})", *lines])


def _rows(saved: _spx.Opened, graph: Graph, is_integer: bool) -> Iterator[tuple[str, str]]:
    plan = saved.plan
    features = f" with {', '.join(plan.features)}" if plan.features else ""
    yield "needs", plan.architecture + features
    for own, spec in zip(graph.inputs, plan.arguments, strict=False):
        yield "input", f"{own.name}: {_type(spec)}"
    for name, at in zip(graph.outputs, _outputs.positions(saved.outputs), strict=True):
        yield "output", f"{name}: {_type(plan.results[at])}"
    code = _size(sum(len(kernel.code) for kernel in plan.kernels))
    integers = ", quantized to int8" if is_integer else ""
    yield "kernels", f"{len(plan.kernels)}{integers}; {_work(plan, code)}"
    memory = {
        "weights": sum(x.nbytes for x in saved.weights.values()) + sum(map(len, plan.constants)),
        "packed weights": plan.prepared_bytes,
        "intermediates": plan.arena_bytes,
    }
    if plan.architecture == ASCEND:
        from sporec_runtime.ascend import serial

        memory = {"weights": memory["weights"], "device": serial.decode(plan.task_list).memory_size}
    used = [f"{name} {_size(size)}" for name, size in memory.items() if size]
    yield "memory", ", ".join(used) or "none"


def _work(plan: Plan, code: str) -> str:
    if plan.architecture == ASCEND:
        return f"a task list of {_size(len(plan.task_list))}"
    packing = f", {_launches(plan.setup)} to pack weights" if plan.setup else ""
    return f"{code} of code; launches: {_launches(plan.tasks)} in a run{packing}"


def _launches(tasks: Iterable[Task]) -> int:
    return sum(isinstance(task, Launch) for task in walk(tasks))


def _type(spec: TensorSpec) -> str:
    return f"{spec.dtype}{list(spec.shape)}"


def _size(count: int) -> str:
    for shift, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if count >> shift:
            return f"{count / (1 << shift):.1f} {unit}"
    return f"{count} B"
