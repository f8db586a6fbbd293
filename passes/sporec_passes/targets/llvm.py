"""The handover from MLIR's `llvm` dialect to llvmlite, for every target."""

import functools
from typing import Any

import llvmlite.binding as binding
import numpy as np

from sporec_dialects.mlir import ir, llvm, rewrite
from sporec_dialects.tensors import TensorType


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


def llvm_ir(module: ir.Operation) -> str:
    patterns = rewrite.RewritePatternSet()
    patterns.add(llvm.ConstantOp, _constant_as_bits)
    rewrite.walk_and_apply_patterns(module, patterns.freeze())
    return str(llvm.translate_module_to_llvmir(module))


@functools.cache
def machine_for(triple: str, cpu: str, features: tuple[str, ...]) -> binding.TargetMachine:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    return binding.Target.from_triple(triple).create_target_machine(
        cpu, ",".join(f"+{name}" for name in features), reloc="pic", codemodel="small"
    )


def host_machine(architecture: str, features: tuple[str, ...]) -> binding.TargetMachine:
    cpu = "x86-64" if architecture == "x86_64" else "generic"
    return machine_for(f"{architecture}-unknown-linux-gnu", cpu, features)


def optimized(text: str, machine: binding.TargetMachine) -> binding.ModuleRef:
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
