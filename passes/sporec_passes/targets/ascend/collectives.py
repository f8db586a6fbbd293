"""Turns the transport's calls into HCCL tasks, whose tensors can each be placed back to back."""

import json
from collections import Counter

from sporec_dialects import TensorType
from sporec_dialects.ascend import tasks as t
from sporec_dialects.ascend.tasks import GUARDS, HOST, Buffer, Task, TaskList
from sporec_dialects.tensors import U8
from sporec_runtime.plan import TRANSPORT

_GUARD = TensorType((0,), U8)  # which takes one block
_TITLES = {"broadcast_from": "HcomBroadcast", "exchange": "HcomAllToAllV"}


def with_hccl_tasks(model: TaskList) -> TaskList:
    """One stands where its call starts. Its tokens go, since the streams keep the order."""
    writes = Counter(x for task in model.all_tasks() for x in task.outputs)

    def rule(tasks: list[Task]) -> list[Task]:
        done, fields = list[Task](), {task: _fields(task) for task in tasks}
        ends = {own["number"]: x for x, own in fields.items() if own and own["step"] != "start"}
        movable, copies = set[Buffer](), dict[Task, list[Task]]()
        for task, own in fields.items():
            if not own:
                done.append(task)
                if not task.bodies and getattr(task.op, "unit", HOST) != HOST:
                    movable.update(filter(is_plain, task.outputs))
            elif own["step"] != "wait":
                with task.location:
                    done += started(task, ends[own["number"]], own, movable, copies)
            done += copies.pop(task, [])
        return done

    def is_plain(x: Buffer) -> bool:
        return x.space == "arena" and writes[x] == 1

    def started(
        start: Task, end: Task, fields: dict, movable: set[Buffer], copies: dict[Task, list[Task]]
    ) -> list[Task]:
        """An input is copied first, unless a kernel here makes it and no other row has it."""
        assert isinstance(start.op, t.HostCall) and isinstance(end.op, t.HostCall)
        inputs, before = [], []
        for x in start.inputs[1:]:
            inputs.append(x if x in movable else _like(x))
            before += [] if x in movable else [Task(t.Memcpy(), [x], [inputs[-1]])]
            movable.discard(x)
        outputs = [y if is_plain(y) else _like(y) for y in end.outputs[1:]]
        pairs = zip(outputs, end.outputs[1:], strict=True)
        copies[end] = [Task(t.Memcpy(), [own], [y]) for own, y in pairs if own is not y]
        title = _TITLES.get(fields["op"], "Hcom" + fields["op"].title().replace("_", ""))
        specs = start.op.specs[1 : len(start.inputs)] + end.op.specs[-len(outputs) :]
        op = t.Hccl(title, json.dumps(fields | {"step": "run"}), specs)
        guards = [Buffer("arena", _GUARD) for _ in range(GUARDS)]
        return [*before, Task(op, inputs, outputs + guards)]

    return model.rewritten(rule)


def _like(x: Buffer) -> Buffer:
    return Buffer("arena", x.type, format=x.format)


def _fields(task: Task) -> dict | None:
    if not isinstance(task.op, t.HostCall) or task.op.function != TRANSPORT:
        return None
    fields: dict = json.loads(task.op.payload)
    return None if fields["step"] == "rank" else fields
