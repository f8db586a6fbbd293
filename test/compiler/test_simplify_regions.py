"""What simplifying does to branches and loops."""

import numpy as np
import pytest

from compiler.control_flow import PROGRAMS, XS, W, X, sin
from compiler.transforming import (
    branch,
    check_form,
    constant,
    count_of,
    function_of,
    grad,
    in_context,
    loop,
    lowered,
    scan,
    total,
    value_of,
)
from sporec_dialects import ops
from sporec_dialects.interpreter import interpret
from sporec_dialects.tensors import BOOL, F64
from sporec_passes.autodiff import autodiff
from sporec_passes.simplify import simplify

context = pytest.fixture(autouse=True)(in_context)


@pytest.mark.parametrize("program", PROGRAMS)
def test_values_stay(program):
    expanded = autodiff(function_of(grad(program), X, W))
    simplified = check_form(simplify(expanded))
    for x in XS:
        np.testing.assert_array_equal(interpret(simplified, [x, W]), interpret(expanded, [x, W]))


def test_a_branch_takes_each_varying_operand_once():
    def build(x, w):
        def then(a, b, one, unused):
            return [sin(a) * sin(b) * one, sin(unused), a]

        def otherwise(a, b, one, unused):
            return [a, unused, b]

        first, _, same = branch(total(x) > 0, then, otherwise, -x, -x, x.like(1), w)
        return first, same

    first, same = lowered(build, X, W).results
    assert (first.operands[1:], first.node.results) == ((same,), (first,))
    assert [node.op for node in first.op.then.nodes()] == [sin, ops.Mul()]


def test_a_constant_condition_chooses():
    def inner(flag, x):
        return branch(flag, lambda x: [x], lambda x: [sin(x)], x)

    function = lowered(lambda x: branch(total(x) > 0, inner, inner, constant(True, BOOL), x), X)
    assert function.results == function.arguments


def test_a_loop_carries_only_what_changes_and_matters():
    def build(x, w):
        def step(i, y, feeds, dead, steady, one):
            return [
                i + 1,
                y + feeds * one,
                feeds * steady,
                sin(dead + y),
                steady,
                one * one.like(1),
            ]

        results = loop(lambda i, *_: i < 3, step, [constant(0), x, x, x, w, x.like(1)])
        return results[1], results[4]

    function = lowered(build, X, W)
    y, steady = function.results
    assert (len(y.node.results), y.operands[4:]) == (4, (steady,))
    assert steady is function.arguments[1]
    assert (count_of(ops.Sin, function), count_of(ops.Mul, function)) == (0, 1)
    np.testing.assert_allclose(value_of(build, X, W), X * (2 + W + W * W))


def test_a_loop_that_never_starts():
    def build(x):
        return loop(lambda i, x: i < 0, lambda i, x: [i + 1, sin(x)], [constant(0), x])[1]

    function = lowered(build, X)
    assert function.results == function.arguments


def test_a_scan_drops_unused_sequences():
    def build(x, w):
        return scan(lambda s, a, b: [s + b, sin(a), b], [constant(0, F64)], [x, w])[1]

    (y,) = lowered(build, X, W).results
    assert (y.op.carried, y.op.sliced, len(y.node.results)) == (0, 1, 1)


def test_a_bad_constant_index_raises_only_if_reached():
    def build(x):
        def checked(i):
            return [ops.InRange(2, "here")(i)]

        return branch(x > 0, checked, lambda i: [i], constant(5))

    assert value_of(build, -1.0) == 5
    with pytest.raises(IndexError, match="here: index 5"):
        value_of(build, 1.0)
