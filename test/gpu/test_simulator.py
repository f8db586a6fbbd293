"""The simulator, on kernels written by hand. The layouts are those of the PTX manual's tables."""

import contextlib
import itertools
import re
import signal
import threading
import time

import ml_dtypes
import numpy as np
import pytest

import sporec_runtime
from process.interrupting import default_handler
from sporec_dialects import IRError
from sporec_dialects.mlir import PassManager, ir
from sporec_passes.target import GpuTarget, Target
from sporec_passes.targets.gpu import simulation
from sporec_runtime import _simulator
from sporec_runtime._simulator import Count, Fault
from sporec_runtime.plan import DeviceKernel

HOST = Target.for_cpu(sporec_runtime.host_architecture(), sporec_runtime.host_features(), 1)
TARGET = GpuTarget("sm_80").simulated_on(HOST)
LOWER = "builtin.module(convert-scf-to-cf,convert-cf-to-llvm,convert-arith-to-llvm)"
BARRIER = "nvvm.barrier\n"
COMMIT = "nvvm.cp.async.commit.group\n"
QUAD = "vector<4xi32>"
LANES = np.arange(32, dtype=np.int32)
names = (f"%v{i}" for i in itertools.count())
random = np.random.default_rng(0)


def compiled(body, buffers, globals_=""):
    """The body knows the buffers %p0..., %shared, %t (thread), %b (block) and %c5 for 5."""
    constants = {*re.findall(r"%c(-?\d+)\b", body)}
    text = f"""{globals_}
    llvm.mlir.global external @shared() {{addr_space = 3 : i32}} : !llvm.array<0 x i8>
    llvm.func @kernel({", ".join(f"%p{i}: !llvm.ptr" for i in range(buffers))})
        attributes {{nvvm.kernel}} {{
      %shared = llvm.mlir.addressof @shared : !llvm.ptr<3>
      %t = nvvm.read.ptx.sreg.tid.x : i32
      %b = nvvm.read.ptx.sreg.ctaid.x : i32
      {"".join(f"%c{value} = arith.constant {value} : i32 " for value in constants)}
      {body}
      llvm.return
    }}"""
    with ir.Context():
        module = ir.Module.parse(text)
        PassManager.parse(LOWER).run(module.operation)
        return simulation.assembler(module, "kernel", TARGET)()


def launch(code, *arrays, threads=32, blocks=1, shared=1024):
    sizes = tuple(x.nbytes for x in arrays)
    kernel = DeviceKernel("kernel", b"", blocks, shared, threads, sizes, code)
    _simulator.load(kernel)([x.ctypes.data for x in arrays])
    return arrays[-1]


def run(body, *arrays, **grid):
    return launch(compiled(body, len(arrays)), *arrays, **grid)


def ints(*shape):
    return np.zeros(shape, np.int32)


def pointer_type(base):
    return "!llvm.ptr<3>" if base == "%shared" else "!llvm.ptr"


def element(name, base, index, type_):
    kind = pointer_type(base)
    return f"{name} = llvm.getelementptr {base}[{index}] : ({kind}, i32) -> {kind}, {type_}\n"


def load(name, base, index, type_="i32", step=None, attributes="", location=""):
    at = next(names)
    return element(at, base, index, step or type_) + (
        f"{name} = llvm.load {at} {attributes} : {pointer_type(base)} -> {type_} {location}\n"
    )


def store(value, base, index, type_="i32"):
    at = next(names)
    text = f"llvm.store {value}, {at} : {type_}, {pointer_type(base)}\n"
    return element(at, base, index, type_) + text


def when(predicate, a, b, then, otherwise=""):
    flag = next(names)
    test = f"{flag} = arith.cmpi {predicate}, {a}, {b} : i32\n"
    return f"{test} scf.if {flag} {{ {then} }} else {{ {otherwise} }}\n"


def store_registers(struct, count, type_, base):
    kind = f"!llvm.struct<({', '.join([type_] * count)})>"
    return "".join(
        f"%r{i} = llvm.extractvalue {struct}[{i}] : {kind}\n"
        f"%at{i} = arith.addi %t, %c{32 * i} : i32\n" + store(f"%r{i}", base, f"%at{i}", type_)
        for i in range(count)
    )


def test_special_registers():
    body = """%n = nvvm.read.ptx.sreg.ntid.x : i32
      %blocks = nvvm.read.ptx.sreg.nctaid.x : i32
      %lane = nvvm.read.ptx.sreg.laneid : i32
      %first = arith.muli %b, %n : i32
      %i = arith.addi %first, %t : i32
      %high = arith.muli %blocks, %c100 : i32
      %x = arith.addi %high, %lane : i32
    """
    found = run(body + store("%x", "%p0", "%i"), ints(3, 70), threads=70, blocks=3)
    assert (found == 300 + np.arange(70) % 32).all()


@pytest.mark.parametrize("threads", [1, 33, 1024])
def test_barriers_in_a_loop_rotate_shared_memory(threads):
    body = f"""%next = arith.addi %t, %c1 : i32
      %neighbour = arith.remui %next, %c{threads} : i32
      %last = scf.for %i = %c0 to %c5 step %c1 iter_args(%x = %t) -> i32 : i32 {{
        {store("%x", "%shared", "%t")} {BARRIER} {load("%y", "%shared", "%neighbour")} {BARRIER}
        scf.yield %y : i32
      }} {store("%last", "%p0", "%t")}"""
    found = run(body, ints(threads), threads=threads, shared=4 * threads)
    assert (found == (np.arange(threads) + 5) % threads).all()


def test_each_block_starts_with_poison():
    body = load("%x", "%shared", "%t") + store("%t", "%shared", "%t") + store("%x", "%p0", "%b")
    found = run(body, ints(2), threads=1, blocks=2)
    for dtype in (np.float16, ml_dtypes.bfloat16, np.float32, np.float64):
        assert np.isnan(found.view(dtype)).all()


def shuffle(mode="bfly", mask="%c-1"):
    return f"{next(names)} = nvvm.shfl.sync {mode} {mask}, %t, %c1, %c31 : i32 -> i32\n"


@pytest.mark.parametrize("mode", ["bfly", "idx", "up", "down"])
def test_shuffles_act_as_cudas_with_a_width(mode):
    pair = "!llvm.struct<(i32, i1)>"
    body = f"""{load("%by", "%p0", "%t")} {load("%clamp", "%p1", "%c0")}
      %s = nvvm.shfl.sync {mode} %c-1, %t, %by, %clamp {{return_value_and_is_valid}} : i32 -> {pair}
      %x = llvm.extractvalue %s[0] : {pair}
      %valid = llvm.extractvalue %s[1] : {pair}
      %own = arith.subi %c-1, %x : i32
      %y = arith.select %valid, %x, %own : i32
      {store("%y", "%p2", "%t")}"""
    code, t = compiled(body, 3), np.arange(64)
    for width in (32, 8, 2):
        by = random.integers(0, 32, 64, np.int32)
        clamp = np.array([(32 - width) << 8 | (0 if mode == "up" else 31)], np.int32)
        first = t - t % width
        source = {"bfly": t ^ by, "idx": first + by % width, "up": t - by, "down": t + by}[mode]
        is_valid = source >= first if mode == "up" else source < first + width
        found = launch(code, by, clamp, ints(64), threads=64)
        assert (found == np.where(is_valid, source, ~t)).all()


def test_a_shuffle_among_some_lanes_gets_poison_from_the_others():
    swap = "%x = nvvm.shfl.sync bfly %c7, %t, %c1, %c31 : i32 -> i32\n" + store("%x", "%p0", "%t")
    assert run(when("ult", "%t", "%c3", swap), ints(4)).tolist() == [1, 0, -1, 0]


def ldmatrix(count=4, layout="row", step=QUAD, location=""):
    """Of the rows that buffer 0 names, into %m."""
    result = "i32" if count == 1 else f"!llvm.struct<({', '.join(['i32'] * count)})>"
    return f"""{load("%row", "%p0", "%t")} {element("%from", "%shared", "%row", step)}
      %m = nvvm.ldmatrix %from {{num = {count} : i32, layout = #nvvm.mma_layout<{layout}>,
        eltType = #nvvm.ld_st_matrix_elt_type<b16>, shape = #nvvm.ld_st_matrix_shape<m = 8, n = 8>
      }} : (!llvm.ptr<3>) -> {result} {location}
    """


@pytest.mark.parametrize("layout", ["row", "col"])
@pytest.mark.parametrize("count", [1, 2, 4])
def test_ldmatrix(count, layout):
    fill = load("%x", "%p1", "%t", QUAD) + store("%x", "%shared", "%t", QUAD) + BARRIER
    keep = store("%m", "%p2", "%t") if count == 1 else store_registers("%m", count, "i32", "%p2")
    data, rows = np.arange(256, dtype=np.uint16).reshape(32, 8), random.permutation(LANES)
    matrices = data[rows].reshape(4, 8, 8)[:count]
    rows[8 * count :] = 1 << 20  # these lanes give no address
    found = run(fill + ldmatrix(count, layout) + keep, rows, data, np.zeros((count, 8, 8), "u2"))
    assert (found == (matrices if layout == "row" else matrices.transpose(0, 2, 1))).all()


DTYPES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "tf32": np.float32, "s8": "i1", "u8": "u1"}


def position_in_a(depth, group, member, i):
    if depth == 8:
        return group + 8 * (i in (1, 3)), member + 4 * (i >= 2)
    if depth == 16:
        return group + 8 * (i in (2, 3, 6, 7)), 2 * member + (i & 1) + 8 * (i >= 4)
    return group + 8 * (4 <= i < 8 or i >= 12), 4 * member + (i & 3) + 16 * (i >= 8)


def position_in_b(depth, group, member, i):
    if depth == 8:
        return member + 4 * i, group
    if depth == 16:
        return 2 * member + (i & 1) + 8 * (i >= 2), group
    return 4 * member + (i & 3) + 16 * (i >= 4), group


def position_in_c(depth, group, member, i):
    return group + 8 * (i >= 2), 2 * member + (i & 1)


def mma_body(a_type, b_type, depth, overflow="wrapped"):
    register = "vector<2xf16>" if a_type == "f16" else "i32"
    sum_ = "i32" if depth == 32 else "f32"
    body = ""
    for buffer, (name, count, type_) in enumerate(
        [("x", 4, register), ("y", 2, register), ("z", 4, sum_)]
    ):
        for i in range(count):
            body += f"%{name}at{i} = arith.addi %t, %c{32 * i} : i32\n"
            body += load(f"%{name}{i}", f"%p{buffer}", f"%{name}at{i}", type_)
    option = f"intOverflowBehavior = #nvvm.mma_int_overflow<{overflow}>," * (depth == 32)
    body += f"""%d = nvvm.mma.sync A[%x0, %x1, %x2, %x3] B[%y0, %y1] C[%z0, %z1, %z2, %z3] {{
      {option} layoutA = #nvvm.mma_layout<row>, layoutB = #nvvm.mma_layout<col>,
      multiplicandAPtxType = #nvvm.mma_type<{a_type}>,
      multiplicandBPtxType = #nvvm.mma_type<{b_type}>,
      shape = #nvvm.shape<m = 16, n = 8, k = {depth}>
    }} : ({register}, {register}, {sum_}) -> !llvm.struct<({", ".join([sum_] * 4)})>
    """
    return body + store_registers("%d", 4, sum_, "%p2")


def mma(a_type, b_type, a, b, c, overflow="wrapped"):
    depth = len(b)

    def positions(position, matrix):
        """By register, lane and element."""
        table = [
            [position(depth, lane >> 2, lane % 4, i) for i in range(matrix.size // 32)]
            for lane in range(32)
        ]
        return tuple(np.reshape(table, (32, -1, 4 // matrix.itemsize, 2)).transpose(3, 1, 0, 2))

    a, b = a.astype(DTYPES[a_type]), b.astype(DTYPES[b_type])
    pairs = (position_in_a, a), (position_in_b, b), (position_in_c, c)
    fragments = [np.ascontiguousarray(x[positions(position, x)]) for position, x in pairs]
    d = np.empty_like(c)
    d[positions(position_in_c, c)] = run(mma_body(a_type, b_type, depth, overflow), *fragments)
    return d


@pytest.mark.parametrize(("type_", "depth"), [("f16", 16), ("bf16", 16), ("tf32", 8)])
def test_mma_of_floats(type_, depth):
    a, b, c = (random.integers(-99, 99, shape) / 8 for shape in [(16, depth), (depth, 8), (16, 8)])
    a[3, 5] = np.nan
    np.testing.assert_array_equal(mma(type_, type_, a, b, c.astype("f4")), a @ b + c)


def test_mma_ignores_the_low_bits_of_tf32():
    a = random.standard_normal((16, 8), "f4")
    found = mma("tf32", "tf32", a, np.eye(8) * (1 + 2**-11), np.zeros((16, 8), "f4"))
    assert (found.view("u4") == a.view("u4") >> 13 << 13).all()


@pytest.mark.parametrize("overflow", ["wrapped", "satfinite"])
@pytest.mark.parametrize("b_type", ["s8", "u8"])
@pytest.mark.parametrize("a_type", ["s8", "u8"])
def test_mma_of_bytes(a_type, b_type, overflow):
    a = random.integers(0, 256, (16, 32)).astype(DTYPES[a_type])
    b = random.integers(0, 256, (32, 8)).astype(DTYPES[b_type])
    c = random.choice(np.array([-(2**31), -7, 12345, 2**31 - 1], "i4"), (16, 8))
    exact = a.astype("i8") @ b.astype("i8") + c
    expected = exact.astype("i4") if overflow == "wrapped" else exact.clip(-(2**31), 2**31 - 1)
    assert (expected != exact).any()
    assert (mma(a_type, b_type, a, b, c, overflow) == expected).all()


def test_rounding_to_tf32_takes_ties_away_from_zero():
    convert = "%y = nvvm.convert.float.to.tf32 %x {rnd = #nvvm.fp_rnd_mode<rna>}\n"
    x = np.array([1 + 2**-11, -1 - 2**-11, 1 + 2**-12, 2 - 2**-20, -np.inf, np.nan], "f4")
    body = load("%x", "%p0", "%t", "f32") + convert + store("%y", "%p0", "%t")
    expected = [1 + 2**-10, -1 - 2**-10, 1, 2, -np.inf, np.nan]
    np.testing.assert_array_equal(run(body, x, threads=len(x)), expected)


def copy(size=4, to="%t", source="%t", source_size="", step=None):
    """From buffer 0."""
    shared, generic, global_ = (next(names) for _ in range(3))
    step = step or f"vector<{size}xi8>"
    return f"""{element(shared, "%shared", to, step)} {element(generic, "%p0", source, step)}
      {global_} = llvm.addrspacecast {generic} : !llvm.ptr to !llvm.ptr<1>
      nvvm.cp.async.shared.global {shared}, {global_}, {size}, cache = ca
        {source_size and f", {source_size}"} : !llvm.ptr<3>, !llvm.ptr<1>{source_size and ", i32"}
    """


def wait(groups=0):
    return f"nvvm.cp.async.wait.group {groups}\n"


@pytest.mark.parametrize("size", [4, 8, 16])
def test_cp_async_fills_up_with_zeros_and_reads_no_more_than_its_source_size(size):
    row = f"vector<{size}xi8>"
    body = load("%n", "%p1", "%t") + copy(size, source_size="%n") + COMMIT + wait()
    body += load("%x", "%shared", "%t", row) + store("%x", "%p2", "%t", row)
    data, counts = random.integers(1, 99, (32, size), "i1"), LANES % (size + 1)
    counts[-2:] = 1, 0
    found = run(body, data.ravel()[: 30 * size + 1], counts, np.ones_like(data))
    assert (found == data * (np.arange(size) < counts[:, None])).all()


def read(base, index, type_="i32"):
    return load(next(names), base, index, type_)


def write(base, index, type_="i32"):
    value = next(names)
    return f"{value} = llvm.mlir.zero : {type_}\n" + store(value, base, index, type_)


def only(thread, body):
    return when("eq", "%t", f"%c{thread}", body)


def ordered_by(fix, first, second, message):
    return first + second, first + fix + second, message


S = "%shared"
# A faulty body, its correct twin, and the message. There are 64 threads and 256 words of each kind.
FAULTS = {
    "past a buffer": (
        write("%p0", "%t", "vector<8xi16>") + BARRIER + read("%p0", "%c256"),
        write("%p0", "%t", "vector<8xi16>") + BARRIER + read("%p0", "%c255"),
        "thread 0: a read of 4 bytes at offset 1024 of buffer 0 is outside its 1024 bytes",
    ),
    "before a buffer": (
        only(9, write("%p1", "%c-1")),
        only(9, write("%p1", "%c0")),
        "thread 9: a write of 4 bytes at offset -4 of buffer 1 is outside",
    ),
    "far from a buffer": (
        read("%p1", "%c2147483647", QUAD),
        read("%p1", "%c63", QUAD),
        "offset 34359738352 of buffer 1 is outside",
    ),
    "partly past shared memory": (
        load("%x", S, "%c253", QUAD, "i32", "{alignment = 4}"),
        load("%x", S, "%c252", QUAD, "i32", "{alignment = 4}"),
        "a read of 16 bytes at offset 1012 of shared memory is outside its 1024 bytes",
    ),
    "misaligned load": (
        load("%x", "%p0", "%t", QUAD, "i64"),
        load("%x", "%p0", "%t", QUAD, "i64", "{alignment = 8}"),
        "thread 1: a read of 16 bytes at offset 8 of buffer 0 is not aligned to 16 bytes",
    ),
    "misaligned ldmatrix": (
        ldmatrix(step="i64"),
        ldmatrix(),
        "thread 1: a read of 16 bytes at offset 8 of shared memory is not aligned to 16",
    ),
    "misaligned cp.async": (
        only(3, copy(16, "%c0", "%c2", step="i32")),
        only(3, copy(16, "%c0", "%c4", step="i32")),
        "thread 3: a read of 16 bytes at offset 8 of buffer 0 is not aligned to 16",
    ),
    "cp.async past a buffer": (
        copy(source="%c256", source_size="%c1"),
        copy(source="%c256", source_size="%c0"),
        "offset 1024 of buffer 0 is outside",
    ),
    "source size": (copy(source_size="%c5"), copy(source_size="%c4"), "has a source size of 5"),
    "read after write": ordered_by(
        BARRIER,
        only(1, write(S, "%c2")),
        only(2, read(S, "%c2")),
        "thread 2: a read of 4 bytes at offset 8 of shared memory races with a write by thread 1",
    ),
    "write after read": ordered_by(
        BARRIER, only(0, read(S, "%c2")), only(40, write(S, "%c2")), "with a read by thread 0"
    ),
    "write after write": ordered_by(
        BARRIER, write(S, "%t"), only(7, write(S, "%c0", QUAD)), "thread 7: .* write by thread 0"
    ),
    "write by the last reader": ordered_by(
        BARRIER, read(S, "%c0"), only(63, write(S, "%c0")), "with a read by another thread"
    ),
    "a shuffle orders no memory": ordered_by(
        BARRIER, write(S, "%t") + shuffle(), read(S, "%c0"), "thread 1: .* write by thread 0"
    ),
    "one byte": ordered_by(
        BARRIER, write(S, "%t", "i8"), only(62, read(S, "%c30", "i16")), "write by thread 60"
    ),
    "ldmatrix hands its row to other lanes": ordered_by(
        BARRIER, write(S, "%t", QUAD), ldmatrix(), "thread 0: .* races with a write by thread 0"
    ),
    "no wait": ordered_by(wait(), copy() + COMMIT + BARRIER, read(S, "%t"), "unfinished cp.async"),
    "no commit": ordered_by(COMMIT, copy(), wait() + read(S, "%t"), "unfinished cp.async"),
    "too short a wait": ordered_by(
        COMMIT, copy() + COMMIT, wait(1) + read(S, "%t"), "unfinished cp.async of thread 0"
    ),
    "no barrier after the wait": ordered_by(
        BARRIER, copy() + COMMIT + BARRIER + wait(), read(S, "%c0"), "with a write by thread 0"
    ),
    "cp.async over what is read": ordered_by(
        BARRIER, only(0, read(S, "%c5")), copy(), "thread 5: a write .* with a read by thread 0"
    ),
    "global race": ordered_by(
        BARRIER, write("%p1", "%t"), read("%p1", "%c9"), "offset 36 of buffer 1 races with a read"
    ),
    "different barriers": (
        when("ult", "%t", "%c32", BARRIER, BARRIER),
        when("ult", "%t", "%c64", BARRIER, BARRIER),
        "thread 0: divergent barrier: thread 32 waits elsewhere",
    ),
    "barrier after an end": (
        when("uge", "%t", "%c1", BARRIER),
        when("uge", "%t", "%c0", BARRIER),
        "thread 1: divergent barrier: thread 0 has ended",
    ),
    "divergent shuffle": (
        when("ult", "%t", "%c40", shuffle()),
        when("ult", "%t", "%c32", shuffle()),
        "thread 32: divergent shfl.sync: thread 40 has ended",
    ),
    "divergent ldmatrix": (
        when("ult", "%t", "%c8", ldmatrix(1)) + BARRIER,
        when("ult", "%t", "%c32", ldmatrix(1)) + BARRIER,
        "thread 0: divergent ldmatrix: thread 8 waits elsewhere",
    ),
    "shuffle's mask": (shuffle(mask="%c3"), shuffle(), "thread 2: the mask of shfl.sync leaves"),
    "division by zero": (
        "%q = arith.remui %c5, %t : i32",
        when("ne", "%t", "%c0", "%q = arith.remui %c5, %t : i32"),
        "thread 0: an integer is divided by zero",
    ),
    "overflowing division": (
        "%n = arith.subi %c-1, %t : i32 %q = arith.divsi %c-2147483648, %n : i32",
        "%n = arith.subi %c-1, %t : i32 %q = arith.divui %c-2147483648, %n : i32",
        "thread 0: a quotient overflows",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_found_and_its_twin_passes(name):
    faulty, correct, message = FAULTS[name]
    neighbours = np.arange(512, dtype=np.int32).reshape(2, 256)
    with pytest.raises(Fault, match=f"^block 0, .*{message}"):
        run(faulty, *neighbours, threads=64)
    run(correct, *neighbours, threads=64)


@pytest.mark.parametrize("base", [S, "%p2"])
def test_random_accesses_race_just_if_a_comparison_of_all_pairs_says_so(base):
    sizes, periods, turns, threads = [1, 2, 4, 8, 16], 3, 2, 3
    kinds = [(access, size) for size in sizes for access in (read, write)]
    choice = "".join(
        when("eq", "%kind", f"%c{i}", access(base, "%at", f"vector<{size}xi8>"))
        for i, (access, size) in enumerate(kinds)
    )
    body = f"""scf.for %i = %c0 to %c{periods * turns * threads} step %c{turns * threads} : i32 {{
      scf.for %j = %t to %c{turns * threads} step %c{threads} : i32 {{
        %n = arith.addi %i, %j : i32
        {load("%kind", "%p0", "%n")} {load("%at", "%p1", "%n")} {choice}
      }} {BARRIER} }}"""
    code, outcomes = compiled(body, 3), []
    for _ in range(1000):
        kind = random.integers(0, len(kinds), (periods, turns * threads), np.int32)
        size, writes, thread = 1 << kind // 2, kind % 2 == 1, np.arange(turns * threads) % threads
        at = random.integers(0, 128 // size, dtype=np.int32)
        races = any(
            thread[i] != thread[j]
            and writes[p, i]
            and -size[p, i] < at[p, i] * size[p, i] - at[p, j] * size[p, j] < size[p, j]
            for p, i, j in np.ndindex(periods, turns * threads, turns * threads)
        )
        with pytest.raises(Fault, match="races") if races else contextlib.nullcontext():
            launch(code, kind, at, ints(32), threads=threads)
        outcomes.append(races)
    assert 0.1 < np.mean(outcomes) < 0.9


def test_mma_needs_a_whole_warp():
    with pytest.raises(Fault, match=r"divergent mma\.sync: thread 20 does not exist"):
        run(mma_body("s8", "s8", 32), ints(128), ints(64), ints(128), threads=20)


def test_a_result_that_overwrites_an_argument_races_unless_each_block_keeps_to_its_own():
    code, x = compiled(load("%x", "%p0", "%b") + store("%x", "%p1", "%b"), 2), ints(9)
    launch(code, x, x, threads=1, blocks=8)
    with pytest.raises(
        Fault, match=r"block 1, thread 0: .* buffer 0 races with a write by block 0"
    ):
        launch(code, x, x[1:], threads=1, blocks=8)


def test_a_misaligned_buffer():
    with pytest.raises(Fault, match="offset 0 of buffer 0 is not aligned to 16 bytes"):
        run(read("%p0", "%c0", QUAD), ints(9)[1:])


def test_tables_and_local_arrays_have_bounds():
    table = "llvm.mlir.global constant @t(dense<[7, 8, 9]> : tensor<3xi32>) : !llvm.array<3 x i32>"
    body = f"""%table = llvm.mlir.addressof @t : !llvm.ptr
      %local = llvm.alloca %c2 x i32 : (i32) -> !llvm.ptr
      {load("%x", "%table", "%t")} {store("%x", "%local", "%b")} {BARRIER}
      {load("%y", "%local", "%b")} {when("eq", "%b", "%c1", store("%y", "%p0", "%t"))}"""
    code = compiled(body, 1, table)
    assert launch(code, ints(3), threads=3, blocks=2).tolist() == [7, 8, 9]
    with pytest.raises(Fault, match=r"thread 3: a read .* is outside its 12 bytes"):
        launch(code, ints(4), threads=4)
    with pytest.raises(Fault, match=r"block 2, thread 0: a write .* is outside its 8 bytes"):
        launch(code, ints(3), threads=3, blocks=3)
    body = "%table = llvm.mlir.addressof @t : !llvm.ptr\n" + write("%table", "%c0")
    with pytest.raises(Fault, match=r"a write .* is not allowed"):
        launch(compiled(body, 1, table), ints(1))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%y = nvvm.read.ptx.sreg.tid.y : i32", "lacks nvvm.read.ptx.sreg.tid.y"),
        ("nvvm.barrier id = %c1", "lacks this form of nvvm.barrier"),
        ("%x = llvm.atomicrmw add %p0, %t monotonic : !llvm.ptr, i32", "lacks llvm.atomicrmw"),
        ("llvm.intr.trap", "lacks llvm.intr.trap"),
    ],
)
def test_what_is_not_simulated_is_refused(body, message):
    with pytest.raises(IRError, match=message):
        compiled(body, 1)


def test_a_bad_launch_is_refused():
    code = compiled("", 1)
    with pytest.raises(ValueError, match="has 1025 threads"):
        launch(code, ints(1), threads=1025)
    with pytest.raises(ValueError, match="takes 1 buffers, not 0"):
        _simulator.load(DeviceKernel("kernel", b"", 1, 0, 1, (4,), code))([])
    with pytest.raises(ValueError, match="not compiled for the simulator"):
        launch(b"", ints(1))


MAIN_LOOP = 'loc("main loop"("model.py":1:1))'


def counted(body, indices, **grid):
    with _simulator.counting() as counts:
        run(body, np.asarray(indices, np.int32), shared=8192, **grid)
    return counts


@pytest.mark.parametrize(
    ("type_", "indices", "conflicts"),
    [
        ("i32", LANES, 0),
        ("i32", LANES * 2, 1),
        ("i32", LANES * 32, 31),
        ("i32", LANES * 33, 0),
        ("i32", LANES % 3 * 32, 2),  # equal words are broadcast
        ("i8", LANES, 0),
        ("i16", LANES * 64, 31),
        ("i64", LANES, 0),
        ("i64", LANES * 2, 2 * 1),
        (QUAD, LANES, 0),
        (QUAD, LANES * 8, 4 * 7),
        (QUAD, LANES * 8 + LANES % 8, 0),
    ],
)
def test_bank_conflicts_of_a_load(type_, indices, conflicts):
    counts = counted(load("%i", "%p0", "%t") + read(S, "%i", type_), indices)
    assert (counts.main_loop, counts.elsewhere) == (Count(0, 0), Count(1, conflicts))


def test_bank_conflicts_in_the_main_loop_are_counted_apart():
    body = ldmatrix(2, location=MAIN_LOOP) + BARRIER + write(S, "%row", QUAD) + BARRIER
    counts = counted(body + copy(16, to="%row", source="%c0") + COMMIT + wait(), LANES * 4)
    assert (counts.main_loop, counts.elsewhere) == (Count(1, 2 * 3), Count(2, 2 * 4 * 3))


def test_bank_conflicts_add_up_over_steps_warps_and_blocks():
    step = when("ult", "%t", "%c40", load("%x", S, "%i", location=MAIN_LOOP))
    body = load("%i", "%p0", "%t") + f"scf.for %k = %c0 to %c5 step %c1 : i32 {{ {step} }}"
    counts = counted(body, np.arange(64) * 32, threads=64, blocks=3)
    assert counts.main_loop == Count(3 * 5 * 2, 3 * 5 * (31 + 7))


def test_a_load_that_declares_little_alignment_counts_as_several():
    body = load("%x", S, "%t", QUAD, attributes="{alignment = 4}")
    assert counted(body, [0]).elsewhere == Count(4, 4 * 3)


def test_other_threads_run_meanwhile_and_a_signal_ends_the_launch():
    code, flags = compiled(only(0, store("%c1", "%p0", "%b")) + BARRIER, 1), ints(1 << 22)

    def interrupt():
        while not flags[0]:
            time.sleep(0.001)
        run(BARRIER, ints(1))
        signal.raise_signal(signal.SIGINT)

    other = threading.Thread(target=interrupt)
    other.start()
    with default_handler(), pytest.raises(KeyboardInterrupt):
        launch(code, flags, threads=256, blocks=len(flags))
    other.join()
    assert not flags[-1]
