"""Gives each op a form that some unit has a kernel for.

It keeps its dtype on an AI Core if it can. Else f16 is widened, else f32 is narrowed, which only
products need; else it goes to the AI CPU.
"""

from sporec_dialects import Function, IRError, Node, Value, ops
from sporec_dialects.ascend.cube import AtomicSum
from sporec_dialects.ascend.formats import TransData
from sporec_dialects.bodies import traced, types_of
from sporec_dialects.errors import NoKernelError, is_on_host
from sporec_dialects.mlir import ir
from sporec_dialects.op import Composite, Elementwise, Reduction
from sporec_dialects.tensors import BF16, BOOL, F16, F32, FLOATS
from sporec_passes.layout import arrangements, minor_axis
from sporec_passes.rewriting import all_nodes, rewritten
from sporec_passes.simplify import simplify
from sporec_passes.target import AscendTarget
from sporec_passes.targets import cpu
from sporec_passes.targets.ascend import products
from sporec_passes.targets.ascend.units import has_instructions

_LONG_SUM, _FEW_SUMS = 1 << 16, 4096  # terms in all, and results too few for the cores to share


def selected(function: Function, target: AscendTarget) -> Function:
    for node in all_nodes(function):
        has_bfloat = any(x.dtype == BF16 for x in node.operands + node.results)
        if has_bfloat and not is_on_host(node.location):
            raise _no_kernel(node, "the Ascend 910 has no bfloat16, so use float16")
    return rewritten(simplify(_decomposed(function, target)), _widened)


def _no_kernel(node: Node, cause: str) -> IRError:
    place, op = node.location, f"'{node.op.name}'"
    name = f"{place.name_str} ({op})" if isinstance(place, ir.NameLoc) else op
    dtypes = " and ".join(dict.fromkeys(x.dtype.name for x in node.operands or node.results))
    return NoKernelError(place, f"{name} has no Ascend kernel for {dtypes}: {cause}")


def _decomposed(function: Function, target: AscendTarget) -> Function:
    arranged = arrangements(function)

    def rule(node: Node, operands: list[Value]) -> Value:
        op = node.op
        if not node.result.type.size:
            return node.result.like(0)
        if isinstance(op, ops.MatMul) and isinstance(op, Composite):  # around a plain one
            body = traced(types_of(operands), lambda given: [op.decompose(*given)])
            return _decomposed(body, target).inline(operands)[0]
        if isinstance(op, products.Product):
            return _product(node, op, operands, arranged.get(node.result, node.result), target)
        is_whole = not isinstance(op, Composite) or isinstance(op, TransData)
        return op(*operands) if is_whole else op.decompose(*operands)  # type: ignore[attr-defined]

    return rewritten(function, rule)


def _product(
    node: Node, op: products.Product, operands: list[Value], use: Value, target: AscendTarget
) -> Value:
    """`use` is the form in which its result is read."""
    a, b, *fill = operands
    if not b.type.size or not (a.type.size or fill):
        return node.result.like(0)
    if not is_on_host(node.location):
        if a.dtype == F16 or (a.dtype == F32 and target.narrows):
            return products.in_half(op, node.result.type, a, b, minor_axis(use, node.result))
        if products.takes_integers(op, a, b):
            return products.in_integers(op, node.result.type, *operands)
        if isinstance(op, ops.Convolution) and a.dtype in FLOATS:
            cause = "the cube takes float16, and the AI CPU has no convolution of floats"
            raise _no_kernel(node, cause + ". Reducing precision is off" * (a.dtype == F32))
    body = traced(types_of(operands), lambda given: [op(*given)])
    return cpu.prepared(body, target.cpu).inline(operands)[0]


def _widened(node: Node, operands: list[Value]) -> Value:
    op, result = node.op, node.result
    if is_on_host(node.location):
        return op(*operands)
    if isinstance(op, Reduction):
        if not operands[0].type.size:
            return result.like(op.combiner.identity(result.dtype))
        wide = operands[0].cast(F32) if result.dtype in (F16, BOOL) else operands[0]
        is_long = wide.type.size >= _LONG_SUM and result.type.size <= _FEW_SUMS
        if is_long and wide.dtype == F32 and isinstance(op, ops.Reduce) and op.kind == "sum":
            op = AtomicSum(op.kind, op.axes)
        return op(wide).cast(result.dtype)
    dtypes = tuple([x.dtype for x in operands])
    if isinstance(op, Elementwise) and F16 in dtypes and not has_instructions(op, dtypes):
        dtypes = tuple(map(op.working_dtype, dtypes))
        if has_instructions(op, dtypes):
            return op(*map(Value.cast, operands, dtypes)).cast(result.dtype)
    return op(*operands)
