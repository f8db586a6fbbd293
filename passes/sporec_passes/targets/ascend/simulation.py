"""Compiles an AI Core's kernel, as it was emitted, for the simulator's CPU.

Upstream bufferizes it and makes loops of its ops. Only the cube's product is done here, on vectors.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from sporec_dialects import TensorType
from sporec_dialects.index import Index
from sporec_dialects.mlir import arith, func, ir, linalg, memref, scf, vector
from sporec_dialects.tensors import U8
from sporec_passes.arena import aligned
from sporec_passes.target import AscendTarget
from sporec_passes.targets import cpu
from sporec_passes.targets.ascend.kernels import BLOCKS, GRID_ARGUMENTS, IS_ATOMIC, SUFFIX
from sporec_passes.targets.cpu.lower import write_items
from sporec_passes.targets.emitter import Emitter
from sporec_passes.targets.upstream import ops_within, run_passes
from sporec_runtime import plan

_TO_BUFFERS = (
    "builtin.module(strip-debuginfo,func.func(convert-elementwise-to-linalg,"
    "linalg-fuse-elementwise-ops),one-shot-bufferize{allow-return-allocs-from-loops=1},cse)"
)
_TO_LOOPS = (
    "builtin.module(func.func(convert-linalg-to-loops),fold-memref-alias-ops,"
    "expand-strided-metadata,lower-affine)"
)


def assembler(module: ir.Module, target: AscendTarget) -> Callable[[], list[plan.Kernel]]:
    """Takes a module of one kernel."""
    (kernel,) = module.body.operations
    symbol, blocks = kernel.name.value.removesuffix(SUFFIX), kernel.attributes[BLOCKS].value
    types = [TensorType.from_mlir(_as_tensor(x)) for x in kernel.type.inputs[:-GRID_ARGUMENTS]]
    sizes, text = tuple(x.nbytes for x in types), str(kernel).encode()
    bare = plan.AscendKernel(symbol, b"", 0, 0, target.host, sizes, blocks=blocks, text=text)
    if not target.host:
        return lambda: [bare]
    run_passes(_TO_BUFFERS, module)
    _for_host(module, kernel, symbol, types)
    run_passes(_TO_LOOPS, module)
    assemble = cpu.assembler(module, target.cpu)
    return lambda: [replace(bare, **vars(each)) for each in assemble()]


def _as_tensor(type_: ir.Type) -> ir.Type:
    return ir.RankedTensorType.get(type_.shape, type_.element_type)


def _for_host(module: ir.Module, kernel: func.FuncOp, symbol: str, types: list[TensorType]) -> None:
    """An item stands for a core, and its scratch for the core's buffers. Atomic adds take one."""
    blocks, tiles = kernel.attributes[BLOCKS].value, ops_within(kernel.operation, [memref.AllocOp])
    sizes = [aligned(TensorType.from_mlir(_as_tensor(x.result.type)).nbytes) for x in tiles]
    is_serial = IS_ATOMIC in kernel.attributes

    def emit(emitter: Emitter, item: Index) -> None:
        for at, tile in enumerate(tiles):
            start = emitter.index(sum(sizes[:at]))
            view = memref.view(tile.result.type, emitter.buffers[-1], start, [])
            tile.result.replace_all_uses_with(view)
            tile.erase()
        if is_serial:
            emitter.loop(Index(blocks), partial(move, emitter))
        else:
            move(emitter, item)

    def move(emitter: Emitter, block: Index) -> None:
        number = arith.index_cast(ir.IntegerType.get_signless(32), emitter.index(block))
        given = [*emitter.buffers[:-1], *[number] * GRID_ARGUMENTS]
        for argument, value in zip(kernel.arguments, given, strict=True):
            argument.replace_all_uses_with(value)
        for operation in [*kernel.entry_block.operations][:-1]:
            ir.InsertionPoint.current.block.append(operation)

    with ir.InsertionPoint(module.body):
        write_items(
            symbol, [*types, TensorType((sum(sizes),), U8)], 1 if is_serial else blocks, emit
        )
    kernel.erase()
    for op in ops_within(module.operation, ["memref.copy", "linalg.matmul"]):
        with ir.InsertionPoint(op):
            (_copy if isinstance(op, memref.CopyOp) else _multiply)(*op.operands)
        op.erase()


def _copy(source: ir.Value, target: ir.Value) -> None:
    """Upstream's own copy with strides is a call of its runtime."""
    linalg.fill_builtin_region(linalg.CopyOp([], [source], [target]).operation)


def _multiply(a: ir.Value, b: ir.Value, total: ir.Value) -> None:
    (rows, depth), columns, wide = a.type.shape, b.type.shape[1], total.type.element_type
    widen = arith.extf if isinstance(wide, ir.FloatType) else arith.extsi
    narrow, row = (ir.VectorType.get([columns], x) for x in (b.type.element_type, wide))
    zero, one, rows, depth = (arith.constant(ir.IndexType.get(), n) for n in (0, 1, rows, depth))
    with ir.InsertionPoint((outer := scf.ForOp(zero, rows, one)).body):
        place = [outer.induction_variable, zero]
        inner = scf.ForOp(zero, depth, one, [vector.load(row, total, place)])
        with ir.InsertionPoint(inner.body):
            k, (so_far,) = inner.induction_variable, inner.inner_iter_args
            left = vector.broadcast(row, widen(wide, memref.load(a, [place[0], k])))
            right = widen(row, vector.load(narrow, b, [k, zero]))
            is_float = isinstance(wide, ir.FloatType)
            times, plus = (arith.mulf, arith.addf) if is_float else (arith.muli, arith.addi)
            scf.YieldOp([plus(so_far, times(left, right))])
        vector.store(inner.results[0], total, place)
        scf.YieldOp([])
