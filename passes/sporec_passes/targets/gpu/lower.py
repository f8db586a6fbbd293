"""Lowers a fused function to a `gpu.func`, in a module of its own. A block does one work item."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

from sporec_dialects import Function, IRError, TensorType, ops
from sporec_dialects.attributes import to_attribute
from sporec_dialects.index import Index
from sporec_dialects.mlir import gpu, ir, llvm
from sporec_dialects.tensors import I32, I64, DType, Ints
from sporec_passes.kernel import Kernel
from sporec_passes.stages import inner_values, is_staged, stages_of, tile_places
from sporec_passes.target import GpuTarget
from sporec_passes.targets.borders import slabs_of
from sporec_passes.targets.emitter import buffer_type
from sporec_passes.targets.gpu.attention import AttentionSchedule
from sporec_passes.targets.gpu.block import THREADS, WARP, Block, Room, TooNarrow
from sporec_passes.targets.gpu.cards import CARDS
from sporec_passes.targets.gpu.lines import MergeSchedule, RunningSchedule, SortSchedule
from sporec_passes.targets.gpu.matmul import MatMulSchedule
from sporec_passes.targets.gpu.pointwise import PointwiseSchedule, TransposingSchedule
from sporec_passes.targets.gpu.reduction import ReductionSchedule
from sporec_passes.targets.gpu.scatter import RowsSchedule, ScatterSchedule
from sporec_passes.targets.gpu.warpgroups import WarpgroupSchedule
from sporec_runtime.plan import TensorMap

_MOST_BUFFERS = 4000  # their pointers and two tensor maps fit the parameters of a kernel
ITEMS, SCRATCH_BYTES, BUFFER_BYTES = "ms.items", "ms.scratch_bytes", "ms.buffer_bytes"
TENSOR_MAPS = "ms.tensor_maps"
TensorMaps = tuple[TensorMap, ...]


class Schedule(Protocol):
    items: int
    threads: int
    scratch_bytes: int

    def emit(self, block: Block, item: Index) -> None: ...


def _schedule(kernel: Kernel, room: Room) -> Schedule:
    for value in kernel.computed:
        match op := value.op:
            case ops.SoftmaxMatMul():
                return AttentionSchedule(kernel, room)
            case ops.MatMul():
                return WarpgroupSchedule.of(kernel, room) or MatMulSchedule(kernel, room)
            case ops.Scatter():
                return ScatterSchedule(kernel, room, op)
            case ops.PutRows():
                return RowsSchedule(kernel, room)
            case ops.Running():
                return RunningSchedule(kernel, room, op)
            case ops.MergeOrder():
                return MergeSchedule(kernel, room, op)
            case ops.ArgSort():
                return SortSchedule(kernel, room, op)
    if kernel.computed:
        return ReductionSchedule(kernel, room)
    return TransposingSchedule.of(kernel, room) or PointwiseSchedule(
        kernel.axes, kernel.stores, room
    )


def lower_kernel(function: Function, target: GpuTarget) -> None:
    room = Room(target, CARDS[target.architecture].shared_bytes)
    if not function.results[0].type.size:
        _write(function, 0, WARP, 0, lambda *_: None)
    elif is_staged(function):
        _lower_stages(function, room)
    else:
        schedule = _schedule(kernel := Kernel(function), room)

        def emit(block: Block, item: Index) -> None:
            _fill_borders(block, kernel, room, item, schedule.items)
            schedule.emit(block, item)

        maps = schedule.tensor_maps if isinstance(schedule, WarpgroupSchedule) else ()
        _write(function, schedule.items, schedule.threads, schedule.scratch_bytes, emit, maps)


def _fill_borders(block: Block, kernel: Kernel, room: Room, item: Index, items: int) -> None:
    def share(fill: Schedule, first: Index, pace: int) -> None:
        def step(turn: Index) -> None:
            fill.emit(block, block.bind(block.index(turn * pace + first), fill.items))

        block.loop((Index(fill.items + pace - 1) - first) // pace, step)

    for variables, store, is_own in slabs_of(kernel):
        fill = PointwiseSchedule(variables, [store], room._replace(threads=block.threads))
        share(fill, *((Index(), 1) if is_own else (item, items)))


def _lower_stages(function: Function, room: Room) -> None:
    """An item is a tile. What passes between its stages stays in shared memory."""
    grid, stages = stages_of(function)
    items, outer = math.prod(x.extent for x in grid), [*function.arguments, *function.results]
    places, taken = tile_places(inner_values(function, stages), items)
    room = Room(room.target, room.shared_bytes - taken, THREADS)
    schedules = [_schedule(stage.kernel, room) for stage in stages]

    def run(inner: Block, schedule: Schedule, item: Index) -> None:
        schedule.emit(inner, item)
        if schedule.scratch_bytes and schedule.items > 1:
            inner.barrier()

    def emit(block: Block, item: Index) -> None:
        block.bind_digits(grid, item)
        memory = dict(zip(outer, block.buffers, strict=True))
        memory |= {value: block.view(*place) for value, place in places.items()}
        block.scratch_start = taken
        for (kernel, values), schedule in zip(stages, schedules, strict=True):
            if schedule is not schedules[0]:
                block.barrier()
            inner = block.on([*map(memory.__getitem__, values)])
            _fill_borders(inner, kernel, room, item, items)
            inner.loop(Index(schedule.items), partial(run, inner, schedule))

    scratch = max(schedule.scratch_bytes for schedule in schedules)
    assert scratch <= room.shared_bytes
    _write(function, items, THREADS, taken + scratch, emit)


def _write(
    function: Function,
    items: int,
    threads: int,
    scratch: int,
    emit: Callable[[Block, Index], None],
    maps: TensorMaps = (),
    dtype: DType = I32,
) -> None:
    buffers: Sequence[TensorType] = [*function.argument_types, *function.result_types]
    types = [*map(buffer_type, buffers)]
    if len(buffers) > _MOST_BUFFERS:
        message = f"one expression reads {len(buffers)} tensors, but a GPU takes {_MOST_BUFFERS}"
        raise IRError(ir.Location.current, message)
    module = gpu.GPUModuleOp(f"{function.name}_gpu")
    with ir.InsertionPoint(module.bodyRegion.blocks.append()):
        signature = ir.FunctionType.get(types + [llvm.PointerType.get()] * len(maps), [])
        lowered = gpu.GPUFuncOp(
            signature, function.name, kernel=True, known_block_size=[threads, 1, 1]
        )
    if any(isinstance(node.op, ops.MatMul) for node in function.nodes()):
        # Or else ptxas may spill to fit a second block, and ignores `setmaxnreg`.
        lowered.attributes["nvvm.minctasm"] = ir.Attribute.parse("1 : i32")
    module.attributes[ITEMS] = to_attribute(items, int)
    module.attributes[SCRATCH_BYTES] = to_attribute(scratch, int)
    module.attributes[BUFFER_BYTES] = to_attribute([x.nbytes for x in buffers], Ints)
    if maps:
        module.attributes[TENSOR_MAPS] = to_attribute(maps, TensorMaps)
    try:
        with ir.InsertionPoint(entry := lowered.add_entry_block()):
            if items:
                block = Block(entry.arguments, threads, dtype)
                emit(block, block.bind_id(gpu.block_id(gpu.Dimension.x), items))
            gpu.ReturnOp([])
    except TooNarrow:
        module.erase()
        _write(function, items, threads, scratch, emit, maps, I64)
