"""From lowered kernels to machine code, by way of upstream's conversions and LLVM."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import llvmlite.binding as binding
import numpy as np

from sporec_dialects.externals import PROVIDED
from sporec_dialects.mlir import PassManager, func, ir, llvm, rewrite
from sporec_dialects.tensors import TensorType
from sporec_passes.target import Target
from sporec_passes.targets.cpu.lower import ITEMS, SCRATCH_BYTES, SUFFIX
from sporec_runtime import plan

_TO_LLVM = (
    "builtin.module(strip-debuginfo,loop-invariant-code-motion,cse,"
    "convert-scf-to-cf,convert-vector-to-llvm,"
    "convert-math-to-llvm,convert-math-to-libm,convert-vector-to-llvm,finalize-memref-to-llvm,"
    "convert-func-to-llvm{use-bare-ptr-memref-call-conv=1},convert-to-llvm,"
    "reconcile-unrealized-casts)"
)


def _lowered(module: ir.Module) -> Iterator[func.FuncOp]:
    return (op for op in module.body.operations if ITEMS in op.attributes)


def _symbol(kernel: func.FuncOp) -> str:
    return str(kernel.name.value).removesuffix(SUFFIX)


def _constant_as_bits(op: llvm.ConstantOp, rewriter: Any) -> bool | None:
    """MLIR's LLVM is newer than llvmlite's, and prints floats in a way that the latter rejects."""
    type_, value = op.result.type, op.value
    is_vector = isinstance(type_, ir.VectorType)
    scalar = type_.element_type if is_vector else type_
    if not isinstance(scalar, ir.FloatType):
        return True
    dtype = TensorType.from_mlir(ir.RankedTensorType.get([], scalar)).dtype
    if is_vector:
        elements = value.get_splat_value().value if value.is_splat else np.array(value)
    bits = np.atleast_1d(np.array(elements if is_vector else value.value).astype(dtype))
    bits, integers = (
        bits.view(f"i{dtype.itemsize}"),
        ir.IntegerType.get_signless(8 * dtype.itemsize),
    )
    if is_vector:
        integers = ir.VectorType.get(type_.shape, integers)
        value = ir.DenseElementsAttr.get(bits, type=integers)
    else:
        value = ir.IntegerAttr.get(integers, int(bits[0]))
    with rewriter.ip, op.location:
        constant = llvm.ConstantOp(integers, value)
        rewriter.replace_op(op, llvm.BitcastOp(type_, llvm.FreezeOp(constant.result).result))
    return None


def _add_entry(module: ir.Module, symbol: str, buffer_count: int) -> None:
    """The runtime's calling convention, around the kernel's."""
    pointer, integer = llvm.PointerType.get(), ir.IntegerType.get_signless(64)
    signature = ir.Type.parse("!llvm.func<void (ptr, i64, i64, ptr)>")
    with ir.InsertionPoint(module.body):
        entry = llvm.LLVMFuncOp(symbol, ir.TypeAttr.get(signature))
    block = entry.body.blocks.append(pointer, integer, integer, pointer)
    table, begin, end, scratch = block.arguments
    with ir.InsertionPoint(block):
        slots = [
            llvm.GEPOp(pointer, table, [], [i], pointer, 0).result for i in range(buffer_count)
        ]
        arguments = [*(llvm.LoadOp(pointer, slot).result for slot in slots), scratch, begin, end]
        llvm.CallOp(None, arguments, [], [], callee=symbol + SUFFIX)
        llvm.ReturnOp()


def _llvm_ir(kernel: func.FuncOp) -> str:
    with ir.Location.unknown():
        module = ir.Module.create()
        copy = kernel.clone(ir.InsertionPoint(module.body))
        copy.attributes["llvm.linkage"] = ir.Attribute.parse("#llvm.linkage<internal>")
        for other in kernel.parent.regions[0].blocks[0].operations:
            if PROVIDED in other.attributes:
                other.clone(ir.InsertionPoint(module.body))
        manager = PassManager.parse(_TO_LLVM)
        manager.enable_verifier(False)
        manager.run(module.operation)
        patterns = rewrite.RewritePatternSet()
        patterns.add(llvm.ConstantOp, _constant_as_bits)
        rewrite.walk_and_apply_patterns(module.operation, patterns.freeze())
        _add_entry(module, _symbol(kernel), len(kernel.arguments) - 3)
        return str(llvm.translate_module_to_llvmir(module.operation))


@functools.cache
def _machine(architecture: str, features: tuple[str, ...]) -> binding.TargetMachine:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return binding.Target.from_triple(f"{architecture}-unknown-linux-gnu").create_target_machine(
        cpu="x86-64" if architecture == "x86_64" else "generic",
        features=",".join(f"+{name}" for name in features),
        reloc="pic",
        codemodel="small",
    )


def _optimized(text: str, machine: binding.TargetMachine) -> binding.ModuleRef:
    module = binding.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    # The schedules have vectorised and unrolled, and MLIR has hoisted. LLVM's own pipeline would
    # double the time and find no more.
    passes = binding.create_new_module_pass_manager()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    passes.run(
        module, binding.create_pass_builder(machine, binding.create_pipeline_tuning_options())
    )
    return module


def assembler(module: ir.Module, target: Target) -> Callable[[], list[plan.Kernel]]:
    """Does MLIR's part. What it returns does LLVM's, which may run in another thread."""
    machine = _machine(target.architecture, target.features)
    kernels = [
        (
            _symbol(kernel),
            _llvm_ir(kernel),
            kernel.attributes[ITEMS].value,
            kernel.attributes[SCRATCH_BYTES].value,
        )
        for kernel in _lowered(module)
    ]
    return lambda: [
        plan.Kernel(symbol, machine.emit_object(_optimized(text, machine)), items, scratch)
        for symbol, text, items, scratch in kernels
    ]


def assemble(module: ir.Module, target: Target) -> list[plan.Kernel]:
    return assembler(module, target)()


def assembly(module: ir.Module, target: Target) -> str:
    machine = _machine(target.architecture, target.features)
    return "".join(
        machine.emit_assembly(_optimized(_llvm_ir(k), machine)) for k in _lowered(module)
    )
