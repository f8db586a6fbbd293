"""Gathers, scatters, slices, padding and pooling with indices, in both modes."""

import numpy as np
import pytest

import sporec as ms
from sporec import Tensor, nn, ops

X = np.arange(24, dtype="f4").reshape(2, 3, 4)
PICKS = np.array([[[2, 0, -1]], [[1, 1, 0]]], "i4")
POINTS = np.array([[1, 2], [0, 0], [1, 2]], "i8")
UPDATES = np.array([[2, 4, 1, 8], [1, 2, 4, 0.5], [4, 32, 2, 1]], "f4")
COMBINERS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "min": np.minimum,
    "max": np.maximum,
    "update": lambda old, new: new,
}

both_modes = pytest.mark.parametrize("wrap", [lambda f: f, ms.jit], ids=["eager", "jit"])


def assert_same(results, expected):
    for at, (result, array) in enumerate(zip(results, expected, strict=True)):
        np.testing.assert_array_equal(result.asnumpy(), array, f"result {at}", strict=True)


def check(wrap, rows, *inputs):
    """Each row has a function of the inputs, and its result."""
    results = wrap(lambda *tensors: [row(*tensors) for row, _ in rows])(*map(Tensor, inputs))
    assert_same(results, [expected for _, expected in rows])


def scattered(x, keys, updates, combine):
    x = x.copy()
    for key, update in zip(keys, updates, strict=True):
        x[key] = combine(x[key], update)
    return x


@both_modes
def test_gathers(wrap):
    rows = [
        (lambda x, i: ops.GatherV2()(x, i, -2), X.take(PICKS, 1)),
        (lambda x, i: ops.gather(x, i, 2, 1), np.stack([X[b].take(PICKS[b], 1) for b in (0, 1)])),
        (lambda x, i: ops.gather_nd(x, i[1]), X[[1], [1], [0]]),
        (lambda x, i: ops.GatherNd()(x, i[1, 0, 1:]), X[1, 0]),
        (lambda x, i: ops.GatherD()(x, 1, i), np.take_along_axis(X[..., :3], PICKS, 1)),
        (lambda x, i: x.gather(2, i), np.take_along_axis(X[:, :1], PICKS, 2)),
        (lambda x, i: x.index_select(2, i[0, 0]), X[..., [2, 0, -1]]),
        (ops.take, X.take(PICKS)),
        (lambda x, i: x.take(i[0, 0] * 2, 1), X[:, [2, 0, 1]]),
        (lambda x, i: x.take(i * 5, 2, "wrap"), X.take(PICKS * 5, 2, mode="wrap")),
        (lambda x, i: x.masked_fill(x[0] > 4, -1), np.where(X[0] > 4, -1, X)),
    ]
    check(wrap, rows, X, PICKS)


@both_modes
def test_scatters_apply_repeated_indices_in_order(wrap):
    def function(x, points, updates):
        results = []
        for name in COMBINERS:
            by_points, by_rows = x * 1, x[0] * 1
            getattr(ops, f"ScatterNd{name.title()}")()(by_points, points, updates)
            getattr(ops, f"scatter_{name}")(by_rows, points[:, 1], updates)
            pure = getattr(ops, f"tensor_scatter_{name}")(x, points, updates)
            results += [pure, by_points, by_rows]
        return results

    expected = []
    for combine in COMBINERS.values():
        expected += [scattered(X, map(tuple, POINTS), UPDATES, combine)] * 2
        expected.append(scattered(X[0], POINTS[:, 1], UPDATES, combine))
    assert_same(wrap(function)(*map(Tensor, (X, POINTS, UPDATES))), expected)


@both_modes
def test_other_scatters(wrap):
    def literal(*rows):
        return np.array(rows, "f4")

    rows = [
        (
            lambda x, i, u: ops.scatter_nd(i[0, :, None], u, (3, 2)),
            literal([0, 0], [22, 24], [0, 0]),
        ),
        (
            lambda x, i, u: ops.tensor_scatter_elements(x, i, u, 1, "add"),
            literal([0, 22, 2], [15, 4, 18]),
        ),
        (lambda x, i, u: x.scatter(1, i[:1], u[:1]), literal([0, 11, 2], [3, 4, 5])),
        (lambda x, i, u: ops.index_add(x * 1, i[0], u, 1), literal([0, 22, 2], [3, 29, 5])),
        (
            lambda x, i, u: ops.tensor_scatter_div(i * 7, i[:1], i[1, 1:] * 2),
            np.array([[7, 7], [0, 3]]),
        ),
    ]
    check(wrap, rows, literal([0, 1, 2], [3, 4, 5]), [[1, 1], [0, -1]], literal([10, 11], [12, 13]))


@both_modes
def test_a_scatter_updates_a_parameter(wrap):
    table = ms.Parameter(X[0])
    step = wrap(lambda rows, updates: ops.ScatterAdd()(table, rows, updates).sum())
    sums = [step(Tensor(POINTS[:, 1]), Tensor(UPDATES)).item() for _ in range(2)]
    assert sums == [X[0].sum() + count * UPDATES.sum() for count in (1, 2)]
    assert_same([table], [scattered(X[0], POINTS[:, 1], 2 * UPDATES, np.add)])


@both_modes
def test_slices_and_padding(wrap):
    widths = ((0, 0), (2, 0), (1, 3))
    modes = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
    rows = [
        (lambda x: ops.strided_slice(x, (1, -1), (9, -9), (1, -2)), X[1:, ::-2]),
        (
            lambda x: ops.StridedSlice(0, 8, 2, 1, 4)(x, (0, 0, 1, 2), (0, 0, 0, 0), (1,) * 4),
            X[None, ..., 1, 2:],
        ),
        (lambda x: ops.Slice()(x, (1, 0, 1), (1, -1, 2)), X[1:, :, 1:3]),
        (lambda x: x.narrow(-1, 1, 2), X[..., 1:3]),
        (lambda x: ops.cat(x.split(3, dim=2)[::-1], 2), X[..., [3, 0, 1, 2]]),
        (lambda x: ops.split(x, [1, 0, 2], 1)[2], X[:, 1:]),
        (lambda x: ops.Split(2, 2)(x)[1], X[..., 2:]),
        (lambda x: x.chunk(2, 1)[1], X[:, 2:]),
        (lambda x: ops.stack(x.unbind(1)), X.swapaxes(0, 1)),
        (lambda x: x.flip((0, -1)), X[::-1, :, ::-1]),
        *[
            (lambda x, mode=mode: ops.pad(x, (1, 3, 2, 0), mode), np.pad(X, widths, name))
            for mode, name in modes.items()
        ],
        (lambda x: ops.pad(x, (1, -1), value=x[0, 0, 1]), np.insert(X[..., :3], 0, 1, 2)),
        (lambda x: ops.pad(x, (2, -2), "reflect"), X[..., [2, 1, 0, 1]]),
        (ops.Pad(widths), np.pad(X, widths)),
        (lambda x: ops.MirrorPad("SYMMETRIC")(x, Tensor(widths)), np.pad(X, widths, "symmetric")),
    ]
    check(wrap, rows, X)


@both_modes
def test_arithmetic(wrap):
    a, b = np.array([-7.5, 7.5, -1e-9, 1e10], "f4"), np.array([2, -2, 5, 3], "f4")
    rows = [
        (ops.Mod(), np.fmod(a, b)),
        (lambda a, b: b.int().fmod(-2), np.array([0, 0, 1, 1], "i4")),
        (lambda a, b: ops.addn([a, b, b]), a + b + b),
        (lambda a, b: ops.clip_by_value(b.int(), 1.5, 3.5), np.array([2, 1, 3, 3], "i4")),
        (lambda a, b: (a > 0) - (b > 0), (a > 0) ^ (b > 0)),
        (lambda a, b: ops.ArgMaxWithValue()(b)[0], np.array(2)),
        (lambda a, b: ops.ArgMinWithValue(0, True)(b)[1], b[1:2]),
    ]
    check(wrap, rows, a, b)
    waves = wrap(lambda x: ops.stack([x.sin(), ops.Cos()(x)]))(Tensor(b))
    np.testing.assert_allclose(waves.asnumpy(), [np.sin(b), np.cos(b)], rtol=1e-6)


def test_a_scalar_tensor_widens_a_sum_but_not_a_product():
    half, scale = Tensor([0.5], ms.float16), Tensor(1e5)
    results = half * scale, scale / half, half + scale, ops.RealDiv()(half, scale), half[0] * scale
    assert [x.dtype for x in results] == [ms.float16] * 2 + [ms.float32] * 3
    assert results[0].tolist() == [np.float16(5e4)]
    assert (Tensor(2) * Tensor([1], ms.uint8)).dtype == ms.uint8


@both_modes
def test_pooling_gives_the_indices_that_mindspore_does(wrap):
    def function(x):
        return (
            *ops.MaxPoolWithArgmax(2, 2, "same")(x),
            ops.MaxPoolWithArgmaxV2(2, 2, 1, 1, True, ms.int32)(x)[1],
            ops.max_pool2d(x, 2, return_indices=True)[1],
            nn.MaxPool2d(2, 2, "pad", 1, return_indices=True)(x * 0)[1],
        )

    per_sample = np.array([[[[5, 7], [9, 11]], [[17, 19], [21, 23]]]], "i4")
    expected = (
        per_sample.astype("f4"),
        per_sample,
        np.array([[[[0, 2, 3], [8, 10, 11]]] * 2], "i4"),
        np.array([[[[5, 7]]] * 2]),
        np.array([[[[0, 1, 3], [4, 5, 7]]] * 2]),
    )
    assert_same(wrap(function)(Tensor(X[None])), expected)


def test_shapes_that_depend_on_data():
    x = Tensor(np.array([[3, 0], [3, 2]], "f4"))
    assert x.nonzero().tolist() == x.argwhere().tolist() == [[0, 0], [1, 0], [1, 1]]
    assert [part.tolist() for part in ops.where(x > 2)] == [[0, 1], [0, 0]]
    assert_same(ops.unique(x), [np.array([3, 0, 2], "f4"), np.array([[0, 1], [0, 2]], "i4")])
    gradient = ms.grad(lambda x: (ops.masked_select(x, x[0] > 0) ** 2).sum())(x)
    assert gradient.tolist() == [[6, 0], [6, 0]]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x, i: ops.gather(x, i, 0), IndexError, "Gather.*index 2"),
        (lambda x, i: ops.gather(x, x, 0), TypeError, "Gather.*integer"),
        (lambda x, i: ops.gather(x, i, 1, 1), ValueError, "batch_dims"),
        (lambda x, i: ops.gather_nd(x[0, 0], i), ValueError, "at most 1 coordinates"),
        (lambda x, i: ops.gather_elements(x, 0, i), ValueError, "rank of"),
        (lambda x, i: ops.tensor_scatter_add(x, i, x), ValueError, r"updates of shape \[3, 4\]"),
        (lambda x, i: ops.scatter_add(i, i, x), TypeError, "ScatterAdd.*cannot store"),
        (lambda x, i: ops.masked_fill(x, i, 0), TypeError, "bool mask"),
        (lambda x, i: ops.narrow(x, 1, 2, 2), ValueError, "2 elements from 2"),
        (lambda x, i: ops.split(x, [1, 2]), ValueError, "add up to 2"),
        (lambda x, i: ops.Split(1, 2)(x), ValueError, "2 equal parts"),
        (lambda x, i: ops.pad(x, (4, 0), "reflect"), ValueError, "axis 2.*by 4"),
        (lambda x, i: ops.addn([x, x[0]]), ValueError, "one shape"),
    ],
)
def test_errors_name_the_line(call, error, message):
    with pytest.raises(error, match=f"test_array_ops.py:{call.__code__.co_firstlineno}.*{message}"):
        call(Tensor(X), Tensor(POINTS))
