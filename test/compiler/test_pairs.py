"""Matmuls of bfloat16 on the instructions that multiply pairs.

On a host without them, plain multiply-adds stand in for that one instruction.
"""

import numpy as np
import pytest

from compiler.programs import HOST, assert_same, compile_function, gradients, run
from sporec_dialects import ops
from sporec_dialects.tensors import BF16, F32, U32
from sporec_passes import Target
from sporec_passes.targets.cpu import dots

CONV = ops.Conv((1, 1), (1, 1), (1, 1), (1, 1), 1)


def transposed(a, b):
    return ops.MatMul(0, 1)(a, b.transpose(1, 0))


CASES = {
    "in place": (ops.MatMul(0, 1), (13, 40), (40, 70)),
    "in panels": (ops.MatMul(0, 1), (402, 800), (800, 50)),
    "transposed": (transposed, (30, 64), (96, 64)),
    "odd": (ops.MatMul(0, 1), (9, 33), (33, 21)),
    "batched": (ops.MatMul(1, 1), (3, 20, 18), (3, 18, 40)),
    "convolution": (CONV, (2, 14, 16, 6), (3, 3, 6, 20)),
}


def check(product, left, right, run):
    """Small integers, so that the sums are exact whatever their order."""

    def build(a, b, dy):
        return [y := product(a, b), *gradients(y, dy, a, b)]

    rng = np.random.default_rng(0)
    a, b = (rng.integers(-2, 3, shape).astype(F32) for shape in (left, right))
    (y,) = plain(lambda a, b: [product(a, b)], a, b)
    arrays = [a, b, rng.integers(-2, 3, y.shape).astype(F32)]
    results = run(build, [x.astype(BF16) for x in arrays])
    for actual, expected in zip(results, plain(build, *arrays), strict=True):
        assert_same(actual, expected.astype(BF16))


plain = run


@pytest.mark.parametrize("case", CASES.values(), ids=CASES.keys())
def test_pairs_give_the_plain_products(case, monkeypatch, tmp_path):
    used, native = [], dots.add_products

    def add_products(dot, left, right, total):
        used.append(dot)
        if is_native:
            return native(dot, left, right, total)
        for half in (lambda x: x << 16, lambda x: x & 0xFFFF0000):
            a, b = (half(x.bitcast(U32)).bitcast(F32) for x in (left, right))
            total = a.multiply_add(b, total)
        return total

    is_native = dots.dot_for(BF16, BF16, BF16, HOST)
    monkeypatch.setenv("SPOREC_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(dots, "add_products", add_products)
    pairs = HOST.features[0], HOST.vector_bytes, dots.Dot(BF16, BF16, "stand-in")
    monkeypatch.setattr(dots, "_DOTS", [*dots._DOTS, pairs])
    check(*case, lambda build, arrays: run(build, *arrays))
    assert bool(used) == (case is not CASES["odd"])


@pytest.mark.parametrize(
    ("architecture", "features", "instruction"),
    [
        ("x86_64", "avx avx2 fma avx512f avx512vl avx512bw avx512dq avx512bf16", "vdpbf16ps"),
        ("aarch64", "neon bf16", "bfdot"),
    ],
)
def test_the_inner_loop_has_the_instruction_and_no_spill(architecture, features, instruction):
    target = Target.for_cpu(architecture, frozenset(features.split()), 1)
    arrays = [np.zeros(shape, BF16) for shape in [(96, 512), (512, 512)]]
    compiled = compile_function(
        lambda a, b: [transposed(a, b)], arrays, target, parameters={1: "w"}
    )
    (loop,) = (x for x in compiled.assembly().split("\n.LBB") if instruction in x)
    loop = loop[: loop.rindex(instruction)]
    assert loop.count(instruction) == 23
    assert not any(stack in loop for stack in ("(%rsp)", "[sp"))


@pytest.mark.parametrize("dtype", [F32, BF16])
def test_only_a_program_with_bfloat16_needs_the_instruction(dtype):
    def product(a, b):
        return [ops.MatMul(0, 1)(a.cast(dtype), b.cast(dtype)).cast(F32)]

    target = Target.for_cpu("aarch64", frozenset({"neon", "bf16"}), 1)
    compiled = compile_function(product, [np.zeros((16, 16), F32)] * 2, target)
    assert compiled.plan.features == (("neon", "bf16") if dtype == BF16 else ("neon",))
