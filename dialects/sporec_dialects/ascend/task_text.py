"""A task list in MLIR: an `ascend.model` that holds its buffers and its tasks."""

import types
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from sporec_dialects.ascend import tasks as t
from sporec_dialects.ascend.formats import FRACTAL_NZ, FRACTAL_Z, NC1HWC0, ND
from sporec_dialects.ascend.tasks import TASKS, Buffer, Task, TaskList
from sporec_dialects.attributes import check_attributes, decode, encode
from sporec_dialects.dialect import define
from sporec_dialects.errors import OpError, require
from sporec_dialects.mlir import ext, func, ir
from sporec_dialects.tensors import Literal, TensorType

MODEL, BUFFER = "ascend.model", "ascend.buffer"
_FORMATS = ND, NC1HWC0, FRACTAL_Z, FRACTAL_NZ
_TYPE, _VALUE = "type", "value"


@dataclass(frozen=True)
class _Model:
    function: str
    streams: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Buffer:
    space: str
    position: int = 0
    format: str = ND
    on_host: bool = False
    is_updated: bool = False
    offset: int = -1


@dataclass(frozen=True)
class _Placing:
    """The attributes that every task has."""

    inputs: int = 0
    stream: int = -1


def write_tasks(model: TaskList) -> ir.Operation:
    """At the current insertion point."""
    attributes = encode(_Model(model.name, model.streams))
    operation = ir.Operation.create(MODEL, [], [], attributes, regions=1)
    handle, values = ir.Type.parse("!ascend.address"), dict[Buffer, ir.Value]()

    def write(tasks: Sequence[Task]) -> None:
        for task in tasks:
            own = encode(task.op) | encode(_Placing(len(task.inputs), task.stream))
            operands = [values[x] for x in task.buffers]
            built = ir.Operation.create(
                task.op.name, [], operands, own, regions=len(task.bodies), loc=task.location
            )
            for region, body in zip(built.regions, task.bodies, strict=True):
                with ir.InsertionPoint(region.blocks.append()):
                    write(body)

    with ir.InsertionPoint(operation.regions[0].blocks.append()):
        for x in model.all_buffers():
            own = encode(_Buffer(x.space, x.position, x.format, x.on_host, x.is_updated, x.offset))
            own[_TYPE] = ir.TypeAttr.get(x.type.to_mlir())
            own |= {_VALUE: x.value.to_mlir()} if x.value else {}
            values[x] = ir.Operation.create(BUFFER, [handle], [], own).result
        write(model.tasks)
    return operation


def read_tasks(operation: ir.Operation) -> TaskList:
    """Of a verified op."""
    buffers: dict[ir.Value, Buffer] = {}

    def read(region: ir.Region) -> list[Task]:
        tasks = []
        for each in (view.operation for view in region.blocks[0].operations):
            if each.name == BUFFER:
                buffers[each.result] = _buffer(each)
            else:
                tasks.append(task := _task(each, [buffers[x] for x in each.operands]))
                task.bodies = [*map(read, each.regions)]
        return tasks

    own, tasks = decode(_Model, operation.attributes), read(operation.regions[0])
    signature = [x for x in buffers.values() if x.space in ("input", "weight", "batch", "result")]
    return TaskList(own.function, signature, tasks, own.streams)


def _buffer(operation: ir.Operation) -> Buffer:
    attributes = operation.attributes
    require(isinstance(attributes.get(_TYPE), ir.TypeAttr), f"needs the attribute '{_TYPE}'")
    return Buffer(
        type=TensorType.from_mlir(attributes[_TYPE].value),
        value=Literal.from_mlir(attributes[_VALUE]) if _VALUE in attributes else None,
        **vars(decode(_Buffer, attributes)),
    )


def _task(operation: ir.Operation, buffers: list[Buffer]) -> Task:
    op, own = (decode(kind, operation.attributes) for kind in (TASKS[operation.name], _Placing))
    require(0 <= own.inputs <= len(buffers), f"has {len(buffers)} operands for {own.inputs} inputs")
    return Task(
        op, buffers[: own.inputs], buffers[own.inputs :], (), own.stream, operation.location
    )


def _require_in_model(operation: ir.Operation) -> None:
    parent = operation.parent
    require(parent and (parent.name == MODEL or parent.name in TASKS), f"must be in an '{MODEL}'")


def _verify_buffer(operation: ir.Operation) -> None:
    _require_in_model(operation)
    check_attributes(_Buffer, operation, _TYPE, _VALUE)
    x = _buffer(operation)
    require(x.space in t.SPACES, f"knows the spaces {', '.join(t.SPACES)}, got {x.space!r}")
    require(x.format in _FORMATS, f"knows the formats {', '.join(_FORMATS)}, got {x.format!r}")
    require(
        (x.space == "constant") == bool(x.value), "needs a value if it is a constant, only then"
    )
    require(not x.value or x.value.type == x.type, f"needs a value of {x.type}")


def _verify_task(operation: ir.Operation) -> None:
    _require_in_model(operation)
    kind, buffers = TASKS[operation.name], dict[ir.Value, Buffer]()
    check_attributes(kind, operation, *vars(_Placing()))
    for x in operation.operands:
        require(isinstance(x, ir.OpResult) and x.owner.name == BUFFER, f"needs '{BUFFER}' operands")
        buffers[x] = _buffer(x.owner)
    task = _task(operation, [buffers[x] for x in operation.operands])
    sides = {"input(s)": task.inputs, "output(s)": task.outputs}
    for count, (side, given) in zip(kind.counts, sides.items(), strict=True):
        require(count in (None, len(given)), f"needs {count} {side}, got {len(given)}")
    for x in task.outputs:
        require(not x.is_fixed, f"writes to a {x.space} that is not updated")
    _require_blocks(operation, kind.regions)
    task.op.check(task.inputs, task.outputs)
    if isinstance(task.op, t.Kernel):
        _check_callee(operation, task.op.callee, task)


def _check_callee(operation: ir.Operation, name: str, task: Task) -> None:
    while operation.name != "builtin.module":
        operation = operation.parent
    symbols = ir.SymbolTable(operation)
    require(
        name in symbols and isinstance(symbols[name], func.FuncOp), "names no kernel of the module"
    )
    signature = symbols[name].type
    taken = [
        [TensorType.from_mlir(x).nbytes for x in row]
        for row in (signature.inputs, signature.results)
    ]
    given = [[x.type.nbytes for x in row] for row in (task.inputs, task.outputs)]
    require(given == taken, "needs buffers of the sizes that its kernel takes and gives")


def _require_blocks(operation: ir.Operation, count: int) -> None:
    blocks = [len(region.blocks) for region in operation.regions]
    require(blocks == [1] * count, f"needs {count} region(s) of one block")
    for view in (x for region in operation.regions for x in region.blocks[0].operations):
        name = view.operation.name
        require(name == BUFFER or name in TASKS, f"holds only buffers and tasks, not '{name}'")


def _verify_model(operation: ir.Operation) -> None:
    """What concerns several tasks. The order of a finished list is for the runtime's verifier."""
    check_attributes(_Model, operation)
    _require_blocks(operation, 1)
    own = decode(_Model, operation.attributes)
    kinds = t.LabelSet, t.LabelGoto, t.LabelSwitch, t.Send, t.Recv
    found = [view.operation for view in operation.regions[0].blocks[0].operations]
    names = {kind.name: kind for kind in kinds}
    tasks = [
        Task(decode(names[x.name], x.attributes), location=x.location)
        for x in found
        if x.name in names
    ]
    counts = Counter(task.op for task in tasks)
    for task in tasks:
        for label in task.labels:
            require(counts[t.LabelSet(label)], f"jumps to the unset label {label}")
        if isinstance(op := task.op, t.LabelSet):
            require(counts[op] == 1, f"sets label {op.id} twice")
        if isinstance(op, t.Send | t.Recv):
            is_pair = counts[t.Send(op.id)] == counts[t.Recv(op.id)] == 1
            require(is_pair, f"needs one send and one recv of event {op.id}")
    for stream in {decode(_Placing, x.attributes).stream for x in found if x.name in TASKS}:
        require(-1 <= stream < len(own.streams), f"has no stream {stream}")


def _verifier(check: Callable[[ir.Operation], None]) -> Callable[[ir.OpView], bool]:
    def verify(view: ir.OpView) -> bool:
        try:
            check(view.operation)
        except OpError as error:
            view.location.emit_error(f"'{view.operation.name}' op {error}")
            return False
        return True

    return verify


def declare_tasks(dialect: Any) -> None:
    types.new_class("Address", (dialect.Type,), {"name": "address"})

    def declare(name: str, check: Any, regions: int, **fields: Any) -> None:
        fields |= dict.fromkeys((f"region{at}" for at in range(regions)), ir.Region)
        traits = [ir.NoTerminatorTrait] * bool(regions)
        define(dialect, name, traits, __annotations__=fields, verify_invariants=_verifier(check))

    declare(MODEL, _verify_model, 1)
    declare(BUFFER, _verify_buffer, 0, out=ext.Result[Any])
    for name, kind in TASKS.items():
        declare(name, _verify_task, kind.regions, buffers=Sequence[ext.Operand[Any]])
