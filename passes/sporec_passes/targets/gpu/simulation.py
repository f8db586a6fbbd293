"""From a kernel in NVVM to host code, whose accesses and GPU instructions call the simulator."""

import functools
import itertools
import math
import re
from collections.abc import Callable, Sequence

from sporec_dialects import IRError
from sporec_dialects.mlir import ir, llvm, nvvm
from sporec_passes.target import GpuTarget
from sporec_passes.targets.codegen import host_machine, object_code
from sporec_passes.targets.gpu.cards import SHARED_ALIGNMENT, SHARED_SPACE
from sporec_passes.targets.gpu.simulated_ops import HOOKS, Hook
from sporec_passes.targets.llvm import llvm_ir
from sporec_passes.targets.upstream import ops_within

_PREFIX = "simulated."
_DYNAMIC_INDEX = -(1 << 31)
_MAIN_LOOP = re.compile(r'"main loop"(?!:)')
# What would reach memory unchecked, or end the process, or needs a GPU.
_REFUSED = re.compile(
    r"^ *(?:%\S+ = )?(nvvm\.[\w.]+|llvm\.(?:inline_asm|call_intrinsic .llvm.nvvm|atomicrmw|cmpxchg"
    r"|unreachable|intr\.(?:mem|masked|vp\.|\w*trap)[\w.]*))",
    re.MULTILINE,
)


def _bytes_of(type_: ir.Type) -> int:
    is_vector = isinstance(type_, ir.VectorType)
    scalar, count = (type_.element_type, math.prod(type_.shape)) if is_vector else (type_, 1)
    return int(-(-count * scalar.width // 8))


def _call(result: ir.Type | None, callee: str, operands: Sequence[ir.Value]) -> llvm.CallOp:
    return llvm.CallOp(result, operands, [], [], callee=callee)


def _constant(bits: int, value: int) -> ir.Value:
    type_ = ir.IntegerType.get_signless(bits)
    return llvm.ConstantOp(type_, ir.IntegerAttr.get(type_, value)).result


class _Instrumenter:
    def __init__(self, module: ir.Module, kernel: llvm.LLVMFuncOp) -> None:
        self._module, self._kernel = module, kernel
        self._pointer, self._i64 = llvm.PointerType.get(), ir.IntegerType.get_signless(64)
        self._globals = {
            op.sym_name.value: op for op in module.body.operations if isinstance(op, llvm.GlobalOp)
        }
        self._places = itertools.count()
        self._written = 0  # a bit for each buffer
        self._declared = functools.cache(self._declare)
        self._adapter = functools.cache(self._new_adapter)

    def instrument(self) -> None:
        rules: dict[str, Callable[[ir.OpView], None]] = {
            **dict.fromkeys(HOOKS, self._instruction),
            **dict.fromkeys(("llvm.load", "llvm.store"), self._access),
            **dict.fromkeys(("llvm.sdiv", "llvm.udiv", "llvm.srem", "llvm.urem"), self._division),
            "llvm.mlir.addressof": self._global,
            "llvm.alloca": lambda op: self._array(op, "local", op.elem_type.value, op.arraySize),
        }
        found = ops_within(self._module.operation, [*rules, "llvm.extractvalue"])
        sums = {op.result.type for op in found if isinstance(op, nvvm.WgmmaMmaAsyncOp)}
        rules["llvm.extractvalue"] = functools.partial(self._read_sum, sums)
        for op in found:
            with ir.InsertionPoint(op):
                rules[op.operation.name](op)

        shared = [op for op in self._globals.values() if op.addr_space.value == SHARED_SPACE]
        if len(shared) > 1:
            raise IRError(self._kernel.location, "the simulator has one array of shared memory")
        for op in shared:
            op.erase()

    def add_entry(self, symbol: str) -> None:
        """`symbol` returns a thread's function, and the buffers that it may write."""
        pointer = self._pointer
        thread = self._function(f"{symbol}.thread", "void", [pointer], is_internal=True)
        with ir.InsertionPoint(thread.body.blocks.append(pointer)) as point:
            buffers = []
            for i, argument in enumerate(self._kernel.body.blocks[0].arguments):
                slot = llvm.GEPOp(pointer, point.block.arguments[0], [], [i], pointer, 0)
                buffers.append(llvm.LoadOp(argument.type, slot.result).result)
            _call(None, self._kernel.sym_name.value, buffers)
            llvm.ReturnOp()
        pair = llvm.StructType.get_literal([pointer, self._i64])
        with ir.InsertionPoint(self._function(symbol, pair, []).body.blocks.append()):
            function = llvm.AddressOfOp(pointer, thread.sym_name.value).result
            llvm.ReturnOp(arg=self._struct([function, _constant(64, self._written)]))

    def _instruction(self, op: ir.OpView) -> None:
        hook = HOOKS[op.operation.name](op)
        if hook is None:
            raise IRError(op.location, f"the simulator lacks this form of {op.operation.name}")
        given, constants = [*op.operands], [_constant(32, value) for value in hook.constants]
        operands = [*given[hook.deferred :], *constants, *given[: hook.deferred]]
        call = self._call_hook(op, hook, operands, op.result.type if len(op.results) else None)
        if len(op.results):
            op.result.replace_all_uses_with(call.result)
        op.erase()

    def _read_sum(self, sums: set[ir.Type], op: llvm.ExtractValueOp) -> None:
        if op.container.type in sums:
            self._call_hook(op, Hook("wgmma.read"), [], None)

    def _access(self, op: llvm.LoadOp | llvm.StoreOp) -> None:
        is_store, address = isinstance(op, llvm.StoreOp), op.addr
        size = _bytes_of((op.value if is_store else op.result).type)
        declared = op.alignment
        alignment = 1 << (size - 1).bit_length() if declared is None else declared.value
        space = address.type.address_space
        if is_store and space != SHARED_SPACE:
            self._written |= self._buffers_under(address)
        if space not in (0, SHARED_SPACE):
            address = llvm.AddrSpaceCastOp(self._pointer, address).result
        name = ("st" if is_store else "ld") + ".shared" * (space == SHARED_SPACE)
        callee = self._declared(name, self._pointer, address.type, self._i64)
        site = self._site(op, Hook(name, size, alignment))
        op.operands[int(is_store)] = _call(self._pointer, callee, [address, site]).result
        op.alignment = ir.IntegerAttr.get(self._i64, 1)  # the host's copy may have less

    def _buffers_under(self, address: ir.Value) -> int:
        """As bits, of which the last is for all later buffers. All are set if it is not plain."""
        while isinstance(address, ir.OpResult):
            if address.owner.name not in ("llvm.getelementptr", "llvm.addrspacecast"):
                return -1
            address = address.owner.operands[0]
        if address.owner != self._kernel.body.blocks[0]:
            return -1
        return -1 << 63 if address.arg_number >= 63 else int(1 << address.arg_number)

    def _division(self, op: ir.OpView) -> None:
        divisor, type_ = op.rhs, op.rhs.type
        if isinstance(divisor, ir.OpResult) and divisor.owner.name == "llvm.mlir.constant":
            return
        name = "divisor.signed" if op.operation.name.startswith("llvm.s") else "divisor.unsigned"
        element = type_.element_type if isinstance(type_, ir.VectorType) else type_
        hook = Hook(name, _bytes_of(type_), _bytes_of(element))
        op.operands[1] = self._call_hook(op, hook, [op.lhs, divisor], type_).result

    def _global(self, op: llvm.AddressOfOp) -> None:
        variable = self._globals[op.global_name.value]
        if variable.addr_space.value == SHARED_SPACE:
            start = llvm.IntToPtrOp(op.result.type, _constant(64, SHARED_ALIGNMENT))
            op.result.replace_all_uses_with(start.result)
            op.erase()
        else:
            self._array(op, "table", variable.global_type.value, _constant(32, 1))

    def _array(self, op: ir.OpView, kind: str, element: ir.Type, count: ir.Value) -> None:
        """Gives a table or a local array bounds of its own."""
        begin = op.clone().result
        end = llvm.GEPOp(begin.type, begin, [count], [_DYNAMIC_INDEX], element, 0).result
        call = self._call_hook(op, Hook(kind), [begin, end], begin.type)
        op.result.replace_all_uses_with(call.result)
        op.erase()

    def _site(self, op: ir.OpView, hook: Hook) -> ir.Value:
        is_in_main_loop = bool(hook.bytes and _MAIN_LOOP.search(str(op.location)))
        place = 2 * next(self._places) + is_in_main_loop
        return _constant(64, place << 32 | hook.alignment << 16 | hook.bytes)

    def _call_hook(
        self, op: ir.OpView, hook: Hook, operands: list[ir.Value], result: ir.Type | None
    ) -> llvm.CallOp:
        adapter = self._adapter(hook.name, result, *(operand.type for operand in operands))
        return _call(result, adapter, [self._site(op, hook), *operands])

    def _new_adapter(self, name: str, result: ir.Type | None, *operands: ir.Type) -> str:
        """A function that hands its operands to a hook in memory, and gets the result so too."""
        pointer, types = self._pointer, [self._i64, *operands]
        symbol = f"{name}.adapter{next(self._places)}"
        function = self._function(symbol, result or "void", types, is_internal=True)
        block = function.body.blocks.append(*types)
        with ir.InsertionPoint(block):
            site, *values = block.arguments
            packed, one = self._struct(values), _constant(32, 1)
            # A shuffle also gives its predicate, wanted or not.
            padded = llvm.StructType.get_literal([result or self._i64, self._i64])
            given, made = (llvm.AllocaOp(pointer, one, x).result for x in (packed.type, padded))
            llvm.StoreOp(packed, given)
            hook = self._declared(name, "void", self._i64, pointer, pointer)
            _call(None, hook, [site, given, made])
            llvm.ReturnOp(arg=result and llvm.LoadOp(result, made).result)
        return symbol

    def _struct(self, values: Sequence[ir.Value]) -> ir.Value:
        struct = llvm.PoisonOp(llvm.StructType.get_literal([x.type for x in values])).result
        for i, value in enumerate(values):
            struct = llvm.InsertValueOp(struct, value, [i]).result
        return struct

    def _declare(self, name: str, result: ir.Type | str, *parameters: ir.Type) -> str:
        self._function(_PREFIX + name, result, parameters)
        return _PREFIX + name

    def _function(
        self,
        symbol: str,
        result: ir.Type | str,
        parameters: Sequence[ir.Type],
        is_internal: bool = False,
    ) -> llvm.LLVMFuncOp:
        signature = ir.Type.parse(f"!llvm.func<{result} ({', '.join(map(str, parameters))})>")
        linkage = ir.Attribute.parse(f"#llvm.linkage<{'internal' if is_internal else 'external'}>")
        with ir.InsertionPoint(self._module.body):
            return llvm.LLVMFuncOp(symbol, ir.TypeAttr.get(signature), linkage=linkage)


def assembler(module: ir.Module, symbol: str, target: GpuTarget) -> Callable[[], bytes]:
    """Does MLIR's part, in place. What it returns does LLVM's, which may run in another thread."""
    (kernel,) = (op for op in module.body.operations if "nvvm.kernel" in op.attributes)
    for op in (module.operation, kernel):
        for name in list(op.attributes):
            if name.startswith(("nvvm.", "gpu.", "llvm.", "arg_attrs")):
                del op.attributes[name]
    kernel.sym_name = ir.StringAttr.get(f"{symbol}.body")
    kernel.linkage = ir.Attribute.parse("#llvm.linkage<internal>")
    with ir.Location.unknown():
        instrumenter = _Instrumenter(module, kernel)
        instrumenter.instrument()
        instrumenter.add_entry(symbol)
    if refused := _REFUSED.search(module.operation.get_asm(assume_verified=True)):
        raise IRError(kernel.location, f"the simulator lacks {refused[1]}")
    text, machine = llvm_ir(module.operation), host_machine(target.host, target.features)
    return lambda: object_code(text, machine)
