"""Flattens branches and loops into labels and jumps. Index 0 of a switch is the false one."""

import itertools

from sporec_dialects.ascend import tasks as t
from sporec_dialects.ascend.tasks import Task, TaskList


def with_labels(model: TaskList) -> TaskList:
    numbers = itertools.count()

    def flattened(task: Task) -> list[Task]:
        false, true = next(numbers), next(numbers)
        first = [Task(t.LabelSwitch((false, true)), task.inputs), Task(t.LabelSet(true))]
        first += task.bodies[0]
        if isinstance(task.op, t.If) and not task.bodies[1]:
            return [*first, Task(t.LabelSet(false))]
        other = next(numbers)  # a loop's head, or a branch's end
        first += [Task(t.LabelGoto(other)), Task(t.LabelSet(false))]
        if isinstance(task.op, t.While):
            return [Task(t.LabelSet(other)), *first]
        return [*first, *task.bodies[1], Task(t.LabelSet(other))]

    def rule(tasks: list[Task]) -> list[Task]:
        done = []
        for task in tasks:
            with task.location:
                done += flattened(task) if task.bodies else [task]
        return done

    return model.rewritten(rule)
