"""The handover from MLIR's `llvm` dialect to LLVM IR, for every target."""

from typing import Any

import numpy as np

from sporec_dialects.mlir import ir, llvm, llvm_text, rewrite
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
    return llvm_text(module)
