"""A task list as text."""

from pathlib import Path

from sporec_runtime.ascend.model import GUARDS, HOST_BASE, Kind, Model, Task, Tensor, Unit
from sporec_runtime.ascend.verifier import peak_live_bytes

_TARGETS = {Kind.Send: "event", Kind.Recv: "event", Kind.StreamActive: "stream"}
_TARGETS[Kind.StreamSwitch] = "stream"


def listing(model: Model) -> str:
    lines = [
        f"ascend910 task list: {len(model.tasks)} tasks, {len(model.streams)} streams, "
        f"{model.events} events, {len(model.labels)} labels",
        f"device bytes: {model.weight_size} of weights, {model.memory_size} of other tensors",
        f"arena bytes: {model.arena_bytes}, of which at most {peak_live_bytes(model)} are live",
    ]
    for stream, (kind, tasks) in enumerate(zip(model.streams, model.by_stream, strict=True)):
        lines += ["", f"stream {stream} ({kind}{', head' * (stream in model.heads)}):"]
        lines += [f"  {_task(task, model)}" for task in tasks]
    lines += ["", "tensors:"]
    for number, x in enumerate(model.tensors):
        side, offset = ("host", x.address - HOST_BASE) if x.is_on_host else ("device", x.address)
        lines.append(f"  t{number:<5} {side:6} {offset:#012x}  {x.space:8} {_type(x)}")
    return "\n".join(lines) + "\n"


def _type(x: Tensor) -> str:
    plain = f"{x.spec.dtype}[{'x'.join(map(str, x.spec.shape))}]"
    return plain if x.format == "ND" else f"{plain} {x.format}"


def _task(task: Task, model: Model) -> str:
    def tensors(numbers: tuple[int, ...]) -> str:
        return ", ".join(f"t{at} {_type(model.tensors[at])}" for at in numbers)

    outputs = task.outputs[:-GUARDS] if task.kind == Kind.HCCL else task.outputs
    words = [f"{task.unit.name if task.kind == Kind.Kernel else task.kind.name:6}"]
    words += [task.kernel or task.name] if task.name else []
    words += [_TARGETS.get(task.kind, "label"), *map(str, task.targets)] if task.targets else []
    words += [f"<<{task.blocks}>>"] if task.kernel and task.unit == Unit.AICore else []
    words += [f"({tensors(task.inputs)})"] if task.inputs else []
    words += ["+>" if task.accumulates else "->", tensors(outputs)] if outputs else []
    words += [f" ; {repr(Path(task.source).name)[1:-1]}"] if task.source else []
    return " ".join(words)
