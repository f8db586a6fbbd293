"""From lowered kernels to PTX, by way of NVVM and LLVM."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from sporec_dialects.attributes import from_attribute, to_attribute
from sporec_dialects.mlir import gpu, ir, llvm, math, rewrite
from sporec_passes.target import GpuTarget
from sporec_passes.targets.codegen import assembly_code
from sporec_passes.targets.gpu import simulation
from sporec_passes.targets.gpu.cards import SHARED_ALIGNMENT, SHARED_SPACE
from sporec_passes.targets.gpu.libm import ROUTINES, expand_math
from sporec_passes.targets.gpu.lower import (
    BUFFER_BYTES,
    ITEMS,
    SCRATCH_BYTES,
    TENSOR_MAPS,
    TensorMaps,
)
from sporec_passes.targets.llvm import llvm_ir
from sporec_passes.targets.upstream import run_passes
from sporec_runtime import plan

_TO_NVVM = (
    "builtin.module(loop-invariant-code-motion,cse,convert-nvgpu-to-nvvm,convert-scf-to-cf,"
    "gpu.module(convert-gpu-to-nvvm{use-bare-ptr-memref-call-conv=1}),"
    "reconcile-unrealized-casts,canonicalize)"
)
_TO_LLVM = "builtin.module(strip-debuginfo,convert-nvvm-to-llvm)"
_BY_VALUE = "{llvm.byval = !llvm.array<128 x i8>, llvm.align = 64 : i64, nvvm.grid_constant}"
_PTX = "ptx81"  # of CUDA 12.1, the first to give a kernel more than 4 KiB of parameters
# Upstream's conversion would call NVIDIA's libdevice even for these, which are instructions.
_NATIVE = {
    math.AbsFOp: "fabs",
    math.CopySignOp: "copysign",
    math.FloorOp: "floor",
    math.FmaOp: "fma",
    math.RoundEvenOp: "roundeven",
    math.SqrtOp: "sqrt",
}
FUNCTIONS = {*ROUTINES, *(kind.OPERATION_NAME for kind in _NATIVE)}


def _as_intrinsic(op: ir.OpView, rewriter: Any) -> None:
    with rewriter.ip, op.location:
        call = llvm.call_intrinsic(op.result.type, f"llvm.{_NATIVE[type(op)]}", op.operands, [], [])
    rewriter.replace_op(op, [call])


def _lowered(module: ir.Module) -> Iterator[gpu.GPUModuleOp]:
    return (op for op in module.body.operations if isinstance(op, gpu.GPUModuleOp))


def _tensor_maps(kernel: gpu.GPUModuleOp) -> TensorMaps:
    found = kernel.attributes
    return from_attribute(found[TENSOR_MAPS], TensorMaps) if TENSOR_MAPS in found else ()


def _in_nvvm(kernel: gpu.GPUModuleOp) -> ir.Module:
    """A module of just `llvm` and `nvvm` ops, from which both PTX and the simulator's code come."""
    module = ir.Module.create(kernel.location)
    expand_math((copy := kernel.clone(ir.InsertionPoint(module.body))).operation)
    patterns = rewrite.RewritePatternSet()
    for kind in _NATIVE:
        patterns.add(kind, _as_intrinsic)
    rewrite.walk_and_apply_patterns(module.operation, patterns.freeze())
    run_passes(_TO_NVVM, module)
    for op in list(copy.regions[0].blocks[0].operations):
        op.move_before(copy)
        if isinstance(op, llvm.GlobalOp) and op.addr_space.value == SHARED_SPACE:
            # Upstream leaves it internal, of which PTX makes one static byte.
            op.linkage = ir.Attribute.parse("#llvm.linkage<external>")
            op.alignment = to_attribute(SHARED_ALIGNMENT, int)
        elif "nvvm.kernel" in op.attributes and (maps := len(_tensor_maps(kernel))):
            # A `gpu.func` may not have these.
            plain = [ir.DictAttr.get({})] * (len(op.body.blocks[0].arguments) - maps)
            op.arg_attrs = ir.ArrayAttr.get(plain + [ir.Attribute.parse(_BY_VALUE)] * maps)
    copy.erase()
    return module


def _llvm_ir(module: ir.Module) -> str:
    run_passes(_TO_LLVM, module)
    return llvm_ir(module.operation)


def _ptx(texts: list[str], target: GpuTarget) -> str:
    return assembly_code(texts, ("nvptx64-nvidia-cuda", target.architecture, (_PTX,)))


def _assembler(kernel: gpu.GPUModuleOp, target: GpuTarget) -> Callable[[], plan.DeviceKernel]:
    (entry,) = (x for x in kernel.regions[0].blocks[0].operations if isinstance(x, gpu.GPUFuncOp))
    attributes, module = kernel.attributes, _in_nvvm(kernel)
    blank = plan.DeviceKernel(
        entry.name.value,
        b"",
        attributes[ITEMS].value,
        attributes[SCRATCH_BYTES].value,
        entry.known_block_size[0],
        tuple(attributes[BUFFER_BYTES]),
        tensor_maps=_tensor_maps(kernel),
    )
    simulated: Callable[[], bytes] = bytes
    if target.host:
        copy = ir.Module.create(kernel.location)
        for op in module.body.operations:
            op.clone(ir.InsertionPoint(copy.body))
        simulated = simulation.assembler(copy, blank.symbol, target)
    text = _llvm_ir(module)
    return lambda: replace(blank, code=_ptx([text], target).encode(), simulated=simulated())


def assembler(module: ir.Module, target: GpuTarget) -> Callable[[], list[plan.Kernel]]:
    parts = [_assembler(kernel, target) for kernel in _lowered(module)]
    return lambda: [assemble() for assemble in parts]


def assembly(module: ir.Module, target: GpuTarget) -> str:
    """All kernels, as one PTX module."""
    return _ptx([_llvm_ir(_in_nvvm(kernel)) for kernel in _lowered(module)], target)
