"""A finished task list, in the runtime's terms."""

from collections.abc import Mapping
from dataclasses import replace

from sporec_dialects import Function
from sporec_dialects.ascend import tasks as t
from sporec_dialects.ascend.tasks import AI_CORE, Buffer, TaskList
from sporec_dialects.errors import line_of
from sporec_passes.known_kernels import compile_kernels
from sporec_passes.target import AscendTarget
from sporec_passes.targets.ascend.memory import is_weight, room_of
from sporec_runtime import plan
from sporec_runtime.ascend import model as m
from sporec_runtime.ascend import serial

_BUILT_IN: dict[type, str] = {
    t.AtomicClean: m.CLEAN,
    t.GetNext: m.GET_NEXT,
    t.AllocStatus: m.ALLOC_STATUS,
    t.ClearStatus: m.CLEAR_STATUS,
    t.GetStatus: m.GET_STATUS,
}


def _kernel_names(model: TaskList) -> dict[tuple[str, str], str]:
    """By each function's name and the unit that runs it."""
    used = (task.op for task in model.tasks if isinstance(task.op, t.Kernel))
    titles = {(op.callee, op.unit): op.title for op in used}
    return {key: f"{title}_{at}" for at, (key, title) in enumerate(titles.items())}


def _spec(x: Buffer) -> plan.TensorSpec:
    return plan.TensorSpec(x.type.shape, x.type.dtype.name)


def _tensor(x: Buffer) -> m.Tensor:
    address = x.offset + m.HOST_BASE * x.on_host
    return m.Tensor(m.Space(x.space), x.position, address, _spec(x), x.format, not x.is_fixed)


def finished(model: TaskList, blocks: Mapping[str, int]) -> m.Model:
    """`blocks` has the number of cores that each AI Core kernel takes."""
    buffers, names = model.all_buffers(), _kernel_names(model)
    numbers = {x: at for at, x in enumerate(buffers)}
    for position, constant in enumerate(x for x in buffers if x.value):
        constant.position = position

    def converted(task: t.Task) -> m.Task:
        op, source = task.op, line_of(task.location)
        inputs, outputs = (tuple(numbers[x] for x in row) for row in (task.inputs, task.outputs))
        name = _BUILT_IN.get(type(op), "")
        made = m.Task(m.Kind.Kernel, task.stream, name, inputs, outputs, source=source)
        match op:
            case t.Kernel():
                return replace(
                    made,
                    name=op.title,
                    unit=m.Unit[op.unit],
                    kernel=names[op.callee, op.unit],
                    blocks=blocks[op.callee] if op.unit == AI_CORE else 1,
                    accumulates=op.accumulates,
                    cube_cycles=op.cube_cycles,
                    vector_cycles=op.vector_cycles,
                    skipped_bytes=op.skipped_bytes,
                )
            case t.GetNext():
                return replace(made, unit=m.Unit.AICPU)
            case t.HostCall() | t.Hccl():
                specs = tuple(plan.TensorSpec(shape, dtype) for dtype, shape in op.specs)
                made = replace(made, payload=op.payload, specs=specs)
                if isinstance(op, t.Hccl):
                    return replace(made, kind=m.Kind.HCCL, name=op.title, function=plan.TRANSPORT)
                return replace(made, name="HostCall", unit=m.Unit.Host, function=op.function)
            case t.Memcpy():
                return replace(made, kind=m.Kind.MemcpyAsync)
            case t.Numbered() | t.LabelSwitch():
                targets = op.labels if isinstance(op, t.LabelSwitch) else (op.id,)
                return replace(made, kind=m.Kind[type(op).__name__], targets=targets, source="")
        return made

    ends = [(is_weight(x), x.offset + room_of(x)) for x in buffers if not x.on_host]
    weight_size = max((end for is_first, end in ends if is_first), default=0)
    switches = tuple(task.stream for task in model.tasks if isinstance(task.op, t.StreamSwitch))
    return m.Model(
        tuple(map(_tensor, buffers)),
        tuple(map(converted, model.tasks)),
        model.streams,
        switches or (0,)[: len(model.streams)],
        sum(isinstance(task.op, t.Send) for task in model.tasks),
        weight_size,
        max((end for _, end in ends), default=0) - weight_size,
    )


def plan_of(model: TaskList, kernels: Mapping[str, Function], target: AscendTarget) -> plan.Plan:
    """The other units' kernels are the CPU target's, and have code only for the simulator."""
    names = _kernel_names(model)
    on_core = [name for name, unit in names if unit == AI_CORE]
    others = [name for name, unit in names if unit != AI_CORE]
    chip = AscendTarget(target.architecture, target.host, target.features)  # all that code needs
    made = compile_kernels([kernels[name] for name in on_core], chip)
    cores = {n: x for n, x in zip(on_core, made, strict=True) if isinstance(x, plan.AscendKernel)}
    made = compile_kernels([kernels[name] for name in others if target.host], target.cpu)
    code = dict(zip(others, made, strict=False))

    def kernel(name: str, unit: str) -> plan.Kernel:
        if unit == AI_CORE:
            return replace(cores[name], name=names[name, unit])
        sizes = tuple(x.nbytes for x in kernels[name].argument_types + kernels[name].result_types)
        own = code.get(name, plan.Kernel(name, b"", 0, 0))
        return plan.AscendKernel(
            **vars(own), host=target.host, buffer_bytes=sizes, name=names[name, unit]
        )

    def those(*spaces: str) -> list[Buffer]:
        return sorted(
            (x for x in model.all_buffers() if x.space in spaces), key=lambda x: x.position
        )

    task_list = serial.encode(finished(model, {name: x.blocks for name, x in cores.items()}))
    arguments = those("input", "weight", "batch")
    return plan.Plan(
        architecture=target.architecture,
        features=target.features,
        kernels=tuple(kernel(*key) for key in names),
        arguments=tuple(map(_spec, arguments)),
        parameters=tuple(x.position for x in those("weight")),
        updated=tuple(x.position for x in arguments if x.is_updated),
        results=tuple(map(_spec, those("result"))),
        constants=tuple(x.value.array().tobytes() for x in those("constant") if x.value),
        arena_bytes=0,
        prepared_bytes=0,
        setup=(),
        tasks=(),
        task_list=task_list,
    )
