"""Follows what memory holds along every path through a walk of a task list.

A fact is a bit of an integer, and holds at a task if it does on all paths to it. A tensor has
four: that it is intact, that it is all zeros, that its padding is, and that it is as the last
launch left it. That makes a prepared tensor intact, on the path where the host says that it is.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from sporec_runtime.ascend.model import Kind, Model, Space, Task, TaskListError

_INTACT, _ZERO, _PADDED, _KEPT = 1, 2, 4, 8
_FACTS = 4

Successors = Sequence[Sequence[int]]
"""For each place of a walk, those that may come next."""


def _facts(tensor: int, which: int) -> int:
    return which << _FACTS * tensor


def check_contents(model: Model, order: Sequence[Task], successors: Successors) -> None:
    memory, end = _Memory(model), len(order)
    known, pending = {0: memory.at_launch()}, {0}
    while pending:
        pending.remove(at := min(pending))
        after = memory.after(order[at], known[at]) if at < end else 0
        for choice, following in enumerate(successors[at] if at < end else ()):
            facts = memory.on_jump(order[at], choice, after)
            if (common := known.get(following, facts) & facts) != known.get(following):
                known[following] = common
                pending.add(following)
    ending = _reaching(end, successors)
    for at, task in enumerate(order):
        if at not in known:
            raise TaskListError(f"no path leads to {task}")
        if at not in ending:
            raise TaskListError(f"no path leads from {task} to the end")
    for at, task in enumerate(order):
        for number, fact in _needs(task):
            if not known[at] & _facts(number, fact):
                raise memory.fault(str(task), number, fact, order[:at])
    for number, tensor in enumerate(model.tensors):
        is_kept = tensor.space == Space.RESULT or tensor.space.is_given
        if is_kept and not known[end] & _facts(number, _INTACT):
            raise memory.fault("the end of the launch", number, _INTACT, order)


def _needs(task: Task) -> Iterator[tuple[int, int]]:
    yield from ((number, _INTACT) for number in task.inputs)
    yield from ((number, _ZERO) for number in task.outputs if task.accumulates)
    yield from ((number, _PADDED) for number in task.inputs if task.kind == Kind.HCCL)


def successors_in(order: Sequence[Task]) -> Successors:
    """A jump stays within its own round of a sunk loop."""
    rounds, visits = [], Counter[int]()
    for task in order:
        visits[id(task)] += 1
        rounds.append(visits[id(task)])
    sets = {(x.targets[0], rounds[at]): at for at, x in enumerate(order) if x.kind == Kind.LabelSet}
    found = []
    for at, task in enumerate(order):
        if task.is_jump and not all((label, rounds[at]) in sets for label in task.targets):
            raise TaskListError(f"{task} leaves its loop")
        found.append([sets[x, rounds[at]] for x in task.targets] if task.is_jump else [at + 1])
    return found


def _reaching(end: int, successors: Successors) -> set[int]:
    found, count = {end}, 0
    while count < len(found):
        count = len(found)
        for at in reversed(range(end)):
            if not found.isdisjoint(successors[at]):
                found.add(at)
    return found


class _Memory:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._starts = np.array([x.address for x in model.tensors], np.int64)
        self._ends = np.array([x.end for x in model.tensors], np.int64)
        self._lost: dict[int, int] = {}

    def _overlapping(self, number: int) -> np.ndarray:
        found = (self._starts < self._ends[number]) & (self._starts[number] < self._ends)
        found[number] = False
        return found

    def _lost_by(self, number: int) -> int:
        """The facts that a write to the tensor ends."""
        if number not in self._lost:
            bits = np.packbits(self._overlapping(number).repeat(_FACTS), bitorder="little")
            self._lost[number] = int.from_bytes(bits, "little") | _facts(number, _ZERO | _KEPT)
        return self._lost[number]

    def _write(self, number: int, facts: int, made: int) -> int:
        return facts & ~self._lost_by(number) | _facts(number, made)

    def at_launch(self) -> int:
        facts = 0
        for number, tensor in enumerate(self._model.tensors):
            if tensor.space.is_given:
                is_prepared = tensor.space == Space.PREPARED
                facts = self._write(number, facts, _KEPT if is_prepared else _INTACT)
        return facts

    def on_jump(self, task: Task, choice: int, facts: int) -> int:
        tensors = self._model.tensors
        is_switch = task.kind == Kind.LabelSwitch and tensors[task.inputs[0]].space == Space.STALE
        for number in range(len(tensors)) if is_switch and choice == 0 else ():
            if facts & _facts(number, _KEPT):
                facts |= _facts(number, _INTACT)
        return facts

    def after(self, task: Task, facts: int) -> int:
        for number in task.outputs:
            if task.is_clean:
                facts = self._write(number, facts, _ZERO | _PADDED) & ~_facts(number, _INTACT)
            else:
                facts = self._write(number, facts, _INTACT)
            # A kernel may write an element where it has just read one, but in no other tensor.
            for read in task.inputs:
                if self._lost_by(number) & _facts(read, _INTACT):
                    a, b = map(self._model.describe, (number, read))
                    raise TaskListError(f"two live tensors overlap: {task} writes {a} over {b}")
        return facts

    def fault(self, user: str, number: int, fact: int, before: Sequence[Task]) -> TaskListError:
        tensor, overlapping = self._model.describe(number), self._overlapping(number)
        if fact != _INTACT:
            does = "adds to" if fact == _ZERO else "counts the padding of"
            return TaskListError(f"{user} {does} {tensor}, which is not cleaned on every path")
        for task in reversed(before):
            if number in task.outputs:
                break
            for other in (at for at in task.outputs if overlapping[at]):
                if self._model.tensors[number].space.is_given or _writes(before, number):
                    return TaskListError(
                        f"two live tensors overlap: {task} writes {self._model.describe(other)} "
                        f"over {tensor}, which {user} reads"
                    )
        return TaskListError(f"{user} reads {tensor}, which some path leaves unwritten or damaged")


def _writes(tasks: Sequence[Task], number: int) -> bool:
    return any(number in task.outputs for task in tasks)
