"""Writes happen in program order, through views, and mean the same compiled and eager."""

import numpy as np
import pytest

import sporec as ms
from sporec import nn, ops

pytestmark = pytest.mark.filterwarnings("error")
X = np.arange(6.0).reshape(2, 3) - 1.5


@pytest.fixture(params=[lambda f: f, ms.jit], ids=["eager", "jit"])
def wrap(request):
    return request.param


def through_an_alias(x):
    a = x * 1
    b = a
    b[0] = 7
    return a * x


def through_views(x):
    a = x * x
    a[0][1] = x[1, 1]
    a.T[2] = a[:, 0] * 3
    a.reshape(3, 2)[1:, ::-1][0, 0] *= x[0, 0]
    return a


def views_see_later_writes(x):
    a = x * 2
    row, columns, before = a[1], a.T, a[1] * 1
    a[1, ::2] = x[0, :2] ** 2
    return row * before + columns[:, 1]


def copies_do_not(x):
    a = x * 2
    picked, flat, same = a[[0]], a.T.reshape(6), a.astype(a.dtype)
    a[0] = 0
    flat[0] = 9
    return picked + flat[:3] + same + a


def through_views_that_undo_each_other(x):
    a = x * x
    a[:, ::-1][:, ::-1].reshape(6)[1] = x[1, 1]
    a.T[:, 1].reshape(3, 1)[0] = 5
    a.T.T.reshape(3, 2)[2] *= 2
    return a


def overlapping(x):
    a = x * 1
    a[:, 1:] = a[:, :-1]
    a[0], a[1] = a[1], a[0]  # both are views, so that this does not swap
    return a * a


def to_the_argument(x):
    x[0] = x[1] * 2
    if x.sum() > 0:
        x[1, 0] = 5
    return x * x


@pytest.mark.parametrize(
    "program",
    [
        *(through_an_alias, through_views, views_see_later_writes, copies_do_not, overlapping),
        *(to_the_argument, through_views_that_undo_each_other),
    ],
)
def test_writes_mean_what_they_do_in_numpy(program, wrap):
    given, array = ms.Tensor(X), X.copy()
    value, gradient = wrap(ms.value_and_grad(program))(given)
    np.testing.assert_allclose(value.asnumpy(), program(array))
    np.testing.assert_array_equal(given.asnumpy(), array)
    moves = np.eye(6).reshape(6, 2, 3) * 1e-6
    slope = [(program(X + h) - program(X - h)).sum() / 2e-6 for h in moves]
    np.testing.assert_allclose(gradient.asnumpy().ravel(), slope, atol=1e-6)


def test_an_operator_rebinds_a_tensor_and_a_method_writes_to_it(wrap):
    def fn(x):
        a = x * 1
        b = a
        b += 1
        a[0].add_(10, alpha=2).mul_(2)
        a[1].zero_()
        return a, b

    a, b = wrap(fn)(ms.Tensor([1.0, 2.0, 3.0]))
    assert (a.tolist(), b.tolist()) == ([42, 0, 3], [2, 3, 4])
    with pytest.raises(TypeError, match=r"test_side_effects.py:\d+: add_ cannot store its float32"):
        ms.Tensor([1]).add_(0.5)


@pytest.mark.parametrize("size", [2, 300])
def test_a_result_may_overlap_its_source(wrap, size):
    array = np.arange(size * size, dtype=np.float32).reshape(size, size)
    p = ms.Parameter(array)
    row = p[0]
    wrap(lambda: ops.assign(p, p.T))()
    np.testing.assert_array_equal(p.asnumpy(), array.T)
    np.testing.assert_array_equal(row.asnumpy(), array[:, 0])


def test_a_plain_tensor_outside_is_read_and_written_at_each_call(wrap):
    buffer = ms.Tensor(np.zeros(3, np.float32))
    earlier = ms.Tensor(buffer)

    @wrap
    def push(x):
        buffer[1:] = buffer[:-1]
        buffer[0] = x
        return buffer.sum()

    assert [push(ms.Tensor(x)).item() for x in (1.0, 2.0)] == [1, 3]
    buffer[2] = buffer[1] = 10
    assert push(ms.Tensor(4.0)).item() == 16
    assert (buffer.tolist(), earlier.tolist()) == ([4, 2, 10], [0, 0, 0])


def test_one_tensor_under_two_names():
    def fn(a, b):
        a[0] = 5
        return b * 1

    compiled, x = ms.jit(fn), ms.Tensor([1.0, 2.0])
    assert compiled(ms.Tensor(x), x).tolist() == [1, 2]
    with pytest.warns(UserWarning, match="gets twice"):
        assert compiled(x, x[:]).tolist() == [5, 2]


def test_prints_keep_their_order_in_branches_loops_and_grad(wrap, capsys):
    def fn(x):
        print("start", x, sep=": ")
        while x.sum() < 6:
            x = x * 2
            if x[0] > 3:
                print(f"large {x[0].item():.2f} {[x[1]]}")
            else:
                print("small", end="!\n")
        return x

    gradient = wrap(ms.grad(fn))
    for _ in range(2):
        assert gradient(ms.Tensor([1.0, 0.5])).tolist() == [4, 4]
        assert capsys.readouterr().out == (
            "start: [1.  0.5]\nsmall!\nlarge 4.00 [Tensor(shape=[], dtype=Float32, value= 2.0)]\n"
        )


def test_a_compiled_function_under_an_eager_gradient_has_its_effects_once(capsys):
    count, traces = ms.Parameter(0), []

    @ms.jit
    def inner(x):
        traces.append(1)
        print("ran", count.value())
        ops.assign_add(count, 1)
        return x * x

    def outer(x):
        y = inner(x)
        return inner(y) if y > 1 else y

    assert [ms.grad(outer)(ms.Tensor(2.0)).item() for _ in range(2)] == [32, 32]
    assert (count.item(), traces) == (4, [1])
    assert capsys.readouterr().out.split()[1::2] == ["0", "1", "2", "3"]


def test_a_read_after_an_assignment_counts_toward_the_parameter(wrap):
    p = ms.Parameter(2.0)

    def fn(x):
        before = p * x
        ops.assign(p, x * 10)
        return before + p * x

    dx, dp = wrap(ms.grad(fn, 0, p))(ms.Tensor(3.0))
    assert (dx.item(), dp.item(), p.item()) == (32, 6, 30)


def test_vmap_writes_to_mapped_parameters_and_once_to_others(wrap):
    rows, calls = ms.Parameter(np.ones((2, 3), np.float32)), ms.Parameter(0)

    def add(row, x):
        ops.assign_add(calls, 1)
        if x > 1:
            ops.assign_add(row, x)
        return row.sum()

    assert wrap(ms.vmap(add, (1, 0)))(rows, ms.Tensor([1.0, 2.0, 3.0])).tolist() == [2, 6, 8]
    assert (rows.tolist(), calls.item()) == ([[1, 3, 4]] * 2, 1)
    with pytest.raises(ValueError, match=r"test_side_effects.py:\d+: vmap .* mapped argument"):
        wrap(ms.vmap(lambda x: ops.assign(calls, x)))(ms.Tensor([1, 2], ms.int32))


def test_a_bad_index_loses_no_parameter(wrap):
    net = nn.Dense(4, 2000)
    step = nn.TrainOneStepCell(
        nn.WithLossCell(net, lambda y, at: y[0, (at * y.max() * 0 + at).astype(ms.int32)]),
        nn.Momentum(net.trainable_params(), 0.1, 0.9),
    )
    step, x, before = wrap(step), ops.ones((1, 4)), net.bias.asnumpy()
    with pytest.raises(IndexError, match=r"test_side_effects.py:\d+: .*index 2000"):
        step(x, ms.Tensor(2000.0)).item()
    np.testing.assert_array_equal(net.bias.asnumpy(), before)
    step(x, ms.Tensor(3.0))
    assert (net.bias.asnumpy() != before).nonzero()[0].tolist() == [3]
