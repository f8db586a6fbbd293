"""Zeros what a kernel adds to, and the padding that a collective counts as data."""

from sporec_dialects.ascend import tasks as t
from sporec_dialects.ascend.tasks import Task, TaskList


def with_atomic_cleans(model: TaskList) -> TaskList:
    sent = {x for task in model.all_tasks() if isinstance(task.op, t.Hccl) for x in task.inputs}

    def rule(tasks: list[Task]) -> list[Task]:
        done = []
        for task in tasks:
            accumulates = isinstance(task.op, t.Kernel) and task.op.accumulates
            if cleaned := [y for y in task.outputs if accumulates or y in sent]:
                done.append(Task(t.AtomicClean(), [], cleaned, location=task.location))
            done.append(task)
        return done

    return model.rewritten(rule)
