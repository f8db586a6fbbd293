"""Matmuls for sm_90a, on the simulator. Their inputs are small integers, so that sums are exact."""

import re
import shutil
import subprocess
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

import sporec as ms
import sporec_runtime
from compiler.programs import compile_function
from compiler.test_replay import ms_opt
from gpu import test_simulator as by_hand
from sporec import Tensor, ops
from sporec_dialects.ops import IntegerMatMul
from sporec_passes.targets.gpu import cards, hopper, warpgroups
from sporec_runtime import _simulator
from sporec_runtime.plan import DeviceKernel, TensorMap

random = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def architecture(gpu, monkeypatch):
    monkeypatch.setenv("SPOREC_GPU_ARCH", "sm_90a")


@pytest.fixture
def small_card(monkeypatch, tmp_path):
    """On which a small matmul gives each block several tiles. Its kernels are cached apart."""
    monkeypatch.setenv("SPOREC_CACHE_DIR", str(tmp_path))
    monkeypatch.setitem(cards.CARDS, "sm_90a", cards.CARDS["sm_90a"]._replace(processors=2))
    monkeypatch.setattr(warpgroups, "_FEWEST_TILES", 1)
    return lambda width: monkeypatch.setattr(warpgroups, "WIDTHS", (width,))


def inputs(*shapes, dtype=np.float16):
    return [random.integers(-2, 3, shape).astype(dtype) for shape in shapes]


def checked(function, arrays, expected=None):
    """Gives the executable, and its kernels that have tensor maps."""
    executable = ms.compile(function, *map(Tensor, arrays))
    found = executable(*map(Tensor, arrays)).asnumpy()
    wanted = (expected or function)(*(x.astype(np.float32) for x in arrays))
    np.testing.assert_array_equal(found, wanted.astype(found.dtype))
    return executable, [x for x in executable._compiled.plan.kernels if x.tensor_maps]


@pytest.mark.parametrize(
    ("width", "dtype", "turned"),
    [
        (256, np.float16, ""),
        (64, ml_dtypes.bfloat16, "ab"),
        (128, np.float16, "a"),
        (64, np.float16, "b"),
    ],
)
def test_ragged_factors_lie_either_way(small_card, width, dtype, turned):
    def product(a, b):
        return (a.T if "a" in turned else a) @ (b.T if "b" in turned else b)

    small_card(width)
    shapes = (136, 264)[:: -1 if "a" in turned else 1], (264, 328)[:: -1 if "b" in turned else 1]
    with _simulator.counting() as counts:
        executable, (kernel,) = checked(product, inputs(*shapes, dtype=dtype))
    assert len(executable._compiled.plan.kernels) == 1
    assert kernel.items == 2 and f"m64n{width}k16".encode() in kernel.code
    assert counts.elsewhere.accesses > 0 and counts.elsewhere.conflicts == 0


def test_batches_of_views_with_an_epilogue(small_card):
    def heads(x, w, bias):
        queries = x[:, :, 80:].reshape(2, 70, 2, 80).transpose(0, 2, 1, 3)
        return ((queries @ w + bias) * 2).clip(0, 100).transpose(0, 1, 3, 2)

    _, (kernel,) = checked(heads, inputs((2, 70, 240), (2, 80, 72), (72,)))
    left = kernel.tensor_maps[0]
    assert (left.offset, left.sizes, left.strides) == (160, (80, 2, 70, 2), (160, 480, 33600))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_bytes(small_card, dtype):
    a, b = (random.integers(0, 256, (size, 272)).astype(dtype) for size in (130, 72))
    compiled = compile_function(lambda a, b: [IntegerMatMul(0, 1)(a, b.transpose(1, 0))], [a, b])
    (found,) = sporec_runtime.Program(compiled.plan).run([a, b])
    np.testing.assert_array_equal(found, a.astype(np.int64) @ b.T)
    assert compiled.plan.kernels[0].tensor_maps


def test_a_padded_result(small_card):
    _, mapped = checked(
        lambda a, b: ops.pad(a @ b, (1, 2, 3, 4), value=5),
        inputs((130, 72), (72, 64)),
        lambda a, b: np.pad(a @ b, ((3, 4), (1, 2)), constant_values=5),
    )
    assert mapped


def test_parts_of_a_long_depth_are_batches():
    _, (kernel,) = checked(lambda a, b: a @ b, inputs((128, 4224), (4224, 256)))
    assert [len(x.sizes) for x in kernel.tensor_maps] == [3, 3]


@pytest.mark.parametrize(
    ("shapes", "function"),
    [
        (((128, 132), (132, 64)), lambda a, b: a @ b),  # rows of 264 bytes
        (((128, 136), (128, 64)), lambda a, b: a[:, 4:132] @ b),
        (((128, 64), (64, 64)), lambda a, b: a @ b),  # one step
    ],
)
def test_others_keep_to_mma_sync(small_card, shapes, function):
    executable, mapped = checked(function, inputs(*shapes))
    assert not mapped and "mma.sync" in executable.assembly()


def test_a_file_keeps_the_maps_and_ms_opt_replays_the_stage(small_card, tmp_path):
    a, b = inputs((128, 128), (128, 64))
    executable, _ = checked(lambda a, b: a @ b, [a, b])
    executable.save(tmp_path / "product.spx")
    np.testing.assert_array_equal(sporec_runtime.load(tmp_path / "product.spx")(a, b), a @ b)
    assert ms_opt(executable.ir("gpu"), "--emit-assembly") == executable.assembly().strip()

    plan = executable._compiled.plan
    (kernel,) = plan.kernels
    left, right = kernel.tensor_maps
    for wrong in ({"offset": 16}, {"strides": (248,)}, {"box": (64, 257)}, {"dtype": "float64"}):
        damaged = replace(kernel, tensor_maps=(left._replace(**wrong), right))
        with pytest.raises(ValueError, match="the impossible TensorMap"):
            sporec_runtime.Program(replace(plan, kernels=(damaged,))).run([a, b])


@pytest.mark.skipif(not shutil.which("ptxas"), reason="needs NVIDIA's ptxas")
def test_ptxas_neither_spills_nor_serialises(tmp_path):
    x = Tensor(np.zeros((2048, 2048), np.float16))
    executable = ms.compile(lambda a, b, c: ops.gelu(a @ b + c), x, x, x)
    (tmp_path / "k.ptx").write_text(text := executable.assembly())
    command = ["ptxas", "-v", "-arch=sm_90a", "k.ptx"]
    report = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, check=True
    ).stderr
    assert "m64n256k16" in text and " 0 bytes spill stores" in report
    assert not re.search(r"C75\d\d|ignored", report)
    assert "Used 168 registers" in report  # with fewer, `setmaxnreg` would wait forever


def skipped_unless(condition):
    return lambda real: lambda *arguments: real(*arguments) if condition(*arguments) else None


def with_descriptor(bits):
    return lambda real: (
        lambda *arguments: (hopper.Lanes.splat(real(*arguments), hopper.I64, 1) ^ bits).scalar()
    )


def is_full(barriers, *_):
    return barriers._start % 128 == 0  # those for empty slots come after them


SEEDED = {
    "no wait for a load": (
        (hopper.Barriers, "wait", skipped_unless(lambda *x: not is_full(*x))),
        "finds nothing that TMA loaded",
    ),
    "no wait for a free slot": (
        (hopper.Barriers, "wait", skipped_unless(is_full)),
        "races with an unfinished",
    ),
    "a slot released early": (
        (hopper.Sums, "wait", lambda real: lambda self, left: real(self, 2 * left)),
        "a write of 128 bytes at offset 0 of shared memory races with an unfinished wgmma",
    ),
    "a slot never released": (
        (hopper.Barriers, "arrive", skipped_unless(lambda *_: False)),
        "waits forever at an mbarrier",
    ),
    "too many bytes expected": (
        (hopper.Barriers, "expect", lambda real: lambda *x: real(*x[:-1], x[-1] + 16)),
        "waits forever at an mbarrier",
    ),
    "no last wait": (
        (hopper.Sums, "wait", skipped_unless(lambda _, left: left)),
        "a sum is read before its wgmma has finished",
    ),
    "no fence": (
        (hopper.nvvm, "WgmmaFenceAlignedOp", skipped_unless(lambda: False)),
        "lacks a wgmma.fence",
    ),
    "a doubled stride": (
        (hopper.Matrix, "descriptor", with_descriptor(0xC0 << 32)),
        "races with an unfinished TMA load",
    ),
    "another swizzle": (
        (hopper.Matrix, "descriptor", with_descriptor(-1 << 62)),
        "a descriptor lacks the swizzle of 128 bytes",
    ),
    "no barrier": (
        (hopper.Warpgroup, "barrier", skipped_unless(lambda _: False)),
        "races with a (read|write) by thread",
    ),
}


@pytest.mark.parametrize("name", SEEDED)
def test_the_simulator_finds_a_seeded_fault(small_card, monkeypatch, name):
    (owner, attribute, change), message = SEEDED[name]
    monkeypatch.setattr(owner, attribute, change(getattr(owner, attribute)))
    with pytest.raises(RuntimeError, match=message):
        checked(lambda a, b: a @ b, inputs((128, 504), (504, 64)))


def test_a_box_is_swizzled_and_filled_with_zeros():
    """Against the table in the PTX manual, by which line i holds chunk j at place i xor j."""
    body = (
        by_hand.element("%bar", "%shared", "%c1024", "i8")
        + by_hand.when("eq", "%t", "%c0", "nvvm.mbarrier.init %bar, %c1 : !llvm.ptr<3>, i32")
        + by_hand.BARRIER
        + by_hand.when(
            "eq",
            "%t",
            "%c63",
            """nvvm.mbarrier.arrive.expect_tx %bar, %c1024 : !llvm.ptr<3>, i32
            %to = llvm.addrspacecast %shared : !llvm.ptr<3> to !llvm.ptr<7>
            nvvm.cp.async.bulk.tensor.shared.cluster.global %to, %p2, %bar, box[%c8, %c-2]
                : !llvm.ptr<7>, !llvm.ptr""",
        )
        + "nvvm.mbarrier.try_wait.parity %bar, %c0, %c1 : !llvm.ptr<3>, i32, i32\n"
        + by_hand.load("%x", "%shared", "%t", by_hand.QUAD)
        + by_hand.store("%x", "%p1", "%t", by_hand.QUAD)
    )
    source, found = np.arange(1, 321, dtype=np.float16).reshape(5, 64), np.ones((8, 8, 8), "f2")
    map_ = TensorMap(0, 0, "float16", (61, 5), (128,), (64, 8), 128)
    kernel = DeviceKernel(
        "kernel", b"", 1, 1032, 64, (640, 1024), by_hand.compiled(body, 3), (map_,)
    )
    _simulator.load(kernel)([source.ctypes.data, found.ctypes.data])
    box = np.pad(source[:, 8:61], ((2, 1), (0, 11))).reshape(8, 8, 8)
    line, chunk = np.indices((8, 8))
    np.testing.assert_array_equal(found[line, line ^ chunk], box)


@pytest.mark.parametrize("distance", [127, 128])
def test_a_warpgroups_barrier_orders_only_its_own_threads(distance):
    body = (
        by_hand.store("%t", "%shared", "%t")
        + f"""%group = arith.divui %t, %c128 : i32
        %id = arith.addi %group, %c1 : i32
        %other = arith.xori %t, %c{distance} : i32
        nvvm.barrier id = %id number_of_threads = %c128
        """
        + by_hand.when(
            "eq",
            "%group",
            "%c1",
            by_hand.load("%x", "%shared", "%other") + by_hand.store("%x", "%p0", "%other"),
        )
    )
    if distance < 128:
        assert (by_hand.run(body, by_hand.ints(256), threads=256)[128:] == range(128, 256)).all()
    else:
        with pytest.raises(RuntimeError, match="races with a write by warpgroup 0"):
            by_hand.run(body, by_hand.ints(256), threads=256)
