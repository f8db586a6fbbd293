"""Calls from a kernel to the functions that the runtime provides (runtime/src/symbols.cpp)."""

from collections.abc import Sequence

from sporec_dialects.mlir import func, ir, memref

PROVIDED = "ms.provided"
"""The attribute that marks their declarations."""


def call(name: str, operands: Sequence[ir.Value], types: Sequence[ir.Type]) -> Sequence[ir.Value]:
    """Declares the function in the enclosing module, if this is its first call there."""
    module = ir.InsertionPoint.current.block.owner.operation
    while not module.name.endswith(".module"):
        module = module.parent
    if name not in ir.SymbolTable(module):
        with ir.InsertionPoint(module.regions[0].blocks[0]):
            declared = func.FuncOp(name, ([x.type for x in operands], types), visibility="private")
            declared.attributes[PROVIDED] = ir.UnitAttr.get()
    return list(func.CallOp(list(types), name, operands).results)


def address(buffer: ir.Value) -> ir.Value:
    """An operand that, unlike the buffer's own type, does not depend on its size."""
    return memref.extract_aligned_pointer_as_index(buffer)
