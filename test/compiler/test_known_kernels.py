"""A kernel is lowered once, whichever program it is part of."""

import dataclasses
import sys

import numpy as np
import pytest

import sporec_runtime
from compiler.programs import HOST, compile_function, run
from sporec_dialects import new_context, ops
from sporec_dialects.mlir import ir
from sporec_passes import compile_module, compiling, known_kernels
from sporec_passes.targets import cpu

X = np.arange(16, dtype=np.float32).reshape(4, 4)


@pytest.fixture
def lowered(monkeypatch, tmp_path):
    monkeypatch.setenv("SPOREC_CACHE_DIR", str(tmp_path))
    seen, lower_kernel = [], cpu.lower_kernel
    monkeypatch.setattr(cpu, "lower_kernel", lambda *given: seen.append(lower_kernel(*given)))
    return seen


def squared(x):
    return ops.MatMul(0, 1)(x, x)


def test_a_kernel_is_shared_among_programs_and_kept_on_disk(lowered, monkeypatch, tmp_path):
    np.testing.assert_array_equal(run(lambda x: [squared(x)], X), [X @ X])
    count = len(lowered)
    known_kernels._known.clear()
    y, total = run(lambda x: [squared(squared(x)), x.sum([0])], X)
    np.testing.assert_array_equal(y, X @ X @ X @ X)
    np.testing.assert_array_equal(total, X.sum(0))
    new = len(lowered) - count
    with monkeypatch.context() as patch:
        patch.setenv("SPOREC_CACHE_DIR", str(tmp_path / "empty"))
        run(lambda x: [squared(squared(x)), x.sum([0])], X)
    assert 0 < new < len(lowered) - count - new
    known_kernels._known.clear()
    lowered.clear()
    np.testing.assert_array_equal(run(lambda x: [squared(x)], X), [X @ X])
    assert not lowered


def test_kernels_that_differ_in_little_are_told_apart(lowered):
    for number in (0.0, -0.0, 2.0):
        (result,) = run(lambda x, number=number: [x * number], X)
        assert result.tobytes() == (X * np.float32(number)).tobytes()
    np.testing.assert_array_equal(run(lambda x, y: [x * y - x], X, -X), [-X * X - X])
    np.testing.assert_array_equal(run(lambda x, y: [x * y - y], X, -X), [-X * X + X])
    count = len(lowered)
    run(lambda x: [x * 2], X, target=dataclasses.replace(HOST, threads=HOST.threads + 1))
    assert len(lowered) == count + 1


def test_a_known_program_runs_no_pass(lowered, monkeypatch):
    plan = compile_function(lambda x: [squared(x) + 1], [X]).plan
    monkeypatch.setattr(compiling, "_planned", None)
    assert compile_function(lambda x: [squared(x) + 1], [X]).plan == plan
    with pytest.raises(TypeError, match="not callable"):
        compile_function(lambda x: [squared(x) + 2], [X])


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_compile_shows_a_terminal_its_progress(lowered, monkeypatch, capsys, is_terminal):
    monkeypatch.setattr(known_kernels, "_PATIENCE", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    interval = sys.getswitchinterval()
    run(lambda x: [squared(x), x.sum([0]), x.sum([0, 1])], X)
    assert ("sporec compiles:  33%" in capsys.readouterr().err) == is_terminal
    assert (len(lowered), sys.getswitchinterval()) == (3, interval)


@pytest.mark.parametrize("stage", ["simplified", "fused", "cpu"])
def test_the_plan_is_that_of_the_stages(stage):
    direct = compile_function(lambda x: [squared(squared(x) + 1).sum([0])], [X])
    with new_context(), ir.Location.unknown():
        staged = compile_module(ir.Module.parse(direct.ir(stage)), HOST).plan
    assert (staged.tasks, staged.arena_bytes) == (direct.plan.tasks, direct.plan.arena_bytes)
    for plan in (direct.plan, staged):
        (result,) = sporec_runtime.Program(plan).run([X])
        np.testing.assert_array_equal(result, ((X @ X + 1) @ (X @ X + 1)).sum(0))
