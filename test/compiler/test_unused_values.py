"""A value that nothing used has no part in a gradient, even where its derivative is infinite."""

import numpy as np
import pytest

from compiler.control_flow import sqrt
from compiler.programs import run
from compiler.transforming import branch, constant, grad, in_context, jvp, loop, value_of, vmap

context = pytest.fixture(autouse=True)(in_context)


def first(a, _):
    return [a]


def second(_, b):
    return [b]


def steps(n, step, carried, *captured):
    def counted(i, n, *rest):
        return [i + 1, n, *step(i, *rest)]

    return loop(lambda i, n, *_: i < n, counted, [constant(0), n, *carried], *captured)[2:]


# Each is x * x for n = 0, and uses the root for n = 1.
def chosen(x, n):
    return branch(n > 0, first, second, sqrt(x) * 3, x * x)[0]


def otherwise(x, n):
    return branch(n < 1, second, first, sqrt(x), x * x)[0]


def nested(x, n):
    def inner(n, root, square):
        return branch(n > 0, first, second, root, square)

    return branch(n < 2, inner, lambda n, root, square: [root], n, sqrt(x), x * x)[0]


def twice(x, n):
    root = sqrt(x)
    (y,) = branch(n > 0, first, second, root, x * x)
    return branch(n > 1, first, second, root, y)[0]


def from_a_branch(x, n):
    root, square = branch(n < 2, lambda x: [sqrt(x), x * x], lambda x: [x, x], x)
    return branch(n > 0, first, second, root, square)[0]


def no_step(x, n):
    return steps(n, lambda _, y, root: [y + root], [x * x], sqrt(x))[0]


def overwritten(x, n):
    return steps(1 - n, lambda _, y, x: [x * x], [sqrt(x)], x)[0]


def within_a_loop(x, n):
    def step(i, y, root):
        return branch(i > 0, first, second, root, y)

    return steps(n + 1, step, [x * x], sqrt(x))[0]


def for_the_next_step(x, n):
    return steps(n + 1, lambda _, y, term, x: [y + term, sqrt(x)], [x.like(0), x * x], x)[0]


BRANCHES = [chosen, otherwise, nested, twice, from_a_branch]
LOOPS = [no_step, overwritten, within_a_loop, for_the_next_step]
X, NONE, ONE = np.array([0.0, -1.0, 4.0]), np.array(0), np.array(1)


@pytest.mark.parametrize("program", BRANCHES + LOOPS)
def test_first_order(program):
    assert value_of(grad(program), X, NONE).tolist() == [0, -2, 8]
    used = value_of(grad(program), X, ONE)
    np.testing.assert_array_equal(used, value_of(jvp(program), X, ONE))
    assert np.isposinf(used[0])


@pytest.mark.parametrize("outer", [grad, jvp])
@pytest.mark.parametrize("program", BRANCHES)
def test_second_order(program, outer):
    assert value_of(outer(grad(program)), X, NONE).tolist() == [2, 2, 2]


@pytest.mark.parametrize("program", [nested, within_a_loop])
def test_compiled_for_each_example(program):
    xs, ns = np.stack([X, X]), np.array([0, 1])
    (actual,) = run(lambda xs, ns: [vmap(grad(program), 0, 1)(xs, ns)], xs, ns)
    np.testing.assert_array_equal(actual, [[0, -2, 8], value_of(grad(program), X, ONE)])
