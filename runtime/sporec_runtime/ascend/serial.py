"""A task list as GraphEngine's `domi.ModelTaskDef`.

GraphEngine keeps a task's tensors in an op of its own format, which `op_index` finds. Here each op
is JSON, and so is the table of tensors among the model's attributes.
"""

import functools
import json
import struct
from collections.abc import Sequence
from dataclasses import astuple
from typing import Any

from sporec_runtime._arrays import possible_bytes
from sporec_runtime._json import field, parsed, typed
from sporec_runtime._messages import message_classes
from sporec_runtime.ascend.model import Kind, Model, Task, TaskListError, Tensor, Unit

_VERSION = "sporec 1"
_AI_CPU_LIBRARY = "libsporec_aicpu.so"
_SCHEMA = {
    "ModelTaskDef": """1 version string, 9 attr *Entry, 10 task *TaskDef, 11 memory_size uint64,
        12 stream_num, 13 event_num, 14 weight_size uint64, 15 op *bytes, 16 base_addr uint64,
        17 weight_addr uint64, 18 batch_num""",
    "Entry": "1 key string, 2 value string",  # of a map
    "TaskDef": """1 id, 2 type, 10 stream_id, 11 event_id, 20 kernel KernelDef,
        25 kernel_hccl KernelHcclDef, 30 label_id, 31 memcpy_async MemcpyAsyncDef,
        32 stream_switch StreamSwitchDef, 33 stream_active StreamActiveDef,
        37 label_set LabelDef, 38 label_goto_ex LabelDef,
        39 label_switch_by_index LabelSwitchByIndexDef""",
    "KernelDef": """1 context KernelContext, 10 stub_func string, 11 block_dim, 12 args_size,
        13 args bytes, 16 so_name string, 17 kernel_name string""",
    "KernelContext": "1 kernel_type, 4 op_index, 6 args_offset bytes, 7 args_count",
    "KernelHcclDef": "8 op_index, 9 hccl_type string",
    "MemcpyAsyncDef": """1 dst uint64, 2 dst_max uint64, 3 src uint64, 4 count uint64, 5 kind,
        6 op_index""",
    "StreamSwitchDef": """1 op_index, 2 true_stream_id, 3 value int64, 4 value_ptr uint64,
        5 data_type""",
    "StreamActiveDef": "1 op_index, 2 active_stream_id",
    "LabelDef": "1 op_index, 2 label_id, 3 model_id",
    "LabelSwitchByIndexDef": "1 op_index, 2 label_max",
}
_LESS = 4  # the condition of a StreamSwitch
# The fields of a task that no TaskDef has.
_IN_OP = ["name", "inputs", "outputs", "source", "accumulates", "function", "payload", "specs"]
_IN_OP += ["cube_cycles", "vector_cycles", "skipped_bytes"]


@functools.cache
def message_class() -> Any:
    return message_classes("domi", _SCHEMA)["ModelTaskDef"]


def encode(model: Model) -> bytes:
    return bytes(_message(model).SerializeToString())


def _message(model: Model) -> Any:
    tables = {
        "tensors": list(map(astuple, model.tensors)),
        "streams": model.streams,
        "head_streams": model.heads,
    }
    return message_class()(
        version=_VERSION,
        attr=[{"key": key, "value": json.dumps(value)} for key, value in tables.items()],
        task=[
            {"id": at, "type": x.kind, "stream_id": x.stream, **_fields(x, at, model.tensors)}
            for at, x in enumerate(model.tasks)
        ],
        op=[json.dumps(_op(task)).encode() for task in model.tasks],
        memory_size=model.memory_size,
        weight_size=model.weight_size,
        base_addr=model.weight_size,
        stream_num=len(model.streams),
        event_num=model.events,
        batch_num=1,
    )


def _op(task: Task) -> dict[str, Any]:
    op = {name: value for name in _IN_OP if (value := getattr(task, name))}
    if task.kind == Kind.LabelSwitch:
        op["labels"] = task.targets
    if task.kind == Kind.StreamSwitch:
        op["cond"] = _LESS
    return op


def _fields(task: Task, index: int, tensors: Sequence[Tensor]) -> dict[str, Any]:
    operands, own = [tensors[at] for at in task.inputs + task.outputs], {"op_index": index}
    match task.kind:
        case Kind.Kernel:
            args = struct.pack(f"<{len(operands)}Q", *(x.address for x in operands))
            context = {"kernel_type": task.unit, "args_count": 1, "args_offset": bytes(2), **own}
            kernel = {"context": context, "args": args, "args_size": len(args)}
            name = "stub_func" if task.unit == Unit.AICore else "kernel_name"
            library = _AI_CPU_LIBRARY if task.unit == Unit.AICPU else ""
            named = {name: task.kernel or task.name, "so_name": library, "block_dim": task.blocks}
            return {"kernel": kernel | named}
        case Kind.Send | Kind.Recv:
            return {"event_id": task.targets[0]}
        case Kind.HCCL:
            return {"kernel_hccl": {"hccl_type": task.name, **own}}
        case Kind.MemcpyAsync:
            source, target = operands
            kind = 2 * (not source.is_on_host) + (not target.is_on_host)  # rtMemcpyKind
            ends = {"src": source.address, "dst": target.address, "dst_max": target.size}
            return {"memcpy_async": {"count": source.size, "kind": kind, **ends, **own}}
        case Kind.StreamSwitch:
            limit = {"value_ptr": operands[1].address}
            return {"stream_switch": {"true_stream_id": task.targets[0], **limit, **own}}
        case Kind.StreamActive:
            return {"stream_active": {"active_stream_id": task.targets[0], **own}}
        case Kind.LabelSwitch:
            return {"label_switch_by_index": {"label_max": len(task.targets), **own}}
    name = "label_set" if task.kind == Kind.LabelSet else "label_goto_ex"
    return {name: {"label_id": task.targets[0], **own}}


def decode(data: bytes) -> Model:
    """Raises TaskListError unless each address and size in a task is that of its op's tensor."""
    from google.protobuf.message import DecodeError

    try:
        message = message_class().FromString(data)
        if message.version != _VERSION:
            raise ValueError(f"it has the version {message.version!r}, not {_VERSION!r}")
        tables = {entry.key: parsed(entry.value) for entry in message.attr}
        tensors = tuple(map(_tensor, field(tables, "tensors", list, "it")))
        if len(message.task) != len(message.op):
            raise ValueError(f"it has {len(message.op)} ops for {len(message.task)} tasks")
        model = Model(
            tensors,
            tuple(
                _task(x, op, len(tensors)) for x, op in zip(message.task, message.op, strict=True)
            ),
            field(tables, "streams", tuple[str, ...], "it"),
            field(tables, "head_streams", tuple[int, ...], "it"),
            message.event_num,
            message.weight_size,
            message.memory_size,
        )
        again = _message(model)
    except (DecodeError, ValueError) as error:
        raise TaskListError(f"the task list is malformed: {error}") from None
    for task, given, expected in zip(model.tasks, message.task, again.task, strict=True):
        if given != expected:
            raise TaskListError(f"{task} disagrees with its op about an address, size or name")
    if message != again:
        raise TaskListError("the task list disagrees with its own attributes or ops")
    return model


def _tensor(values: Any) -> Tensor:
    named = dict(zip(Tensor.__annotations__, typed(list, values, "a tensor"), strict=False))
    tensor: Tensor = typed(Tensor, named, "a tensor")
    if tensor.address + possible_bytes(tensor.spec) >= 1 << 62:
        raise ValueError(f"no tensor can lie at {tensor.address:#x}")
    return tensor


def _task(definition: Any, op: bytes, tensor_count: int) -> Task:
    fields, kind = typed(dict, parsed(op), "an op"), Kind(definition.type)
    own = {name: fields[name] for name in _IN_OP if name in fields}
    own["targets"] = {
        Kind.Send: [definition.event_id],
        Kind.Recv: [definition.event_id],
        Kind.StreamSwitch: [definition.stream_switch.true_stream_id],
        Kind.StreamActive: [definition.stream_active.active_stream_id],
        Kind.LabelSet: [definition.label_set.label_id],
        Kind.LabelGoto: [definition.label_goto_ex.label_id],
    }.get(kind, fields.get("labels", []))
    if kind == Kind.Kernel:
        kernel = definition.kernel
        code = kernel.stub_func or kernel.kernel_name
        own |= {"unit": kernel.context.kernel_type, "blocks": kernel.block_dim}
        own["kernel"] = "" if code == own.get("name") else code
    task: Task = typed(Task, own | {"kind": kind, "stream": definition.stream_id}, "an op")
    numbers = task.inputs + task.outputs
    if max(numbers, default=-1) >= tensor_count:
        raise ValueError(f"{task} names an unknown tensor")
    if kind in (Kind.MemcpyAsync, Kind.StreamSwitch) and len(numbers) != 2:
        raise ValueError(f"{task} has the wrong number of tensors")
    return task
