"""From lowered kernels to machine code, by way of upstream's conversions and LLVM."""

from collections.abc import Callable, Iterator

from sporec_dialects.externals import PROVIDED
from sporec_dialects.mlir import func, ir, llvm
from sporec_passes.target import Target
from sporec_passes.targets.codegen import assembly_code, host_machine, object_code
from sporec_passes.targets.cpu.lower import ITEMS, SCRATCH_BYTES, SUFFIX
from sporec_passes.targets.llvm import llvm_ir
from sporec_passes.targets.upstream import run_passes
from sporec_runtime import plan

_MATH = """absf absi copysign fma sqrt rsqrt floor ceil trunc round roundeven isnan isfinite
    ctlz cttz ctpop exp exp2 expm1 log log1p powf tanh erf erfc sin cos atan2"""
FUNCTIONS = {"lgamma", *(f"math.{name}" for name in _MATH.split())}
"""Each is instructions, or a call of something in runtime/src/symbols.cpp."""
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
        run_passes(_TO_LLVM, module)
        _add_entry(module, _symbol(kernel), len(kernel.arguments) - 3)
        return llvm_ir(module.operation)


def assembler(module: ir.Module, target: Target) -> Callable[[], list[plan.Kernel]]:
    machine = host_machine(target.architecture, target.features)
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
        plan.Kernel(symbol, object_code(text, machine), items, scratch)
        for symbol, text, items, scratch in kernels
    ]


def assembly(module: ir.Module, target: Target) -> str:
    machine = host_machine(target.architecture, target.features)
    return "".join(assembly_code([_llvm_ir(k)], machine) for k in _lowered(module))
