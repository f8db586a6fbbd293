"""Edited stages run if their tiles are independent, and are refused otherwise."""

import re

import numpy as np
import pytest

import sporec_passes
import sporec_runtime
from compiler.programs import compile_function
from compiler.test_schedules import (
    ATTENTION,
    TARGET,
    attention_step,
    convolution_step,
    exact,
    normal,
    spread,
)
from sporec_dialects import IRError, new_context, ops
from sporec_dialects.mlir import ir

(X,) = normal((960, 500))

pytestmark = pytest.mark.cpu_only


def softmax(x):
    weights = ops.Exp()(x - spread(ops.Reduce("max", (1,))(x), x))
    return [weights / spread(weights.sum([1]), x)]


def run_text(text, arrays):
    with new_context(), ir.Location.unknown():
        compiled = sporec_passes.compile_module(ir.Module.parse(text), TARGET)
    return sporec_runtime.Program(compiled.plan).run(arrays)


def edited(pattern, replacement):
    text, count = re.subn(pattern, replacement, compile_function(softmax, [X], TARGET).ir("fused"))
    assert count
    return text


@pytest.mark.parametrize(
    ("build", "arrays"),
    [
        (attention_step, ATTENTION),
        (convolution_step, normal((6, 20, 20, 64), (3, 3, 64, 64), (6, 20, 20, 64))),
    ],
)
def test_the_compilers_own_stages_replay(build, arrays):
    compiled = compile_function(build, arrays, TARGET)
    text = compiled.ir("fused")
    assert '"ms.stage"' in text
    expected = sporec_runtime.Program(compiled.plan).run(arrays)
    np.testing.assert_equal(run_text(text, arrays), expected)


def test_other_sizes_of_tiles_run():
    results = run_text(edited(r"(sizes = array<i64:) 2", r"\1 5"), [X])
    np.testing.assert_allclose(results, exact(softmax, [X]), rtol=1e-5)


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        (r"(sizes = array<i64:) 2", r"\1 7", "cannot cut axis 0 in 7"),
        (r"(number = 1 : i64, sizes = array<i64:) 2", r"\1 5", "sizes of the other stages"),
        ("0>, number = 1", "4>, number = 1", "cannot cut axis 4"),
        ("0>, number = 1", "1>, number = 1", "reads what another tile writes"),
        ("number = 0", "number = 7", "higher number than what it reads"),
        ("number = 2", "number = 1", "a result of another shape"),
        (r'"ms.stage"(\(%\d+\)) {[^}]*number = 3[^}]*}', r'"ms.neg"\1', "must mark every result"),
    ],
)
def test_unsound_stages_are_refused(pattern, replacement, message):
    with pytest.raises(IRError, match=message):
        run_text(edited(pattern, replacement), [X])
