"""x[key] and x[key] = value against numpy, in both modes and under grad."""

import warnings

import numpy as np
import pytest

import sporec as ms
from sporec import Tensor, ops
from sporec.ops._indexing import is_basic, keeps_order, updated

X = np.arange(60, dtype="f4").reshape(3, 4, 5)
ROWS, COLUMNS = np.array([2, 0, -1], "i4"), np.array([4, 1, 3], "u1")
MASK = X[..., 0] % 3 == 0
s = np.s_

both_modes = pytest.mark.parametrize("wrap", [lambda f: f, ms.jit], ids=["eager", "jit"])

KEYS = [
    s[1],
    s[-1, ::2, 1:-1],
    s[..., None, 2],
    s[:, 3:0:-1, 4:0:-2],
    s[2:1],
    s[::-1],
    s[()],
    s[True],
    s[False, 1],
    s[0, :, True],
    s[ROWS],
    s[[2, 0], 1],
    s[:, ROWS, COLUMNS],
    s[ROWS, :, COLUMNS],
    s[1, :, COLUMNS],
    s[ROWS[:, None], ROWS[None, :]],
    s[:, [[0, 1], [3, 3]], None, (1, 2)],
    s[np.array(1), ::-2],
    s[:, []],
    s[[True, False, True], 1:, [0, -1]],
]


def random_key(rng):
    """Arrays have shapes that broadcast, and a list of bools selects two elements."""

    def item(size):
        bounds = [None, *range(-size - 1, size + 2)]
        return [
            int(rng.integers(-size, size)),
            slice(rng.choice(bounds), rng.choice(bounds), rng.choice([None, 2, -1, -2])),
            slice(None),
            rng.integers(-size, size, [(), (2,), (3, 1), (1, 2)][rng.integers(4)], "i2"),
            rng.integers(-size, size, 2).tolist(),
            (rng.permutation(size) < 2).tolist(),
        ][rng.choice(6, p=[0.15, 0.3, 0.1, 0.25, 0.1, 0.1])]

    key = [item(size) for size in X.shape]
    at, skipped = rng.integers(3), rng.integers(3)
    if skipped:
        key[at : at + skipped] = [...]
    for _ in range(rng.integers(3)):
        key.insert(rng.integers(len(key) + 1), None if rng.random() < 0.7 else True)
    return tuple(key)


def check(wrap, keys):
    """Reads, writes and both of their gradients, for all of the keys in one function."""
    values = [100 + np.arange(X[key].size, dtype="f4").reshape(X[key].shape) for key in keys]

    items = [key if isinstance(key, tuple) else (key,) for key in keys]
    arrays = [Tensor(item) for key in items for item in key if isinstance(item, np.ndarray)]

    def use(x, key, value):
        read = ms.grad(lambda y: (y[key] * value).sum())
        written = ms.grad(lambda y, v: (updated(y, key, v) * weights).sum(), (0, 1))
        weights = x + 1
        return x[key], updated(x, key, value), read(x), *written(x, value)

    def function(x, arrays, values):
        given = iter(arrays)
        keys = [tuple(next(given) if isinstance(i, np.ndarray) else i for i in k) for k in items]
        return [use(x, key, value) for key, value in zip(keys, values, strict=True)]

    results = wrap(function)(Tensor(X), arrays, [Tensor(value) for value in values])
    for key, value, got in zip(keys, values, results, strict=True):
        written, read_gradient = X.copy(), np.zeros_like(X)
        written[key] = value
        np.add.at(read_gradient, key, value)
        value_gradient = np.where(written[key] == value, X[key] + 1, 0)
        expected = X[key], written, read_gradient, np.where(written < 100, X + 1, 0), value_gradient
        for result, array in zip(got, expected, strict=True):
            np.testing.assert_array_equal(result.asnumpy(), array, str(key), strict=True)


@both_modes
def test_a_table_of_keys(wrap):
    check(wrap, KEYS)


@both_modes
def test_random_keys(wrap):
    rng = np.random.default_rng(wrap is ms.jit)
    check(wrap, [random_key(rng) for _ in range(20)])


def test_masks_that_are_data():
    check(lambda f: f, [s[MASK], s[X > 50], s[1, :, X[0, 0] > 1], s[MASK, ::-2], s[X < 0]])


def test_a_traced_mask_is_read_on_the_eager_tape():
    with pytest.warns(Warning):
        gradient = ms.grad(ms.jit(lambda x: (x[x > 56] ** 2).sum()))(Tensor(X))
    np.testing.assert_array_equal(gradient.asnumpy(), np.where(X > 56, 2 * X, 0))


def test_assigning_one_value_through_a_mask_stays_compiled():
    def assign(x, mask, row):
        x = x * 1
        x[x > 50] = -1
        x[mask] = row
        x[1, :, row > 2] = row[None, :4] * 7
        return x

    with warnings.catch_warnings(action="error"):
        got = ms.jit(assign)(Tensor(X), Tensor(MASK), Tensor(X[0, 0]))
    np.testing.assert_array_equal(got.asnumpy(), assign(X, MASK, X[0, 0]))


def test_values_are_cast_and_broadcast():
    x = Tensor(np.zeros((5, 2), "i4"))
    x[0], x[1], x[2], x[3:] = 2.7, [1.5, True], (Tensor(3.5), 4), np.array([[5], [6]])
    assert (x.dtype, x.tolist()) == (ms.int32, [[2, 2], [1, 1], [3, 4], [5, 5], [6, 6]])


def test_a_list_of_lists_is_a_tuple_as_in_mindspore():
    assert Tensor(X[0])[[[0, 1], [1, 0]]].tolist() == [1, 5]


def test_a_slice_of_fixed_length_stays_compiled():
    def slide(x, i):
        y = x * 1
        y[1:, i - 1 : i + 1] = 0
        return x[..., i : i + 3 : 2], x[[0, 2], :, 2 * i : (i + 1) * 2], y

    compiled = ms.jit(slide)
    with warnings.catch_warnings(action="error"):
        for got, expected in zip(compiled(Tensor(X), Tensor(1)), slide(X, 1), strict=True):
            np.testing.assert_array_equal(got.asnumpy(), expected)


def test_a_slice_that_python_would_shorten_raises_only_when_compiled():
    def three(x, i):
        return x[i : i + 3]

    x, compiled = Tensor(X[0, 0]), ms.jit(three)
    assert compiled(x, Tensor(-4)).tolist() == [1, 2, 3]
    for start in (3, -3, -6):
        assert three(x, Tensor(start)).tolist() == three(X[0, 0], start).tolist()
        with pytest.raises(IndexError, match="slice of length 3"):
            compiled(x, Tensor(start)).asnumpy()


@pytest.mark.parametrize("key", [3, s[2:4], [5, 1]])
def test_assigning_rows_scatters_into_the_table_itself(key):
    table = Tensor(np.zeros((100, 2, 3), "f4"))
    step = updated(table, key, 1.0)._read().step
    assert (step.op.name, step.operands[0]) == ("ms.scatter", table._read())


def test_which_keys_are_views():
    for key in [*KEYS, s[1, 1:3], s[1:, :], s[:, 1], s[1, 2:3, ::1], s[0, 0, ::-1]]:
        assert is_basic(key) == (X[key].base is X.base), key
        if is_basic(key):
            assert keeps_order(X.shape, key) == X[key].flags.c_contiguous, key


@both_modes
@pytest.mark.parametrize("index", [3, -4])
def test_an_index_out_of_range_names_the_line(wrap, index):
    def read(x, i):
        return x[i + 0]

    where = f"test_indexing.py:{read.__code__.co_firstlineno + 1}"
    with pytest.raises(IndexError, match=f"{where}.*index {index} is out of bounds.*size 3"):
        wrap(read)(Tensor(X), Tensor([0, index])).asnumpy()


@pytest.mark.parametrize(
    ("key", "error", "message"),
    [
        (3, IndexError, "index 3 is out of bounds for axis 0"),
        (s[:, [4]], IndexError, "index 4 is out of bounds"),
        (np.array([2**64 - 1], "u8"), IndexError, "out of bounds"),
        (s[0, 0, 0, 0], IndexError, "4 indices"),
        (s[..., ...], IndexError, "one ellipsis"),
        (1.0, IndexError, "got a float"),
        (np.ones(2), IndexError, "integers or bools"),
        (s[::0], ValueError, "zero"),
        (s[[0, 1], [0, 1, 2]], ValueError, r"\[2\] and \[3\]"),
        ([True, False], ValueError, r"mask of shape \[3\]"),
    ],
)
def test_bad_keys(key, error, message):
    for use in (lambda x: x[key], lambda x: updated(x, key, 0)):
        with pytest.raises(error, match=f"test_indexing.py.*{message}"):
            use(Tensor(X))


def test_a_value_of_the_wrong_shape():
    with pytest.raises(ValueError, match=r"SetItem.*\[3\] and \[4, 5\]"):
        Tensor(X)[0] = ops.ones(3)
