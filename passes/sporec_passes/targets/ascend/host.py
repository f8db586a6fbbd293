"""Gives each buffer a side, and copies it for the tasks that run on the other."""

from collections import defaultdict
from dataclasses import replace

from sporec_dialects.ascend import tasks as t
from sporec_dialects.ascend.tasks import Buffer, Task, TaskList


def with_host_copies(model: TaskList) -> TaskList:
    """A buffer lies on the host if only the host writes it, or if none does and only it reads."""
    writers, readers = defaultdict[Buffer, set[bool]](set), defaultdict[Buffer, set[bool]](set)
    for task in model.all_tasks():
        for sides, buffers in ((readers, task.inputs), (writers, task.outputs)):
            for x in () if isinstance(task.op, t.Memcpy) else buffers:
                sides[x].add(task.op.runs_on_host)
    computed = {
        y for task in model.all_tasks() if isinstance(task.op, t.Kernel) for y in task.outputs
    }
    copied = {y for task in model.all_tasks() if task.op == t.Memcpy() for y in task.outputs}
    for x in model.all_buffers():
        # What a call gives in one branch should not take the other's copy through the host.
        x.on_host = (writers[x] or readers[x]) == {True} and (x in computed or x not in copied)
    return model.rewritten(_copied)


def _copied(tasks: list[Task]) -> list[Task]:
    done, twins = list[Task](), dict[Buffer, Buffer]()  # those that are up to date

    def twin(x: Buffer) -> Buffer:
        return Buffer("arena", x.type, format=x.format, on_host=not x.on_host)

    for task in tasks:
        is_copy = isinstance(task.op, t.Memcpy)
        away = [x for x in task.buffers if x.on_host != task.op.runs_on_host and not is_copy]
        own = {x: twins.get(x) or twin(x) for x in away}
        stale = [x for x in own if x in task.inputs and x not in twins]
        done += [Task(t.Memcpy(), [x], [own[x]], location=task.location) for x in stale]
        inputs, outputs = ([own.get(x, x) for x in row] for row in (task.inputs, task.outputs))
        done.append(replace(task, inputs=inputs, outputs=outputs))
        done += [
            Task(t.Memcpy(), [own[y]], [y], location=task.location)
            for y in task.outputs
            if y in own
        ]
        for y in (y for each in t.walk([task]) for y in each.outputs):
            twins.pop(y, None)
        twins |= own
    return done
