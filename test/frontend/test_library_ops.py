"""Public ops against numpy, in both modes."""

import numpy as np
import pytest

import sporec as ms
from sporec import Tensor, ops

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(2, 3, 4)).astype("f4"), rng.normal(size=(3, 1)).astype("f4")
W, V = rng.normal(size=(5, 1, 4, 2)).astype("f4"), rng.normal(size=4).astype("f4")
A, B = np.array([7, -7, 5, 0], "i4"), np.array([2, 2, -3, 4], "i4")
TIES = np.array([[1, 3, 3], [2, np.nan, 5], [4, 4, 0]], "f4")


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def same(function, *inputs):
    """A row whose text means the same for tensors and for arrays."""
    return function, function, inputs


ROWS = {
    "arithmetic": same(lambda x, y: (x + y, 2 - x, x * y, 1 / y, -x, abs(x) ** 1.5, x**3), X, Y),
    "integers": same(lambda a, b: (a // b, a % b, a & b, a | 1, a ^ b, a**2, a.sum()), A, B),
    "comparisons": same(lambda x, y: (x < y, x >= y, x > 0, y <= 0, x == x, ~(x != y)), X, Y),
    "a number out of range": same(lambda u: (u < 300, u > -1), np.array([0, 200, 255], "u1")),
    "indexing": same(
        lambda x: (x[1], x[-1, ::2, 1:-1], x[..., None, 2], x[:, ::-1, 3:0:-2], x[:, 2:1], *x), X
    ),
    "shapes": same(
        lambda x, y: (x.reshape(-1, 2), x.transpose(2, 0, 1), x.T, x.flatten(), y.squeeze()), X, Y
    ),
    "matmul": same(lambda x, w, v: (x @ w, x @ v, v @ w, v @ v, x @ w[0, 0]), X, W, V),
    "reductions": same(
        lambda x: (
            x.sum(),
            x.mean((0, 2)),
            x.max(axis=1),
            x.min(),
            x.var(1, ddof=1),
            x.prod(-1),
            x.sum(axis=1, keepdims=True),
            (x > 1).any(1),
            (x > -1).all(2),
        ),
        X,
    ),
    "argmax": same(lambda t: (t.argmax(1), t.argmin(0).astype("int64"), t.argmax()), TIES),
    "max with index": (lambda x: ops.max(x, 1), lambda x: (x.max(1), x.argmax(1)), (X,)),
    "division": (
        lambda a, b: (a / b, ops.RealDiv()(a, b), ops.div(a, b, rounding_mode="floor")),
        lambda a, b: ((a / b).astype("f4"), np.trunc(a / b).astype("i4"), a // b),
        (A, B),
    ),
    "joining": (
        lambda x, y: (ops.concat((x, x * 2), -1), ops.Stack(1)([y, -y]), ops.tile(y, (2, 2, 3))),
        lambda x, y: (np.concatenate((x, x * 2), -1), np.stack([y, -y], 1), np.tile(y, (2, 2, 3))),
        (X, Y),
    ),
    "selection": (
        lambda x, y: (ops.where(y > 0, x, 0), ops.clamp(x, -0.5, y), ops.ceil(x), ops.trunc(x)),
        lambda x, y: (np.where(y > 0, x, 0), np.clip(x, -0.5, y), np.ceil(x), np.trunc(x)),
        (X, Y),
    ),
    "one_hot": (
        lambda b: (ops.one_hot(b, 5), ops.OneHot(0)(b, 3, 2.0, 0.5)),
        lambda b: (
            (b[:, None] == np.arange(5)).astype("i8"),
            np.where(b == np.arange(3)[:, None], 2, 0.5).astype("f4"),
        ),
        (B,),
    ),
    "softmax": (
        lambda x: (ops.softmax(x + 100, 1), ops.log_softmax(x)),
        lambda x: (softmax(x, 1), np.log(softmax(x, -1))),
        (X,),
    ),
    "activations": (
        lambda x: (
            ops.relu6(x),
            ops.leaky_relu(x),
            ops.elu(x),
            ops.silu(x),
            ops.softplus(x),
            ops.hardswish(x),
            ops.GeLU()(x),
        ),
        lambda x: (
            np.clip(x, 0, 6),
            np.maximum(x, 0.2 * x),
            np.where(x > 0, x, np.expm1(x)),
            x / (1 + np.exp(-x)),
            np.logaddexp(x, 0),
            x * np.clip(x + 3, 0, 6) / 6,
            x / 2 * (1 + np.tanh(0.79788456 * (x + 0.044715 * x**3))),
        ),
        (X * 5,),
    ),
    "a half-precision mean does not overflow": same(lambda h: (h.mean(),), np.full(99, 999, "f2")),
}


@pytest.mark.parametrize("wrap", [lambda f: f, ms.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("name", ROWS)
def test_against_numpy(name, wrap):
    function, reference, inputs = ROWS[name]
    results = wrap(function)(*map(Tensor, inputs))
    for result, expected in zip(results, reference(*inputs), strict=True):
        got = result.asnumpy()
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        np.testing.assert_allclose(got, expected, rtol=2e-5, atol=2e-6)


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ("i8", "f2", "f2"),
        ("u1", "i1", "i2"),
        ("?", "i1", "i1"),
        ("f2", "f8", "f8"),
        ("?", 2, "i8"),
        ("i1", 2, "i1"),
        ("i4", 2.5, "f4"),
        ("f2", 2.5, "f2"),
        ("?", True, "?"),
    ],
)
def test_promotion(a, b, expected):
    a, b = (Tensor(np.ones(2, x)) if isinstance(x, str) else x for x in (a, b))
    assert (
        ms.dtype_to_nptype((a * b).dtype) == ms.dtype_to_nptype((b * a).dtype) == np.dtype(expected)
    )


def test_gradients_undo_broadcasting_and_respect_stop_gradient():
    gradient = ms.grad(lambda y, x: (x * y + ops.stop_gradient(y * y)).sum())(Tensor(Y), Tensor(X))
    np.testing.assert_allclose(gradient.asnumpy()[:, 0], X.sum((0, 2)), rtol=1e-5)


@pytest.mark.parametrize(
    ("function", "slopes"),
    [
        (ops.relu6, [0, 0, 1, 1]),
        (ops.leaky_relu, [0.2, 0.6, 1, 1]),
        (ops.hardswish, [-0.5, 0.5, 1.5, 1]),
        (ops.hardsigmoid, [0, 1 / 6, 0, 0]),
    ],
)
def test_slopes_at_corners_are_those_of_mindspore(function, slopes):
    gradient = ms.grad(lambda x: function(x).sum())(Tensor([-3.0, 0, 3, 6]))
    assert gradient.tolist() == pytest.approx(slopes)


def test_hardswish_keeps_its_limits():
    result = ops.hardswish(Tensor([-np.inf, np.inf, np.nan]))
    np.testing.assert_array_equal(result.asnumpy(), [0, np.inf, np.nan])


@pytest.mark.parametrize(
    ("shape", "cause"),
    [((2**40, 2**40, 2), r"at most 2\*\*56"), ((-2, 2), "at least 0"), ((3,), "cannot broadcast")],
)
def test_a_bad_broadcast_names_its_cause(shape, cause):
    with pytest.raises(ValueError, match=cause):
        ops.broadcast_to(Tensor([1.0, 2.0]), shape)


def test_max_along_an_axis_gives_its_gradient_to_the_first_tie():
    gradient = ms.grad(lambda x: ops.max(x, 1)[0].sum())(Tensor(TIES[::2]))
    assert gradient.tolist() == [[0, 1, 0], [1, 0, 0]]


def test_assignments_happen_in_order():
    count = ms.Parameter(Tensor(1.0))

    @ms.jit
    def step(x):
        before, alias = count * 1, count
        done = ops.assign(count, count * x)
        alias += 1
        return before, ops.depend(count * 1, done)

    assert [float(x) for x in step(Tensor(3.0))] == [1, 4]
    assert float(count) == 4


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: x + x.T, ValueError, r"Add.*\[2, 3, 4\] and \[4, 3, 2\]"),
        (lambda x: x @ x, ValueError, r"matmul.*float32\[2, 3, 4\]"),
        (lambda x: x.reshape(5, -1), ValueError, r"Reshape.*\[5, -1\]"),
        (lambda x: x.sum(3), ValueError, "sum.*got 3"),
        (lambda x: ops.where(x, x, x), TypeError, "where.*bool"),
        (lambda x: ops.one_hot(x, 3), TypeError, "OneHot.*integer"),
        (lambda x: ops.assign(1.0, x), TypeError, "Assign.*Tensor"),
    ],
)
def test_errors_name_the_op_and_the_line(call, error, message):
    with pytest.raises(error, match=message) as caught:
        call(Tensor(X))
    assert f"test_library_ops.py:{call.__code__.co_firstlineno}" in str(caught.value)


def test_bad_indices_are_refused():
    with pytest.raises(IndexError, match="out of bounds"):
        Tensor(X)[2]
    with pytest.raises(IndexError, match="out of bounds"):
        Tensor(X)[[0, 2]]
