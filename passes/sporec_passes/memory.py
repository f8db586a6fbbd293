"""Gives every stored value a buffer, and adds the copies that this needs.

Each result of a body has a goal: the buffer that it must end in. Goals are handed back along the
ops that work in place, so that a value is computed where it is going, if that buffer is free by
then. In the outcome, both branches of an `If` leave a result in the same buffer, and a carried
value stays in the buffer of the loop's operand.
"""

import functools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sporec_dialects import Function, IRError, Node, Op, TensorType, Value, ops
from sporec_dialects.mlir import ir
from sporec_passes.arena import Arena, aligned
from sporec_passes.kernel import Kernel
from sporec_passes.overwriting import Survey, ordered, unreshaped
from sporec_passes.stages import is_staged


@dataclass(eq=False)
class _Slot:
    """A buffer, which may hold one value after another. In the arena, `at` is decided last."""

    space: str
    at: int = 0
    size: int = 0


class _Memory:
    """What the bodies of one function share. Its clock counts the ops of them all."""

    def __init__(self, kernels: Mapping[str, Function]) -> None:
        self.survey = Survey()
        kernel = functools.cache(lambda name: Kernel(kernels[name]))
        self.may_overwrite = functools.cache(
            lambda name, x, y: not is_staged(kernels[name]) and kernel(name).may_overwrite(x, y)
        )
        self.placing: list[tuple[Node, Sequence[_Slot]]] = []  # for the ops' `buffers`
        self._extents = Counter[str]()
        self._clock = 0
        self._lives: dict[_Slot, list[int]] = {}  # the first and last use, in order of the first

    def lasting(self, space: str, size: int) -> _Slot:
        """A slot that is never used for anything else."""
        self._extents[space] += size
        return _Slot(space, self._extents[space] - size)

    def use(self, slots: Iterable[_Slot]) -> None:
        self._clock += 1
        for slot in slots:
            if slot.space == "arena":
                self._lives.setdefault(slot, [self._clock, 0])[1] = self._clock

    def place(self, numbered: bool) -> None:
        arena = Arena()
        for number, (slot, (first, last)) in enumerate(self._lives.items()):
            slot.at = number if numbered else arena.allocate(slot.size, first, last)
        for node, slots in self.placing:
            op: Any = node.op
            node.op = replace(op, buffers=tuple((slot.space, slot.at) for slot in slots))


def assign_buffers(
    function: Function, kernels: Mapping[str, Function], numbered: bool = False
) -> Function:
    """Takes a function of launches, and the kernels by name.

    If `numbered`, a buffer of the arena gets a number, and a later pass chooses its offset.
    """
    memory = _Memory(kernels)
    arguments = [_Slot("argument", position) for position in range(len(function.arguments))]
    goals = [
        arguments[function.updates[i]] if i in function.updates else memory.lasting("result", 1)
        for i in range(len(function.results))
    ]
    planned = _Body(memory, function, arguments, goals).planned()
    memory.place(numbered)
    return planned


def _require_static(type_: TensorType) -> None:
    if ops.DYNAMIC in type_.shape:
        message = "a sequence of dynamic length may only pass from one scan to another"
        raise IRError(ir.Location.current, message)


class _Body:
    """Plans one body. It may write to its goals, and to the slots that it is `lent`.

    Results beyond the goals are elements of sequences, which are saved as soon as they are made.
    """

    def __init__(
        self,
        memory: _Memory,
        function: Function,
        arguments: Sequence[_Slot],
        goals: Sequence[_Slot],
        lent: Iterable[_Slot] = (),
    ) -> None:
        self._memory, self._function, self._goals = memory, function, goals
        self._writable = {*goals, *lent}
        self._slots = dict(zip(function.arguments, arguments, strict=True))
        self._new = {argument: argument for argument in function.arguments}
        self._step = 0

        # A value with two goals is computed in the one that saves copying an argument.
        tenants = {slot: argument for argument, slot in self._slots.items()}
        pairs = zip(map(unreshaped, function.results), goals, strict=False)
        self._hints = dict(sorted(pairs, key=lambda pair: pair[1] in tenants))
        replaced = {value: tenants[slot] for value, slot in self._hints.items() if slot in tenants}
        self._nodes = ordered(function, replaced, memory.survey)
        self._last_read = {
            unreshaped(x): step for step, node in enumerate(self._nodes) for x in node.operands
        }
        self._last_read |= dict.fromkeys(self._hints, len(self._nodes))
        self._hand_hints_back()
        self._busy_until: dict[_Slot, int] = {}
        for argument, slot in self._slots.items():
            last = self._last_read.get(argument, -1)
            self._busy_until[slot] = max(self._busy_until.get(slot, -1), last)
        self._read_in_every_run = {
            unreshaped(x)
            for node in self._nodes
            if not isinstance(node.op, ops.Reshape) and not _is_setup(node.op)
            for x in node.operands
        }

    def _hand_hints_back(self) -> None:
        for step, node in reversed(list(enumerate(self._nodes))):
            for result, operand in self._memory.survey.ties(node).items():
                old, hint = (
                    unreshaped(node.operands[operand]),
                    self._hints.get(node.results[result]),
                )
                if hint and self._last_read[old] == step:
                    self._hints.setdefault(old, hint)

    def planned(self) -> Function:
        for step, node in enumerate(self._nodes):
            self._step = step
            with node.location:
                self._plan(node)
        return replace(self._function, results=self._moved_to_goals())

    def _plan(self, node: Node) -> None:
        op, operands = node.op, [self._new[x] for x in node.operands]
        slots = [self._slots[x] for x in operands]
        placed: list[_Slot] = []
        if isinstance(op, ops.Constant):
            results = [_Slot("constant")]
        elif isinstance(op, ops.Reshape):
            results = slots
        elif isinstance(op, ops.If):
            op, results = self._branch(node, op, slots)
        elif isinstance(op, ops.While | ops.Scan):
            operands, results = self._overwritable(node, operands)
            slots = [self._slots[x] for x in operands]
            op, results, placed = self._loop(node, op, slots, results)
        elif isinstance(op, ops.Launch) and op.in_place:
            operands, results = self._overwritable(node, operands)
            slots, placed = [self._slots[x] for x in operands], results
        elif isinstance(op, ops.Launch):
            placed = results = [self._launched(node, op, i, slots) for i in range(len(op.types))]
        else:
            placed = results = [self._vacant(value) for value in node.results]
        made = self._emit(op, operands, [value.type for value in node.results], results, placed)
        self._new.update(zip(node.results, made, strict=True))

    def _emit(
        self,
        op: Op,
        operands: Sequence[Value],
        types: Sequence[TensorType],
        results: Sequence[_Slot],
        placed: Sequence[_Slot],
    ) -> Sequence[Value]:
        node = Node(op, operands, types)
        self._slots.update(zip(node.results, results, strict=True))
        self._memory.use([*(self._slots[x] for x in operands), *results, *placed])
        if placed:
            self._memory.placing.append((node, placed))
        return node.results

    def _copy(self, value: Value, slot: _Slot) -> Value:
        return self._emit(ops.Copy(), [value], [value.type], [slot], [slot])[0]

    def _temporary(self, type_: TensorType) -> _Slot:
        _require_static(type_)
        slot = _Slot("arena", size=type_.nbytes)
        self._writable.add(slot)
        return slot

    def _occupy(self, slot: _Slot, value: Value) -> _Slot:
        self._busy_until[slot] = max(self._last_read.get(value, -1), self._step)
        return slot

    def _is_free(self, slot: _Slot) -> bool:
        return self._busy_until.get(slot, -1) < self._step

    def _is_expiring(self, slot: _Slot) -> bool:
        """Whether the slot is this body's to write, and no later op reads what it holds."""
        return slot in self._writable and self._busy_until.get(slot, -1) <= self._step

    def _vacant(self, value: Value) -> _Slot:
        """A slot for the value that holds none of its op's operands."""
        hint = self._hints.get(value)
        slot = hint if hint and self._is_free(hint) else self._temporary(value.type)
        return self._occupy(slot, value)

    def _launched(self, node: Node, op: ops.Launch, position: int, slots: list[_Slot]) -> _Slot:
        value = node.results[position]
        if op.setup and value in self._read_in_every_run:
            return self._memory.lasting("prepared", aligned(value.type.nbytes))
        hint = self._hints.get(value)
        if hint and self._is_expiring(hint):
            clashes = (x for x, slot in enumerate(slots) if slot is hint)
            if all(self._memory.may_overwrite(op.callee, x, position) for x in clashes):
                return self._occupy(hint, value)
        return self._vacant(value)

    def _overwritable(self, node: Node, operands: list[Value]) -> tuple[list[Value], list[_Slot]]:
        """Copies the tied operands that the op may not overwrite. Also returns the slots of all."""
        uses = Counter(self._slots[x] for x in operands)
        operands, results = operands.copy(), []
        for result, operand in self._memory.survey.ties(node).items():
            value, slot = node.results[result], self._slots[operands[operand]]
            hint = self._hints.get(value)
            if self._is_expiring(slot) and uses[slot] == 1 and not (hint and self._is_free(hint)):
                self._occupy(slot, value)
            else:
                uses[slot] -= 1  # so the last of several carried values may keep the slot
                slot = self._vacant(value)
                operands[operand] = self._copy(operands[operand], slot)
            results.append(slot)
        return operands, results

    def _branch(self, node: Node, op: ops.If, slots: list[_Slot]) -> tuple[Op, list[_Slot]]:
        lent = {slot for slot in slots if self._is_expiring(slot)}
        ties = self._memory.survey.ties(node)
        wishes = [(i, self._hints.get(value)) for i, value in enumerate(node.results)]
        wishes += [(result, slots[operand]) for result, operand in ties.items()]
        granted: dict[int, _Slot] = {}
        taken = set()
        for result, slot in wishes:
            if slot and result not in granted and slot not in taken and self._is_expiring(slot):
                granted[result] = slot
                taken.add(slot)
        goals = [
            self._occupy(granted.get(i) or self._temporary(value.type), value)
            for i, value in enumerate(node.results)
        ]
        self._memory.use([*slots, *goals])
        bodies = [_Body(self._memory, body, slots[1:], goals, lent).planned() for body in op.bodies]
        return op.with_bodies(*bodies), goals

    def _loop(
        self, node: Node, op: ops.While | ops.Scan, slots: list[_Slot], carried: list[_Slot]
    ) -> tuple[Op, list[_Slot], list[_Slot]]:
        """The op, the slots of its results, and those that it names itself."""
        arguments, elements, sequences = slots, [], []
        if isinstance(op, ops.Scan):
            end = op.carried + op.sliced
            elements = [self._temporary(x.type) for x in op.body.arguments[op.carried : end]]
            arguments = [*carried, *elements, *slots[1 + end :]]
            for element in op.body.results[op.carried :]:
                _require_static(element.type)
            sequences = [
                self._memory.lasting("sequence", 1)
                if op.length == ops.DYNAMIC
                else self._vacant(value)
                for value in node.results[op.carried :]
            ]
        self._memory.use([*slots, *elements, *sequences])
        body = _Body(self._memory, op.body, arguments, carried, elements).planned()
        return op.with_bodies(body), carried + sequences, elements + sequences

    def _moved_to_goals(self) -> list[Value]:
        """The results, after copies that overwrite nothing which a later one reads."""
        results = [self._new[value] for value in self._function.results]
        moves = {
            goal: i for i, goal in enumerate(self._goals) if self._slots[results[i]] is not goal
        }
        readers = Counter(self._slots[results[i]] for i in moves.values())
        ready = [goal for goal in moves if not readers[goal]]
        while moves:
            if ready:
                target = ready.pop()
                position = moves.pop(target)
            else:  # only cycles are left: one value steps aside
                position = next(reversed(moves.values()))
                target = self._temporary(results[position].type)
            value = results[position]
            with value.node.location if value.node else ir.Location.current:
                results[position] = self._copy(value, target)
            source = self._slots[value]
            readers[source] -= 1
            if not readers[source] and source in moves:
                ready.append(source)
        return results


def _is_setup(op: Op) -> bool:
    return isinstance(op, ops.Launch) and op.setup
