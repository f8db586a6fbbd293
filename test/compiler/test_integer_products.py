"""Integer convolutions and matmuls against int64 numpy, on each instruction that they may use.

On a host that lacks one, arithmetic on the fields of each word stands in for that instruction.
"""

import dataclasses
import re

import numpy as np
import pytest

import sporec_runtime
from compiler.programs import HOST, assert_same, compile_function
from sporec_dialects import ops
from sporec_dialects.tensors import I8, I16, I32, U8
from sporec_passes import Target
from sporec_passes.targets.cpu import dots

AVX2 = "sse2 avx avx2 fma"
AVX512 = f"{AVX2} avx512f avx512vl avx512bw avx512dq"
MACHINES = {
    "vpdpbusd 512": ("x86_64", f"{AVX512} avx512vnni"),
    "vpdpbusd 256": ("x86_64", f"{AVX2} avxvnni"),
    "vpmaddwd 512": ("x86_64", AVX512),
    "vpmaddwd 256": ("x86_64", AVX2),
    "pmaddwd 128": ("x86_64", "sse2"),
    "sdot 128": ("aarch64", "neon dotprod"),
    "mla 128": ("aarch64", "neon"),
}


def target_for(machine, threads=2):
    architecture, features = MACHINES[machine]
    return Target.for_cpu(architecture, frozenset(features.split()), threads)


def conv(stride=1, dilation=1, low=1, high=1, groups=1):
    return ops.IntegerConv(*((n, n) for n in (stride, dilation, low, high)), groups)


CASES = {
    "matmul": (ops.IntegerMatMul(0, 1), (13, 1100), (1100, 70)),
    "odd depth": (ops.IntegerMatMul(0, 1), (9, 33), (33, 21)),
    "one row": (ops.IntegerMatMul(0, 1), (1, 256), (256, 40)),
    "one column": (ops.IntegerMatMul(0, 1), (40, 64), (64, 1)),
    "batched": (ops.IntegerMatMul(1, 1), (3, 20, 12), (3, 12, 40)),
    "stem": (conv(2, low=3, high=2), (2, 17, 18, 3), (7, 7, 3, 16)),
    "3x3": (conv(), (1, 27, 28, 64), (3, 3, 64, 72)),
    "3x3, small": (conv(low=0, high=2), (5, 6, 5, 96), (3, 3, 96, 96)),
    "3x3, strided": (conv(2, low=0), (4, 20, 24, 128), (3, 3, 128, 160)),
    "3x3, near overflow": (conv(), (4, 8, 8, 456), (3, 3, 456, 48)),
    "grouped": (conv(dilation=2, groups=2), (1, 9, 8, 16), (3, 2, 8, 24)),
    "odd groups": (conv(groups=2), (1, 6, 5, 6), (3, 3, 3, 12)),
    "depthwise": (conv(2, high=0, groups=37), (2, 9, 12, 37), (3, 3, 1, 37)),
}


def in_int64(op, x, w, fill=None):
    x, w = x.astype(np.int64), w.astype(np.int64)
    if fill is None:
        return x @ w
    x = np.pad(x, [(0, 0), *zip(op.low, op.high, strict=True), (0, 0)], constant_values=fill)
    spans = [(n - 1) * d + 1 for n, d in zip(w.shape, op.dilations, strict=False)]
    seen = np.lib.stride_tricks.sliding_window_view(x, spans, (1, 2))
    seen = seen[:, :: op.strides[0], :: op.strides[1], :, :: op.dilations[0], :: op.dilations[1]]
    seen = seen.reshape(*seen.shape[:3], op.groups, -1, *w.shape[:2])
    y = np.einsum("nhwgcij,ijcgo->nhwgo", seen, w.reshape(*w.shape[:3], op.groups, -1))
    return y.reshape(*y.shape[:3], -1)


def operands(op, shapes, dtypes):
    """Random ones, and then each pairing of the extremes."""
    rng = np.random.default_rng(0)
    ranges = [(-255, 255) if t == I16 else (np.iinfo(t).min, np.iinfo(t).max) for t in dtypes]
    described = list(zip(ranges, shapes, dtypes, strict=True))
    if isinstance(op, ops.IntegerConv):
        described.append((ranges[0], (), dtypes[0]))
    yield [np.asarray(rng.integers(*ends, shape, t, endpoint=True)) for ends, shape, t in described]
    yield [np.asarray(rng.choice(ends, shape), t) for ends, shape, t in described]
    for sides in np.ndindex(2, 2, 2):
        yield [np.full(s, ends[at], t) for (ends, s, t), at in zip(described, sides, strict=False)]


def check(case, target, dtypes=(U8, I8), is_weight=True, program=sporec_runtime.Program):
    op, *shapes = case
    examples = list(operands(op, shapes, dtypes))
    roles = {"parameters": {1: "w"}} if is_weight else {}
    compiled = compile_function(lambda *x: [op(*x)], examples[0], target, **roles)
    loaded = program(compiled.plan)
    for arrays in examples:
        (y,) = loaded.run(arrays)
        assert y.dtype == I32
        assert_same(y.astype(np.int64), in_int64(op, *arrays))


def by_fields(dot, left, right, total):
    def field(word, dtype, at):
        return (word >> at * 8 * dtype.itemsize).cast(dtype).cast(I32)

    for at in range(dot.products):
        total += field(left, dot.left, at) * field(right, dot.right, at)
    return total


def runnable(machine, monkeypatch, tmp_path):
    """A target with that machine's schedules and operands, whose code runs on the host."""
    target = target_for(machine)
    if target.architecture == HOST.architecture and {*target.features} <= {*HOST.features}:
        return target
    own = [(HOST.features[0], target.vector_bytes, dot) for dot in dots.dots_of(target)]
    monkeypatch.setenv("SPOREC_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(dots, "_DOTS", own)
    monkeypatch.setattr(dots, "add_products", by_fields)
    return dataclasses.replace(HOST, vector_bytes=target.vector_bytes, registers=target.registers)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES.keys())
def test_the_host_is_exact(case):
    check(case, HOST)


@pytest.mark.parametrize(
    ("name", "products"),
    [("3x3", "6x4"), ("3x3, small", "4x4"), ("3x3, strided", "5x5"), ("3x3, near overflow", "6x4")],
)
@pytest.mark.cpu_only
def test_winograd_serves_where_bytes_are_widened(name, products):
    op, *shapes = CASES[name]
    arrays = next(operands(op, shapes, (U8, I8)))
    for machine, count in (("vpmaddwd 256", 1), ("vpdpbusd 256", 0)):
        target, roles = target_for(machine), {"parameters": {1: "w"}}
        fused = compile_function(lambda *x: [op(*x)], arrays, target, **roles).ir("fused")
        assert len(re.findall(rf"ms.integer_matmul.*-> tensor<{products}x", fused)) == count


@pytest.mark.parametrize("machine", MACHINES)
def test_each_instruction_is_exact(machine, monkeypatch, tmp_path):
    target = runnable(machine, monkeypatch, tmp_path)
    for name in ("odd depth", "stem", "grouped"):
        check(CASES[name], target)


@pytest.mark.parametrize("dtypes", [(I8, I8), (U8, U8), (U8, I16)], ids=str)
@pytest.mark.parametrize("machine", ["vpmaddwd 256", "vpdpbusd 256"])
def test_other_signs_and_changing_weights_are_exact(machine, dtypes, monkeypatch, tmp_path):
    target = runnable(machine, monkeypatch, tmp_path)
    for name in ("batched", "grouped"):
        check(CASES[name], target, dtypes, is_weight=False)


@pytest.mark.parametrize("machine", [name for name in MACHINES if name != "mla 128"])
@pytest.mark.cpu_only
def test_the_inner_loop_has_the_instruction_and_no_spill(machine):
    arrays = [np.zeros((96, 1024), U8), np.zeros((1024, 512), I8)]
    op, instruction, target = ops.IntegerMatMul(0, 1), machine.split()[0], target_for(machine, 1)
    compiled = compile_function(lambda *x: [op(*x)], arrays, target, parameters={1: "w"})
    assembly = compiled.assembly()
    (loop,) = (x for x in assembly.split("\n.LBB") if instruction in x)
    loop = loop[: loop.rindex(instruction)]
    assert loop.count(instruction) + 1 >= target.registers * 5 // 8
    assert not any(stack in loop for stack in ("(%rsp)", "[sp"))
    if instruction == "vpdpbusd":  # whose second operand is the unsigned one
        broadcast = set(re.findall(r"broadcast\w+\t.*, (%\w+)", loop))
        assert set(re.findall(r"vpdpbusd\t[^%]*%\w+\)?, (%\w+),", loop)) <= broadcast
    assert not re.search("pmaddubsw|vpdpbusds", assembly)  # which saturate


@pytest.mark.cpu_only
def test_only_a_program_with_an_integer_product_needs_the_instruction():
    def features(op):
        arrays = [np.zeros((16, 16), I8)] * 2
        return compile_function(lambda *x: [op(*x)], arrays, target_for("sdot 128")).plan.features

    assert features(ops.IntegerMatMul(0, 1)) == ("neon", "dotprod")
    assert features(ops.MatMul(0, 1)) == ("neon",)
