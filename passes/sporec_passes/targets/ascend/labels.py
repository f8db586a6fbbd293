"""Flattens branches and loops into labels and jumps. Index 0 of a switch is the false one."""

import itertools

from sporec_dialects.ascend import tasks as t
from sporec_dialects.ascend.tasks import Task, TaskList


def with_labels(model: TaskList) -> TaskList:
    numbers = itertools.count()

    def flattened(task: Task) -> list[Task]:
        false, true, other = itertools.islice(numbers, 3)
        switch = Task(t.LabelSwitch((false, true)), task.inputs)
        first = [switch, Task(t.LabelSet(true)), *task.bodies[0], Task(t.LabelGoto(other))]
        if isinstance(task.op, t.While):
            return [Task(t.LabelSet(other)), *first, Task(t.LabelSet(false))]
        return [*first, Task(t.LabelSet(false)), *task.bodies[1], Task(t.LabelSet(other))]

    def rule(tasks: list[Task]) -> list[Task]:
        done = []
        for task in tasks:
            with task.location:
                done += flattened(task) if task.bodies else [task]
        return done

    return model.rewritten(rule)
