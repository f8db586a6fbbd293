"""What a matmul's inner loop multiplies: single elements, or pairs of bfloat16.

A pair holds two neighbours along the depth in the bits of one float32, so it is packed, loaded and
broadcast as any float32 is. Only the multiply-add differs.
"""

from sporec_dialects.elements import Apply, Element, Load
from sporec_dialects.index import Index, Variable
from sporec_dialects.lanes import U32, Lanes, scalar_type, vector_type
from sporec_dialects.mlir import ir, llvm, vector
from sporec_dialects.op import Elementwise
from sporec_dialects.tensors import BF16, F32
from sporec_passes.kernel import Kernel, indices_in
from sporec_passes.target import Target
from sporec_passes.targets.cpu.emitter import Emitter
from sporec_passes.targets.cpu.loops import Axis, merged


class _Pair(Elementwise):
    def lower(self, first: Lanes, second: Lanes) -> Lanes:
        return ((first.bitcast(U32) >> 16) | second.bitcast(U32)).bitcast(F32)


class Factors:
    """Two elements, in terms of the kernel's axes and `depth`, once `merging` is applied."""

    def __init__(self, kernel: Kernel, target: Target) -> None:
        self._kernel, self._target = kernel, target
        kept, self.merging = merged([*map(Axis.whole, kernel.inner)], [*indices_in(kernel.terms)])
        self.depth = [axis.variable for axis in kept]
        self._as_pairs: list[int] = []  # the buffers that are also read so, after the scratch
        loads = [x for x in kernel.terms if isinstance(x, Load) and x.dtype == BF16]
        is_even = bool(self.depth) and self.depth[-1].extent % 2 == 0
        self._are_pairs = target.multiplies_pairs and len(loads) == 2 and is_even
        self.lhs, self.rhs = kernel.terms
        if self._are_pairs:
            old, self.depth[-1] = self.depth[-1], Variable(self.depth[-1].extent // 2)
            self.lhs, self.rhs = (self._paired(load, old) for load in loads)
            self.merging = {}

    def _paired(self, load: Load, old: Variable) -> Element:
        offset = load.offset.substitute(self.merging)
        first, second = (
            offset.substitute({old: Index.of(self.depth[-1]) * 2 + i}).without_remainders()
            for i in (0, 1)
        )
        if second != first + 1 or first % 2 != Index():
            return Apply(F32, _Pair(), tuple(Load(BF16, load.buffer, x) for x in (first, second)))
        self._as_pairs.append(load.buffer)
        return Load(F32, len(self._kernel.buffers) + len(self._as_pairs), first // 2)

    def size_of(self, buffer: int) -> int:
        if (at := buffer - len(self._kernel.buffers) - 1) >= 0:
            return self._kernel.size_of(self._as_pairs[at]) // 2
        return self._kernel.size_of(buffer)

    def emitter(self, emitter: Emitter) -> Emitter:
        """One that has the buffers which these elements read."""
        buffers = list(emitter.buffers)
        for at in self._as_pairs:
            type_ = ir.MemRefType.get([self.size_of(len(buffers))], scalar_type(F32))
            cast = ir.Operation.create("builtin.unrealized_conversion_cast", [type_], [buffers[at]])
            buffers.append(cast.result)
        return emitter.on(buffers)

    def multiply_add(self, left: Lanes, right: Lanes, total: Lanes) -> Lanes:
        if self._are_pairs:
            return dot_pairs(left, right, total, self._target)
        return left.multiply_add(right, total)


def dot_pairs(left: Lanes, right: Lanes, total: Lanes, target: Target) -> Lanes:
    is_x86 = target.architecture == "x86_64"
    name = f"x86.avx512bf16.dpbf16ps.{32 * total.width}" if is_x86 else "aarch64.neon.bfdot"
    halves = [vector.bitcast(vector_type(BF16, 2 * x.width), x.value) for x in (left, right)]
    value = llvm.call_intrinsic(total.value.type, f"llvm.{name}", [total.value, *halves], [], [])
    return Lanes(value, F32, total.width)
