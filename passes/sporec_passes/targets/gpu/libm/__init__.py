"""The functions that a CPU kernel takes from libm, as code: a device has no library to call."""

from collections.abc import Callable

from sporec_dialects.lanes import Lanes, scalar_type
from sporec_dialects.mlir import arith, func, ir, math
from sporec_dialects.tensors import F32, F64, DType
from sporec_passes.targets.gpu.libm import angles, powers, special
from sporec_passes.targets.upstream import ops_within

_Routine = Callable[..., Lanes]

_FOR_OPS: dict[type[ir.OpView], _Routine] = {
    math.ExpOp: powers.exp,
    math.LogOp: powers.log,
    math.PowFOp: powers.power,
    arith.RemFOp: powers.remainder,
    math.SinOp: angles.sin,
    math.CosOp: angles.cos,
    math.Atan2Op: angles.atan2,
    math.ErfOp: special.erf,
    math.ErfcOp: special.erfc,
}
_FOR_CALLS: dict[str, _Routine] = {"lgamma": special.lgamma}
ROUTINES = {*_FOR_CALLS, *(kind.OPERATION_NAME for kind in _FOR_OPS)}
_TAKE_F32 = {powers.power, powers.remainder, angles.atan2}  # the others take only f64


def _defined(module: ir.Operation, routine: _Routine, dtype: DType, arity: int) -> func.FuncOp:
    """The routine as a function of scalars, which the module gets when it first needs it."""
    type_, symbols = scalar_type(dtype), ir.SymbolTable(module)
    name = f"sporec_{routine.__name__}_{type_}"
    if name in symbols:
        return symbols[name]
    with ir.InsertionPoint.at_block_begin(module.regions[0].blocks[0]):
        function = func.FuncOp(name, ([type_] * arity, [type_]), visibility="private")
    function.attributes["llvm.linkage"] = ir.Attribute.parse("#llvm.linkage<internal>")
    function.attributes["llvm.no_inline"] = ir.UnitAttr.get()  # or each lane would get a copy
    with ir.InsertionPoint(function.add_entry_block()):
        result = routine(*(Lanes.splat(x, dtype, 1) for x in function.arguments))
        func.ReturnOp([result.scalar()])
    return function


def _called_by_lane(module: ir.Operation, op: ir.OpView) -> ir.Value:
    routine, (width,) = _FOR_OPS[type(op)], op.result.type.shape
    given = F64 if isinstance(op.result.type.element_type, ir.F64Type) else F32
    dtype = given if routine in _TAKE_F32 else F64
    operands = [Lanes(x, given, width).cast(dtype) for x in op.operands]
    function = _defined(module, routine, dtype, len(operands))
    calls = [func.CallOp(function, [x.scalar(lane) for x in operands]) for lane in range(width)]
    return Lanes.of([call.result for call in calls], dtype).cast(given).value


def expand_math(module: ir.Operation) -> None:
    """Replaces each use of libm in a `gpu.module` or `builtin.module` by code in that module."""
    with module.context:
        for op in ops_within(module, [*_FOR_OPS, func.CallOp]):
            with ir.InsertionPoint(op), op.location:
                if not isinstance(op, func.CallOp):
                    op.result.replace_all_uses_with(_called_by_lane(module, op))
                    op.erase()
                elif routine := _FOR_CALLS.get(op.callee.value):
                    function = _defined(module, routine, F64, len(op.operands))
                    op.callee = ir.FlatSymbolRefAttr.get(function.name.value)
        symbols = ir.SymbolTable(module)
        for name in _FOR_CALLS:
            if name in symbols:
                symbols.erase(symbols[name])
