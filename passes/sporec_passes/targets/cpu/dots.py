"""The instructions that add several narrow products to each 32-bit lane."""

from typing import NamedTuple

from sporec_dialects.lanes import Lanes, vector_type
from sporec_dialects.mlir import llvm, vector
from sporec_dialects.tensors import BF16, I8, I16, U8, DType, compute_dtype
from sporec_passes.target import Target


class Dot(NamedTuple):
    left: DType
    right: DType
    intrinsic: str
    adds: bool = True  # it takes the total as its first operand

    @property
    def products(self) -> int:
        return 4 // self.left.itemsize


# For each feature and size of vector, the best first. AVX2's product of bytes is not among them,
# since it saturates at 16 bits.
_DOTS = [
    ("avx512bf16", 64, Dot(BF16, BF16, "x86.avx512bf16.dpbf16ps.512")),
    ("avx512bf16", 32, Dot(BF16, BF16, "x86.avx512bf16.dpbf16ps.256")),
    ("bf16", 16, Dot(BF16, BF16, "aarch64.neon.bfdot")),
    ("avx512vnni", 64, Dot(U8, I8, "x86.avx512.vpdpbusd.512")),
    ("avxvnni", 32, Dot(U8, I8, "x86.avx512.vpdpbusd.256")),
    ("dotprod", 16, Dot(I8, I8, "aarch64.neon.sdot")),
    ("avx512bw", 64, Dot(I16, I16, "x86.avx512.pmaddw.d.512", adds=False)),
    ("avx2", 32, Dot(I16, I16, "x86.avx2.pmadd.wd", adds=False)),
    ("sse2", 16, Dot(I16, I16, "x86.sse2.pmadd.wd", adds=False)),
]


def dots_of(target: Target) -> list[Dot]:
    return [
        dot for name, size, dot in _DOTS if name in target.features and size == target.vector_bytes
    ]


def dot_for(left: DType, right: DType, sums: DType, target: Target) -> Dot | None:
    if compute_dtype(sums).itemsize != 4:  # as in a plain matmul of narrow integers
        return None
    return next((dot for dot in dots_of(target) if (dot.left, dot.right) == (left, right)), None)


def add_products(dot: Dot, left: Lanes, right: Lanes, total: Lanes) -> Lanes:
    """Each lane of the factors holds the bits of several neighbours."""
    factors = [
        vector.bitcast(vector_type(dtype, dot.products * x.width), x.value)
        for x, dtype in ((left, dot.left), (right, dot.right))
    ]
    operands = [total.value] * dot.adds + factors
    value = llvm.call_intrinsic(total.value.type, f"llvm.{dot.intrinsic}", operands, [], [])
    result = Lanes(value, total.dtype, total.width)
    return result if dot.adds else total + result
