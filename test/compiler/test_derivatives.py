"""Grad and Jvp through control flow and the ops that steer them, against finite differences."""

import itertools
import time
import timeit

import numpy as np
import pytest

from compiler import control_flow
from compiler.control_flow import PROGRAMS, XS, W, X, growing, nested, scanning, sin, sqrt
from compiler.programs import unfolded
from compiler.test_ops import DIFFERENTIABLE
from compiler.transforming import (
    assert_near,
    body_of,
    branch,
    callable_of,
    constant,
    count_of,
    function_of,
    grad,
    in_context,
    jvp,
    loop,
    lowered,
    printed,
    shown,
    slope,
    slopes,
    total,
    value_of,
)
from sporec_dialects import IRError, ops
from sporec_dialects.tensors import F64, I32
from sporec_passes.autodiff import autodiff
from sporec_passes.simplify import simplify

context = pytest.fixture(autouse=True)(in_context)


def check_step(f, transform, at, *points):
    """The transform of f, against differences of f."""
    plain, derived = (callable_of(g, *points[0]) for g in (f, transform(f, at)))
    for point in points:
        expected = slopes(plain, point, at) if transform is grad else slope(plain, point, at, 1)
        assert_near(derived(*point), expected)


@pytest.mark.parametrize("row", DIFFERENTIABLE, ids=str)
def test_tangent_of_each_op(row):
    op, arrays = row.op_for(F64), row.inputs(F64)
    rng = np.random.default_rng(1)
    positions = [at for at, x in enumerate(arrays) if x.dtype == F64]
    tangents = [rng.uniform(-1, 1, arrays[at].shape) for at in positions]

    def build(*arguments):
        operands, seeds = arguments[: len(arrays)], arguments[len(arrays) :]
        variables = [operands[at] for at in positions]
        return ops.Jvp(1).results(*unfolded(op, *operands), *variables, *seeds)

    parts = [slope(op.run, arrays, at, t, 1e-6) for at, t in zip(positions, tangents, strict=True)]
    assert_near(value_of(build, *arrays, *tangents), np.asarray(sum(parts)))


@pytest.mark.parametrize("transform", [grad, jvp])
@pytest.mark.parametrize("program", PROGRAMS)
def test_first_order(program, transform):
    for at in (0, 1):
        check_step(program, transform, at, *((x, W) for x in XS))


@pytest.mark.parametrize("program", PROGRAMS)
def test_second_order(program):
    for inner, outer in itertools.product([grad, jvp], repeat=2):
        check_step(inner(program, 1), outer, 0, (X, W))


@pytest.mark.parametrize("program", [growing, scanning, control_flow.customised])
def test_third_order(program):
    for first, second, third in itertools.product([grad, jvp], repeat=3):
        check_step(second(first(program), 1), third, 0, (X, W))


def test_third_order_through_nested_loops():
    check_step(grad(grad(nested), 1), grad, 0, (X, W))


@pytest.mark.parametrize("transform", [grad, jvp])
def test_a_carried_value_that_only_decides_adds_no_nan(transform):
    def f(x):  # the root of 0 has no finite slope
        def step(error, x):
            return [sqrt(x - x) + error - 1, x * 3]

        return loop(lambda error, x: error > 0, step, [x, x])[1]

    assert value_of(transform(f), 1.5) == 9


def test_a_transform_within_a_body():
    def f(x, w):
        return loop(
            lambda i, *_: i < 2,
            lambda i, x, w: [i + 1, x - grad(growing)(x, w) * 0.1],
            [constant(0), x],
            w,
        )[1]

    check_step(f, grad, 1, (X, W))


def test_a_variable_is_apart_from_its_operand():
    assert value_of(grad(lambda x: x * grad(lambda y: x + y)(x)), 5.0) == 1
    assert value_of(jvp(lambda x: x * jvp(lambda y: x * y)(x)), 5.0) == 10


def test_two_pullbacks_share_one_record():
    def build(x, w):
        x = ops.Watch()(x)
        y = growing(x, w)
        return ops.Grad(1).results(y, w, x)[0] + ops.Grad(1).results(y, 1 - w, x)[0]

    assert_near(value_of(build, X, W), value_of(grad(growing), X, W))
    assert count_of(ops.Scan, lowered(build, X, W)) == 3


@pytest.mark.parametrize(
    ("program", "transform", "whiles", "scans"),
    [
        (growing, grad, 1, 2),
        (scanning, grad, 0, 2),
        (growing, jvp, 1, 0),
        (scanning, jvp, 0, 1),
        (nested, jvp, 2, 0),
    ],
)
def test_the_value_comes_from_a_loop_that_the_derivative_needs(program, transform, whiles, scans):
    def build(x, w):
        values = []
        derivative = transform(lambda x, w: values.append(program(x, w)) or sin(values[0]))(x, w)
        return values[0], derivative

    function = lowered(build, X, W)
    assert (count_of(ops.While, function), count_of(ops.Scan, function)) == (whiles, scans)
    assert_near(value_of(build, X, W), value_of(program, X, W))


def test_a_tangent_made_from_the_loop_s_own_result():
    def build(x, w):
        x = ops.Watch()(x)
        y = growing(x, w)
        return ops.Jvp(1).results(y, x, y)[0] + y

    plain = callable_of(growing, X, W)
    assert_near(value_of(build, X, W), slope(plain, (X, W), 0, plain(X, W)) + plain(X, W))


@pytest.mark.parametrize("transform", [grad, jvp, lambda f: grad(jvp(grad(f)))])
def test_prints_are_not_repeated(transform):
    def step(token, x):
        return branch(x > 2, lambda t, x: [shown(t, x), x * x], lambda t, x: [t, x * 2], token, x)

    def build(x):
        tokens = []

        def f(x):
            token, y = loop(lambda _, x: x < 50, step, [constant(0, I32), x])
            token, y = ops.Recompute(body_of(step, [token, y])).results(token, y)
            tokens.append(token)
            return y

        return transform(f)(x), tokens[0]

    assert printed(build, 1.5) == [3, 9, 81]


@pytest.mark.parametrize("transform", [grad, jvp])
def test_reassigned(transform):
    def f(x):
        new = ops.Reassigned()(x, x * 10)
        return new * new

    assert (value_of(f, 2.0), value_of(transform(f), 2.0)) == (400, 40)


@pytest.mark.parametrize("transform", [grad, jvp])
def test_a_custom_gradient_replaces_the_true_one(transform):
    def f(x, w):
        y, n = x * x * w, constant(3)
        backward = body_of(lambda x, n, y, dy, w: [dy * w * n.cast(F64), n], [x, n, y, y, w])
        return ops.CustomGradient(backward, 2, 1).results(x, n, y, w)[0]

    assert value_of(transform(f), 2.0, 5.0) == 15
    assert value_of(transform(f, 1), 2.0, 5.0) == 0


def test_recomputed_work_is_not_merged():
    def build(x):
        x = ops.Watch()(x)
        (y,) = ops.Recompute(body_of(lambda x: [sin(ops.Exp()(x))], [x])).results(x)
        return y, *ops.Grad(1).results(y, y, x)

    assert count_of(ops.Exp, simplify(lowered(build, X))) == 2


def on_host(x):
    return ops.HostCall("twice", "", (x.type,)).results(x)[0]


@pytest.mark.parametrize("transform", [grad, jvp])
def test_a_host_call_has_no_gradient(transform):
    def f(x):
        return loop(lambda x: x < 9, lambda x: [on_host(x)], [x])[0]

    with pytest.raises(IRError, match=r"model.py:7: .*'twice' has no gradient; give it a bprop"):
        lowered(transform(f), 1.0)


@pytest.mark.parametrize("transform", [grad, jvp])
def test_a_host_call_whose_gradient_is_not_needed(transform):
    def f(x):
        y = loop(lambda n, y: n < 5, lambda n, y: [on_host(n), y * 3], [x, x])[1]
        return y * on_host(ops.StopGradient()(x)) + ops.StopGradient()(on_host(x))

    assert value_of(transform(f), 2.0, host=lambda name, payload, xs: [xs[0] * 2]) == 36


def chain_step(x):
    return sin(x * x + x) - x * 0.5


def branch_step(x):
    return branch(total(x) > 0, lambda x: [sin(x)], lambda x: [x], x)[0]


@pytest.mark.parametrize("step", [chain_step, branch_step, grad(sin)])
def test_time_is_linear(step):
    def seconds(length):
        def chain(x):
            for _ in range(length):
                x = step(x)
            return x

        function = function_of(grad(chain), X)
        # Unlike a plain clock, timeit leaves out the collector, whose cost depends on other tests.
        return timeit.timeit(
            lambda: simplify(autodiff(function)), timer=time.process_time, number=1
        )

    assert seconds(2000) < 24 * seconds(250)  # 8 if linear, 64 if quadratic
