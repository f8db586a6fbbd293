"""Lowers a fused function to one that does a range of work items on flat buffers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from sporec_dialects import Function, TensorType, ops
from sporec_dialects.attributes import to_attribute
from sporec_dialects.index import Index
from sporec_dialects.mlir import func, ir, memref, scf
from sporec_passes.kernel import Kernel
from sporec_passes.stages import inner_values, is_staged, stages_of, tile_places
from sporec_passes.target import Target
from sporec_passes.targets.borders import slabs_of
from sporec_passes.targets.cpu.lines import RunningSchedule, SortSchedule
from sporec_passes.targets.cpu.matmul import MatMulSchedule
from sporec_passes.targets.cpu.pointwise import PointwiseSchedule
from sporec_passes.targets.cpu.rows import RowsSchedule
from sporec_passes.targets.cpu.scatter import ScatterSchedule
from sporec_passes.targets.cpu.stores import emit_block
from sporec_passes.targets.emitter import Emitter, buffer_type
from sporec_passes.targets.loops import Axis

SUFFIX, ITEMS, SCRATCH_BYTES = "_cpu", "ms.items", "ms.scratch_bytes"

_Schedule = (
    MatMulSchedule
    | ScatterSchedule
    | RowsSchedule
    | RunningSchedule
    | SortSchedule
    | PointwiseSchedule
)


def _schedule(kernel: Kernel, target: Target) -> _Schedule:
    for value in kernel.computed:
        match value.op:
            case ops.MatMul():
                return MatMulSchedule(kernel, target)
            case ops.Scatter():
                return ScatterSchedule(kernel, target)
            case ops.PutRows():
                return RowsSchedule(kernel, target)
            case ops.Running():
                return RunningSchedule(kernel, target, value.op)
            case ops.ArgSort():
                return SortSchedule(kernel, target, value.op)
    return PointwiseSchedule(kernel, target)


def _scratch(schedule: _Schedule) -> TensorType:
    return TensorType((schedule.scratch_elements,), schedule.scratch_dtype)


def lower_kernel(function: Function, target: Target) -> None:
    """Builds `(buffers..., scratch, begin, end)` at the current insertion point."""
    buffers = [*function.argument_types, *function.result_types]
    if not function.results[0].type.size:
        write_items(function.name, [*buffers, buffers[-1]], 0, lambda *_: None)
    elif is_staged(function):
        _lower_stages(function, buffers, target)
    else:
        kernel = Kernel(function)
        schedule = _schedule(kernel, target)

        def emit(emitter: Emitter, item: Index) -> None:
            _fill_borders(emitter, kernel, item, schedule.items, target)
            schedule.emit(emitter, item)

        write_items(function.name, [*buffers, _scratch(schedule)], schedule.items, emit)


def _fill_borders(
    emitter: Emitter, kernel: Kernel, item: Index, items: int, target: Target
) -> None:
    """Each item takes its share of each slab's first long axis."""
    for variables, store, is_own in slabs_of(kernel):
        axes = list(map(Axis.whole, variables))
        if items > 1 and not is_own:
            at = next((at for at, x in enumerate(variables) if x.extent > 1), 0)
            size = variables[at].extent
            begin, end = ((item + i) * size // items for i in (0, 1))
            count = emitter.bind(emitter.index(end - begin), -(-size // items) + 1)
            axes[at] = Axis(variables[at], emitter.bind(emitter.index(begin), size), count, 1)
        emit_block(emitter, [store], axes, {}, target.lanes(store.element.dtype))


def _lower_stages(function: Function, buffers: list[TensorType], target: Target) -> None:
    """An item is a tile. What passes between its stages stays in the thread's scratch."""
    grid, stages = stages_of(function)
    items, outer = math.prod(x.extent for x in grid), [*function.arguments, *function.results]
    schedules = [_schedule(stage.kernel, replace(target, threads=1)) for stage in stages]
    places, shared = tile_places(inner_values(function, stages), items)

    def emit(emitter: Emitter, item: Index) -> None:
        def view(start: int, type_: TensorType) -> ir.Value:
            return memref.view(buffer_type(type_), emitter.buffers[-1], emitter.index(start), [])

        emitter.bind_digits(grid, item)
        memory = dict(zip(outer, emitter.buffers, strict=False))
        memory |= {value: view(*place) for value, place in places.items()}
        for (kernel, values), schedule in zip(stages, schedules, strict=True):
            inner = emitter.on([*map(memory.__getitem__, values), view(shared, _scratch(schedule))])
            _fill_borders(inner, kernel, item, items, target)
            inner.loop(Index(schedule.items), partial(schedule.emit, inner))

    size = shared + max(_scratch(schedule).nbytes for schedule in schedules)
    write_items(function.name, [*buffers, TensorType((size,), np.dtype("uint8"))], items, emit)


def write_items(
    name: str, buffers: Sequence[TensorType], count: int, emit: Callable[[Emitter, Index], None]
) -> None:
    """A function that does a range of `count` items. The last buffer is its scratch."""
    types = list(map(buffer_type, buffers))
    signature = ir.FunctionType.get([*types, ir.IndexType.get(), ir.IndexType.get()], [])
    lowered = func.FuncOp(name + SUFFIX, signature, visibility="private")
    lowered.attributes[ITEMS] = to_attribute(count, int)
    lowered.attributes[SCRATCH_BYTES] = to_attribute(buffers[-1].nbytes, int)
    with ir.InsertionPoint(lowered.add_entry_block()):
        *memory, begin, end = lowered.arguments
        if count:
            emitter = Emitter(memory)
            items = scf.ForOp(begin, end, emitter.index(1))
            with emitter.inside(items.body):
                emit(emitter, emitter.bind(items.induction_variable, count))
                scf.YieldOp([])
        func.ReturnOp([])
