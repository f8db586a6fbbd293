"""Which unit runs an op, and so which ops may share a kernel.

An AI Core takes an elementwise op if it has every instruction that the op lowers to.
"""

import functools
from collections.abc import Iterable, Sequence

from sporec_dialects import Node, Op, Value, ops
from sporec_dialects.ascend.cube import Atomic, AtomicSum, Cube
from sporec_dialects.ascend.formats import TransData
from sporec_dialects.ascend.tasks import AI_CORE, AI_CPU, HOST
from sporec_dialects.ascend.tile import Tile, tile_type
from sporec_dialects.elements import Element, Load, Lookup, Summed
from sporec_dialects.errors import is_on_host
from sporec_dialects.index import Index, Variable
from sporec_dialects.mlir import arith, func, ir
from sporec_dialects.op import Elementwise, Inlinable, Reduction, View
from sporec_dialects.tensors import BOOL, F16, F32, I8, I16, I32, U8, DType
from sporec_passes.grouping import Units
from sporec_passes.kernel import indices_of, walk

DTYPES = frozenset({BOOL, I8, U8, I16, I32, F16, F32})
"""Those that an AI Core moves and converts."""
REDUCERS = {
    ops.Add(): (arith.addf, arith.addi),
    ops.Mul(): (arith.mulf, arith.muli),
    ops.Maximum(): (arith.maximumf, arith.maxsi),
    ops.Minimum(): (arith.minimumf, arith.minsi),
}
"""The instructions that reduce f32 and int32."""

_ROUNDING = "arith.addf arith.subf arith.mulf arith.divf math.sqrt".split()
_INSTRUCTIONS = {
    name: {*types.split()}
    for names, types in {
        "arith.constant arith.select arith.bitcast": "i1 i8 i16 i32 f16 f32",
        " ".join(_ROUNDING): "f16 f32",
        "arith.negf math.absf arith.cmpf arith.extf arith.truncf": "f16 f32",
        "math.exp math.log math.erf math.sin math.cos math.powf math.atan2": "f32",
        "math.fma math.floor arith.fptosi": "f32",
        "arith.addi arith.subi arith.muli arith.maxsi arith.minsi": "i32",
        "arith.cmpi arith.extsi arith.extui arith.trunci": "i1 i8 i16 i32",
        "arith.andi arith.ori arith.xori": "i1 i8 i16 i32",
        "arith.sitofp arith.uitofp": "i1 i8 i16 i32",
    }.items()
    for name in names.split()
}
"""Of the vector unit, each with the types of its last operand."""


@functools.lru_cache(1024)
def has_instructions(op: Elementwise, dtypes: tuple[DType, ...]) -> bool:
    """For operands of these dtypes. In f16 it may round only once, as it would by way of f32."""
    if not DTYPES.issuperset(dtypes):
        return False
    shape, module = (8,), ir.Module.create()
    with ir.InsertionPoint(module.body):
        block = func.FuncOp("probe", ([tile_type(shape, x) for x in dtypes], [])).add_entry_block()
    with ir.InsertionPoint(block):
        try:
            op.lower(*map(Tile.holding, block.arguments, dtypes, [shape] * len(dtypes)))
        except NotImplementedError:
            return False
    used = [
        (x.operation.name, [*x.results, *x.operands][-1].type.element_type, x.result.type)
        for x in block.operations
    ]
    roundings = [name for name, type_, _ in used if name in _ROUNDING and str(type_) == "f16"]
    return len(roundings) <= 1 and all(
        str(type_) in _INSTRUCTIONS.get(name, ())
        and str(result.element_type) in _INSTRUCTIONS["arith.constant"]
        for name, type_, result in used
    )


def is_on_core(node: Node) -> bool:
    """Whether an AI Core has a kernel for it."""
    op, dtypes = node.op, tuple([x.dtype for x in node.operands])
    if not DTYPES.issuperset([*dtypes, *(y.dtype for y in node.results)]):
        return False
    if isinstance(op, Elementwise):
        return has_instructions(op, dtypes)
    if isinstance(op, Reduction):
        return op.combiner in REDUCERS and dtypes[0] in (F32, I32)
    if isinstance(op, Inlinable) and not isinstance(op, View) and node.result.type.size:
        return not any(isinstance(x, Lookup | Summed) for x in walk([_element(op, node.result)]))
    return isinstance(op, Inlinable | ops.Materialize | TransData | Cube)


def _element(op: Inlinable, result: Value) -> Element:
    index = indices_of(map(Variable, result.shape))
    return op.element(lambda x, _: Load(x.dtype, 0, Index()), index, result)


def unit_of(nodes: Iterable[Node], location: ir.Location) -> str:
    """Of a kernel with those nodes that is launched there."""
    nodes = list(nodes)
    if is_on_host(location) and not any(x.op.name.startswith("ascend.") for x in nodes):
        return HOST
    return AI_CORE if all(map(is_on_core, nodes)) else AI_CPU


class AscendUnits(Units):
    def __init__(self) -> None:
        self._of = functools.cache(lambda node: unit_of([node], node.location))

    def boundaries(self, nodes: Sequence[Node]) -> set[Value]:
        """What passes between units, what the cube reads, and what it can finish itself."""
        found, epilogues = set[Value](), set[Value]()
        for node in nodes:
            op = node.op
            for x in node.operands:
                while isinstance(x.op, View) and self._of(x.node) != HOST:  # its reader does it
                    x = x.operands[0]
                is_crossing = x.operands and self._of(x.node) != self._of(node)
                is_read = isinstance(op, Cube) or (isinstance(op, TransData) and x in epilogues)
                if is_crossing or (x.operands and is_read):
                    found.add(x)
            is_following = isinstance(op, Elementwise) and not epilogues.isdisjoint(node.operands)
            if isinstance(op, Cube) or is_following:
                epilogues.add(node.result)
            if op == ops.Cast(F16) and isinstance(node.operands[0].op, Cube):
                found.add(node.result)
        return found

    def may_join(self, value: Value, leader: Value) -> bool:
        unit = self._of(value.node)
        if unit != self._of(leader.node):
            return False
        if isinstance(leader.op, Atomic):  # no one core has its whole sum
            return isinstance(value.op, AtomicSum)
        return unit != AI_CORE or not isinstance(value.op, ops.Materialize)


def is_atomic(kernel_ops: Iterable[Op]) -> bool:
    return any(isinstance(op, Atomic) for op in kernel_ops)
