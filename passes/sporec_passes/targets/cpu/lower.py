"""Lowers a fused function to one that does a range of work items on flat buffers."""

from sporec_dialects import Function, ops
from sporec_dialects.dialect import to_attribute
from sporec_dialects.lanes import scalar_type
from sporec_dialects.mlir import func, ir, scf
from sporec_passes.kernel import Kernel
from sporec_passes.target import Target
from sporec_passes.targets.cpu.emitter import Emitter, stored_dtype
from sporec_passes.targets.cpu.lines import RunningSchedule, SortSchedule
from sporec_passes.targets.cpu.matmul import MatMulSchedule
from sporec_passes.targets.cpu.pointwise import PointwiseSchedule
from sporec_passes.targets.cpu.scatter import ScatterSchedule

SUFFIX, ITEMS, SCRATCH_BYTES = "_cpu", "ms.items", "ms.scratch_bytes"


_Schedule = MatMulSchedule | ScatterSchedule | RunningSchedule | SortSchedule | PointwiseSchedule


def _schedule(kernel: Kernel, target: Target) -> _Schedule:
    for value in kernel.computed:
        match value.op:
            case ops.MatMul():
                return MatMulSchedule(kernel, target)
            case ops.Scatter():
                return ScatterSchedule(kernel, target)
            case ops.Running():
                return RunningSchedule(kernel, target, value.op)
            case ops.ArgSort():
                return SortSchedule(kernel, target, value.op)
    return PointwiseSchedule(kernel, target)


def lower_kernel(function: Function, target: Target) -> None:
    """Builds `(buffers..., scratch, begin, end)` at the current insertion point."""
    kernel = Kernel(function)
    schedule = _schedule(kernel, target) if function.results[0].type.size else None
    sizes = [(type_.size, type_.dtype) for type_ in kernel.buffers]
    sizes.append((schedule.scratch_elements, schedule.scratch_dtype) if schedule else sizes[-1])
    types = [ir.MemRefType.get([size], scalar_type(stored_dtype(dtype))) for size, dtype in sizes]
    signature = ir.FunctionType.get([*types, ir.IndexType.get(), ir.IndexType.get()], [])
    lowered = func.FuncOp(function.name + SUFFIX, signature, visibility="private")
    lowered.attributes[ITEMS] = to_attribute(schedule.items if schedule else 0, int)
    lowered.attributes[SCRATCH_BYTES] = to_attribute(sizes[-1][0] * sizes[-1][1].itemsize, int)
    with ir.InsertionPoint(lowered.add_entry_block()):
        *buffers, begin, end = lowered.arguments
        if schedule:
            emitter = Emitter(buffers)
            items = scf.ForOp(begin, end, emitter.index(1))
            with emitter.inside(items.body):
                schedule.emit(emitter, emitter.bind(items.induction_variable, schedule.items))
                scf.YieldOp([])
        func.ReturnOp([])
