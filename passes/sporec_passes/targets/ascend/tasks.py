"""Reads a list of tasks off a function of launches, whose buffers each have a number."""

from collections.abc import Sequence

from sporec_dialects import Function, Literal, Node, Value, ops
from sporec_dialects.ascend import tasks as t
from sporec_dialects.ascend.cube import Cube
from sporec_dialects.ascend.formats import ND, TransData
from sporec_dialects.ascend.tasks import INDEX, Buffer, Task, TaskList
from sporec_dialects.tensors import I32
from sporec_passes.targets.ascend.catalogue import Catalogue
from sporec_passes.targets.ascend.float_status import QUERY


def task_list(function: Function, catalogue: Catalogue) -> TaskList:
    """What depends on weights alone comes first, in a branch that the host chooses."""
    updated = set(function.updates.values())
    arguments = [
        Buffer(
            "weight" if at in function.parameters else "input", x.type, at, is_updated=at in updated
        )
        for at, x in enumerate(function.arguments)
    ]
    given = [y for at, y in enumerate(function.results) if at not in function.updates]
    results = [Buffer("result", y.type, at) for at, y in enumerate(given)]
    reader = _Reader(catalogue, [*arguments, *results])
    tasks, _ = reader.body(function, arguments)
    if reader.setup:
        tasks.insert(0, Task(t.If(), [Buffer("stale", INDEX)], [], [reader.setup, []]))
    return TaskList(function.name, [*arguments, *results], tasks)


class _Reader:
    def __init__(self, catalogue: Catalogue, signature: Sequence[Buffer]) -> None:
        self._catalogue, self.setup = catalogue, list[Task]()
        self._constants: dict[Literal, Buffer] = {}
        self._known = {
            ("result" if x.space == "result" else "argument", x.position, x.type.nbytes): x
            for x in signature
        }

    def body(self, function: Function, given: Sequence[Buffer]) -> tuple[list[Task], list[Buffer]]:
        where, tasks = dict(zip(function.arguments, given, strict=True)), list[Task]()
        for node in function.nodes():
            with node.location:
                made = self._node(node, [where[x] for x in node.operands], tasks)
            where.update(zip(node.results, made, strict=True))
        return tasks, [where[y] for y in function.results]

    def _buffers(self, places: ops.Places, values: Sequence[Value]) -> list[Buffer]:
        return [
            self._known.setdefault((space, at, y.type.nbytes), Buffer(space, y.type))
            for (space, at), y in zip(places, values, strict=True)
        ]

    def _index(self, condition: Buffer, index: Buffer) -> Task:
        return self._catalogue.task("Cast", lambda x: x.reshape().cast(I32), condition, index)

    def _node(self, node: Node, operands: list[Buffer], tasks: list[Task]) -> list[Buffer]:
        match op := node.op:
            case ops.Launch():
                results = self._buffers(op.buffers, node.results)
                _name_formats(self._catalogue.kernels[op.callee], operands, results)
                task = Task(self._catalogue.op_for(op.callee, node.location), operands, results)
                (self.setup if op.setup else tasks).append(task)
            case ops.Constant():
                new = Buffer("constant", op.value.type, value=op.value)
                results = [self._constants.setdefault(op.value, new)]
            case ops.Copy():
                results = self._buffers(op.buffers, node.results)
                tasks.append(Task(t.Memcpy(), operands, results))
            case ops.HostCall():
                results = self._buffers(op.buffers, node.results)
                specs = tuple((x.dtype.name, x.shape) for x in node.operands + node.results)
                call = t.HostCall(op.function, op.payload, specs)
                tasks.append(
                    Task(t.Overflowed() if op.function == QUERY else call, operands, results)
                )
            case ops.If():
                then, results = self.body(op.then, operands[1:])
                bodies, index = (
                    [then, self.body(op.otherwise, operands[1:])[0]],
                    Buffer("arena", INDEX),
                )
                tasks += [self._index(operands[0], index), Task(t.If(), [index], [], bodies)]
            case ops.While():
                (body, results), index = self.body(op.body, operands), Buffer("arena", INDEX)
                body.append(self._index(operands[0], index))
                tasks += [self._index(operands[0], index), Task(t.While(), [index], [], [body])]
            case _:
                assert isinstance(op, ops.Reshape)
                results = operands
        return results


def _name_formats(kernel: Function, operands: list[Buffer], results: list[Buffer]) -> None:
    """For the listing. Only some ops say their formats, and the others keep their operands'."""
    formats = {x: given.format for x, given in zip(kernel.arguments, operands, strict=True)}
    for node in kernel.nodes():
        op, y = node.op, node.results[0]
        if isinstance(op, Cube | TransData):
            made = op.target if isinstance(op, TransData) else op.formats[-1]
        else:
            made = next((formats[x] for x in node.operands if formats[x] != ND), ND)
        formats.update(dict.fromkeys(node.results, made if y.type.rank >= 4 else ND))
    for y, buffer in zip(kernel.results, results, strict=True):
        buffer.format = formats[y] if buffer.space in ("arena", "prepared") else ND
