"""Users' rules. Most here change the meaning, so that the results show where they applied."""

import numpy as np
import pytest

import sporec_runtime
from compiler.programs import compile_function, gradients, run, unfolded
from sporec_dialects import Function, IRError, Literal, TensorType, Value, new_context, ops
from sporec_dialects.interpreter import interpret
from sporec_dialects.mlir import ir
from sporec_dialects.tensors import F32, I32
from sporec_passes import patterns
from sporec_passes.matching import PatternError

X = np.arange(1, 7, dtype=F32).reshape(2, 3)
Y = X[::-1] * 3


@pytest.fixture(autouse=True)
def no_rules_left():
    yield
    for rule in patterns.rules():
        patterns.unregister(rule)


def traced(build, *like):
    arguments = [Value(TensorType(x.shape, x.dtype)) for x in like]
    return Function("main", arguments, list(build(*arguments)))


def rewritten(build, *arrays):
    with new_context(), ir.Location.file("model.py", 7, 1):
        return interpret(patterns.apply_patterns(traced(build, *arrays)), arrays)


def square_to_cube():
    return patterns.rule(lambda x: x * x, name="cube")(lambda x: ops.Pow()(x, x.like(3)))


def test_a_compilation_applies_rules_before_autodiff_until_they_are_unregistered():
    def build(x, y):
        return [x * x, x * y, *gradients(x * x, x, x)]

    before = patterns.version()
    rule = square_to_cube()
    during = patterns.version()
    np.testing.assert_allclose(run(build, X, Y), [X**3, X * Y, 3 * X**3], rtol=1e-6)
    patterns.unregister(rule)
    np.testing.assert_array_equal(run(build, X, Y), [X**2, X * Y, 2 * X**2])
    assert len({before, during, patterns.version()}) == 3


def test_stages_show_the_rules_of_their_compilation():
    without = compile_function(lambda x: [x * x], [X])
    square_to_cube()
    with_rule = compile_function(lambda x: [x * x], [X])
    assert "ms.pow" not in without.ir("fused")
    patterns.unregister("cube")
    assert "ms.pow" in with_rule.ir("fused")
    np.testing.assert_allclose(sporec_runtime.Program(with_rule.plan).run([X])[0], X**3, rtol=1e-6)


def test_rules_apply_inside_bodies():
    def recomputed(build):
        return lambda x: ops.Recompute(traced(build, x)).results(x)

    square_to_cube()
    np.testing.assert_array_equal(rewritten(recomputed(recomputed(lambda x: [x * x])), X), [X**3])


def test_numbers_match_at_any_type_and_through_a_broadcast():
    def build(x, n):
        two = ops.Constant(Literal.splat(2, F32))()
        return [x * unfolded(ops.Broadcast((), x.shape), two)[0], x * 3, n * 2]

    patterns.rule(lambda x: x * 2, name="negate")(lambda x: -x)
    results = rewritten(build, X, X.astype(I32))
    np.testing.assert_array_equal(results, [-X, 3 * X, -X])


def test_attributes_match_and_may_depend_on_shapes():
    @patterns.rule(lambda x: x.sum([len(x.shape) - 1]))
    def last_axis(x):
        return ops.Reduce("max", (len(x.shape) - 1,))(x)

    z = np.stack([X, Y])
    last, middle = rewritten(lambda z: [z.sum([2]), z.sum([1])], z)
    np.testing.assert_array_equal(last, z.max(2))
    np.testing.assert_array_equal(middle, z.sum(1))


def test_a_condition_and_a_shared_intermediate():
    @patterns.rule(lambda x, y: -(x + y), when=lambda x, y: y.literal is None)
    def first(x, y):
        return x

    def build(x, y):
        total = x + y
        return [-total, total, -(x + 1)]

    np.testing.assert_array_equal(rewritten(build, X, Y), [X, X + Y, -(X + 1)])


def test_rules_apply_to_what_rules_make():
    patterns.rule(lambda x, y: x - y, name="as-sum")(lambda x, y: x + -y)
    patterns.rule(lambda x: -x, name="tenfold")(lambda x: x * 10)
    np.testing.assert_array_equal(rewritten(lambda x, y: [x - y], X, Y), [X + 10 * Y])


def test_examples_suit_a_pattern_that_floats_do_not():
    with pytest.raises(PatternError, match="rule 'xor': the pattern fails on its `examples`"):
        patterns.rule(lambda x: ops.Xor()(x, x), name="xor")(lambda x: x)
    n = X.astype(I32)
    patterns.rule(lambda x: ops.Xor()(x, x), name="xor", examples=[n])(lambda x: x)
    np.testing.assert_array_equal(rewritten(lambda x: [ops.Xor()(x, x)], n), [n])


@pytest.mark.parametrize(
    ("replacement", "message"),
    [
        (lambda x, y: x.cast(I32), r"cannot replace float32\[2, 3\] with int32\[2, 3\]"),
        (lambda x, y: 1, "must give a Value, got int"),
        (lambda x, y: x.reshape(7), "raised ShapeError"),
        (lambda x: x, "raised TypeError"),
        (lambda x, y: x * Value(x.type), "uses a value of another function"),
        (lambda x, y: y + x, "is still matching"),
        (lambda x, y: (x + y) + (y + x), "is still matching"),
    ],
)
def test_a_bad_replacement_is_named(replacement, message):
    patterns.rule(lambda x, y: x + y, name="bad")(replacement)
    with pytest.raises(IRError, match=f"^model.py:7: rule 'bad' {message}"):
        rewritten(lambda x, y: [x + y], X, Y)


@pytest.mark.parametrize(
    ("pattern", "name", "message"),
    [
        (lambda x: x, "bare", "must give the only result of an op"),
        (lambda x, y: -x, "unused", "must use each of its variables"),
        (lambda x: -x, None, "needs a name"),
        (lambda x: -x, "ms-fuse", "needs a name"),
        (lambda x: -x, "cube", "already a rule 'cube'"),
    ],
)
def test_a_bad_rule_is_refused(pattern, name, message):
    square_to_cube()
    with pytest.raises(PatternError, match=message):
        patterns.rule(pattern, name=name)(lambda x: x)
    assert [rule.name for rule in patterns.rules()] == ["cube"]
    with pytest.raises(PatternError, match="no rule 'other'"):
        patterns.unregister("other")
