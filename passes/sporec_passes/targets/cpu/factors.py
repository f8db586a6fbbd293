"""What a matmul's inner loop multiplies: single elements, or words of narrow ones.

A word holds two or four neighbours along the depth in the bits of one 32-bit sum, so it is packed,
loaded and broadcast as any float32 is. Only the multiply-add differs.
"""

import numpy as np

from sporec_dialects.elements import Apply, Element, Load
from sporec_dialects.index import Index, Variable
from sporec_dialects.lanes import Lanes, scalar_type
from sporec_dialects.mlir import ir
from sporec_dialects.op import Elementwise
from sporec_dialects.tensors import U32, DType
from sporec_passes.kernel import Kernel, indices_in
from sporec_passes.target import Target
from sporec_passes.targets.cpu import dots
from sporec_passes.targets.emitter import Emitter
from sporec_passes.targets.loops import Axis, merged


class _Word(Elementwise):
    dtype: DType

    def working_dtype(self, dtype: DType) -> DType:
        return dtype

    def lower(self, *parts: Lanes) -> Lanes:
        size = parts[0].dtype.itemsize
        word, *others = (x.bitcast(np.dtype(f"u{size}")).cast(U32) for x in parts)
        for at, bits in enumerate(others, 1):
            word |= bits << 8 * size * at
        return word.bitcast(self.dtype)


class Factors:
    """Two elements, in terms of the kernel's axes and `depth`, once `merging` is applied."""

    def __init__(self, kernel: Kernel, dtype: DType, target: Target) -> None:
        """`dtype` is that of the sums."""
        self._kernel, self._dtype = kernel, dtype
        kept, self.merging = merged([*map(Axis.whole, kernel.inner)], [*indices_in(kernel.terms)])
        self.depth = [axis.variable for axis in kept]
        self._as_words: list[int] = []  # the buffers that are also read so, after the scratch
        self.lhs, self.rhs = kernel.terms
        loads = [x for x in kernel.terms if isinstance(x, Load)]
        dot = dots.dot_for(self.lhs.dtype, self.rhs.dtype, dtype, target)
        fits = dot and len(loads) == 2 and self.depth and self.depth[-1].extent % dot.products == 0
        self._dot = dot if fits else None
        if self._dot:
            count = self._dot.products
            old, self.depth[-1] = self.depth[-1], Variable(self.depth[-1].extent // count)
            self.lhs, self.rhs = (self._word(load, old, count) for load in loads)
            self.merging = {}

    def _word(self, load: Load, old: Variable, count: int) -> Element:
        offset = load.offset.substitute(self.merging)
        parts = [
            offset.substitute({old: Index.of(self.depth[-1]) * count + i}).without_remainders()
            for i in range(count)
        ]
        if parts != [parts[0] + i for i in range(count)] or parts[0] % count != Index():
            loads = tuple(Load(load.dtype, load.buffer, x) for x in parts)
            return Apply(self._dtype, _Word(self._dtype), loads)
        self._as_words.append(load.buffer)
        buffer = len(self._kernel.buffers) + len(self._as_words)
        return Load(self._dtype, buffer, parts[0] // count)

    def size_of(self, buffer: int) -> int:
        if self._dot and (at := buffer - len(self._kernel.buffers) - 1) >= 0:
            return self._kernel.size_of(self._as_words[at]) // self._dot.products
        return self._kernel.size_of(buffer)

    def emitter(self, emitter: Emitter) -> Emitter:
        """One that has the buffers which these elements read."""
        buffers = list(emitter.buffers)
        for at in self._as_words:
            type_ = ir.MemRefType.get([self.size_of(len(buffers))], scalar_type(self._dtype))
            cast = ir.Operation.create("builtin.unrealized_conversion_cast", [type_], [buffers[at]])
            buffers.append(cast.result)
        return emitter.on(buffers)

    def multiply_add(self, left: Lanes, right: Lanes, total: Lanes) -> Lanes:
        if self._dot:
            return dots.add_products(self._dot, left, right, total)
        return left.cast(total.dtype).multiply_add(right.cast(total.dtype), total)
