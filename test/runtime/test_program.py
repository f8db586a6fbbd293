import resource
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import llvmlite.binding as llvm
import ml_dtypes
import numpy as np
import pytest

from runtime.plans import (
    ACCUMULATE,
    DOUBLE,
    affine_plan,
    arena,
    argument,
    constant,
    floats,
    kernel,
    kernel_text,
    launch,
    map_plan,
    plan,
    prepared,
    result,
)
from sporec_runtime import Program, host_architecture, host_features, launch_count
from sporec_runtime.plan import Buffer, Copy, TensorSpec

X = np.float32([1, 2, 3, 4])


def test_results_are_fresh_and_writable():
    program = Program(map_plan(DOUBLE, 4))
    (first,), (second,) = program.run([X]), program.run((X + 1,))
    assert first.tolist() == [2, 4, 6, 8]
    assert second.tolist() == [4, 6, 8, 10]
    assert first.flags.owndata
    assert first.flags.writeable


def test_scalars_empty_tensors_and_bfloat16():
    specs = (TensorSpec((), "bool"), TensorSpec((3, 0), "int64"), TensorSpec((2,), "bfloat16"))
    copies = tuple(Copy(argument(n), result(n), size) for n, size in enumerate([1, 0, 4]))
    program = Program(plan(arguments=specs, results=specs, tasks=copies))
    given = [np.array(True), np.zeros((3, 0), np.int64), np.array([1.5, -2], ml_dtypes.bfloat16)]
    for actual, expected in zip(program.run(given), given, strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)
    with pytest.raises(TypeError, match="argument 2 must have dtype bfloat16, not float16"):
        program.run([*given[:2], np.float16([1, 2])])


def test_constants():
    program = Program(
        plan(
            kernels=(kernel(DOUBLE, 4),),
            constants=(b"odd", b"", X.tobytes()),
            results=(floats(4),),
            tasks=(launch(0, constant(2), result(0)),),
        )
    )
    assert program.run([])[0].tolist() == [2, 4, 6, 8]


@pytest.mark.parametrize("place", [constant(1), arena(64), prepared(64)])
def test_buffers_are_aligned(place):
    program = Program(
        plan(
            kernels=(kernel(kernel_text("store ptr %b0, ptr %b1"), 1),),
            constants=(b"odd", b"next"),
            arena_bytes=68,
            prepared_bytes=68,
            results=(TensorSpec((), "uint64"),),
            tasks=(launch(0, place, result(0)),),
        )
    )
    assert program.run([])[0] % 64 == 0


def test_setup_runs_when_the_key_changes():
    program = Program(affine_plan(4))

    def weight_seen(weight, key):
        return program.run([np.full(4, weight, np.float32), 0 * X], key)[0][0] / 4

    keys = [("a", 1), ("a", 1), ("a", 2), ("a", 1), None, None, ("a", 1), ("a", 1)]
    assert [weight_seen(n, key) for n, key in enumerate(keys)] == [0, 0, 2, 3, 4, 5, 6, 6]


def test_a_refused_call_does_not_count_as_setup():
    program = Program(affine_plan(4))
    program.run([X, X], "old")
    with pytest.raises(TypeError):
        program.run([X], "new")
    assert np.array_equal(program.run([2 * X, X], "new")[0], 9 * X)


def test_prepared_memory_outlasts_other_programs():
    small, large = Program(affine_plan(4)), Program(affine_plan(1 << 20))
    small.run([X, X], "key")
    ones = np.ones(1 << 20, np.float32)
    assert np.array_equal(large.run([ones, ones])[0], 5 * ones)
    assert np.array_equal(small.run([0 * X, X], "key")[0], 5 * X)


@pytest.mark.parametrize(("items", "launches"), [(0, 0), (1, 1), (4, 1)])
def test_launch_count(items, launches):
    program = Program(map_plan(DOUBLE, items))
    before = launch_count()
    program.run([X[:items]])
    assert launch_count() - before == launches


def test_repeated_runs_touch_no_new_pages():
    count = 1 << 22
    program = Program(replace(affine_plan(count), results=(), tasks=()))
    arguments = [np.ones(count, np.float32)] * 2
    program.run(arguments)
    before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    for _ in range(20):
        program.run(arguments)
    assert resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before < 20


def test_python_threads_share_programs_and_the_arena():
    programs = {count: Program(affine_plan(count)) for count in (100, 5000)}

    def check(seed):
        for count, program in list(programs.items()) * 100:
            weight, x = np.full(count, seed, np.float32), np.arange(count, dtype=np.float32)
            assert np.array_equal(program.run([weight, x], seed)[0], 4 * weight + x)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(check, range(4)))


def accumulation(updated=(1,)):
    """Adds argument 0 to argument 1, twice."""
    return Program(
        plan(
            kernels=(kernel(ACCUMULATE, 4),),
            arguments=(floats(4), floats(4)),
            updated=updated,
            tasks=(launch(0, argument(0), argument(1)),) * 2,
        )
    )


@pytest.mark.parametrize("start", range(9))
def test_a_reader_that_overlaps_an_update_sees_the_old_values(start):
    memory = np.arange(12, dtype=np.float32)
    expected = memory.copy()
    expected[4:8] += 2 * memory[start : start + 4]
    accumulation().run([memory[start : start + 4], memory[4:8]])
    assert np.array_equal(memory, expected)


def test_two_updates_of_the_same_memory_are_refused():
    memory = np.ones(8, np.float32)
    program = accumulation(updated=(0, 1))
    with pytest.raises(ValueError, match="arguments 0 and 1 share memory"):
        program.run([memory[3:7], memory[:4]])
    program.run([memory[4:], memory[:4]])
    assert memory.tolist() == [3] * 4 + [1] * 4


@pytest.mark.parametrize(
    ("second", "error", "message"),
    [
        ([], TypeError, "takes 2 arguments, not 1"),
        ([[1.0] * 4], TypeError, "argument 1 must be a numpy array, not list"),
        ([np.zeros(4)], TypeError, "argument 1 must have dtype float32, not float64"),
        ([np.zeros(4, ">f4")], TypeError, "argument 1 must have dtype float32, not >f4"),
        ([X[:3]], ValueError, r"argument 1 must have shape \(4,\), not \(3,\)"),
        ([X[:, None]], ValueError, r"argument 1 must have shape \(4,\), not \(4, 1\)"),
        ([X[::-1]], ValueError, "argument 1 must be contiguous"),
        ([np.zeros(17, np.uint8)[1:].view(np.float32)], ValueError, "argument 1 must be aligned"),
        ([np.frombuffer(bytes(16), np.float32)], ValueError, "argument 1 .* must be writable"),
    ],
)
def test_bad_arguments(second, error, message):
    with pytest.raises(error, match=message):
        accumulation().run([X, *second])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"architecture": "riscv64"}, f"for riscv64, but this machine is {host_architecture()}"),
        ({"features": ("sve9", *host_features(), "avx1024")}, "machine lacks: sve9, avx1024$"),
        ({"tasks": (launch(2),)}, "names kernel 2, but has 2"),
        ({"tasks": (launch(-1),)}, "negative size or position -1"),
        ({"tasks": (launch(0, argument(2)),)}, "names argument 2, but has 2"),
        ({"tasks": (launch(0, result(1)),)}, "names result 1, but has 1"),
        ({"tasks": (launch(0, constant(0)),)}, "names constant 0, but has 0"),
        ({"tasks": (launch(0, arena(128)),)}, "arena offset 128, but has 80 bytes"),
        ({"tasks": (launch(0, prepared(4)),)}, "prepared offset 4 is not a multiple of 64"),
        ({"tasks": (launch(0, Buffer(9, 0)),)}, "unknown space 9"),
        ({"tasks": (Copy(arena(64), arena(0), 17),)}, "copies 17 bytes where 16 fit"),
        ({"tasks": (Copy(arena(0), result(0), 17),)}, "copies 17 bytes where 16 fit"),
        ({"tasks": (Copy(arena(0), argument(1), 4),)}, "does not list as updated"),
        ({"tasks": (Copy(arena(0), constant(0), 1),), "constants": (b"a",)}, "into constant 0"),
        ({"setup": (launch(0, argument(1)),)}, "argument 1, which is not a parameter"),
        ({"setup": (launch(0, result(0)),)}, "setup uses result 0"),
        ({"updated": (2,)}, "names argument 2, but has 2"),
        ({"parameters": (0, 0)}, "lists argument 0 twice"),
        ({"results": (TensorSpec((4,), "object"),)}, "unknown dtype 'object'"),
        ({"results": (floats(2**40, 2**40),)}, "impossible shape"),
    ],
)
def test_bad_plans(change, message):
    with pytest.raises(ValueError, match=message):
        Program(replace(affine_plan(4), **change))


@pytest.mark.parametrize(
    "change",
    [
        {"arena_bytes": 2**46},
        {"prepared_bytes": 2**46},
        {"results": (floats(2**44),)},
        {"kernels": (kernel(DOUBLE, 4, scratch_bytes=2**46),) * 2},
    ],
)
def test_an_impossible_allocation_is_a_memory_error(change):
    with pytest.raises(MemoryError, match=f"cannot allocate {2**46} bytes"):
        Program(replace(affine_plan(4), **change)).run([X, X])
    assert np.array_equal(Program(affine_plan(4)).run([X, X])[0], 5 * X)


def test_the_host_is_described_as_llvm_describes_it():
    targeted = {"sse2", "sse4.2", "avx", "avx2", "fma", "f16c", "bmi", "bmi2", "neon", "dotprod"}
    targeted |= {"bf16", "avxvnni"}
    targeted |= {f"avx512{part}" for part in ("f", "vl", "bw", "dq", "vnni", "bf16")}
    present = llvm.get_host_cpu_features()
    assert host_features() == {name for name in targeted if present.get(name)}
    assert host_architecture() == llvm.get_process_triple().split("-")[0]
