"""What the comparisons with MindSpore cannot say of `sporec.numpy`."""

import subprocess
import sys

import numpy as np
import pytest

import sporec as ms
import sporec.numpy as mnp

ROWS = np.random.default_rng(0).uniform(-9, 9, (3, 6)).astype(np.float32)

# Each takes numpy or `sporec.numpy`, and a vector.
FORMULAS = {
    "array": lambda m, x: m.array([[x[0], 1], [2, x[1]]]),
    "linspace": lambda m, x: m.linspace(x[0], x[1:3], 4, axis=1),
    "pad": lambda m, x: m.pad(x, (13, 8), "reflect", reflect_type="odd"),
    "ramp": lambda m, x: m.pad(x, (0, 3), "linear_ramp", end_values=2),
    "isin": lambda m, x: m.isin(m.floor(x), m.ceil(x[:4])),
    "digitize": lambda m, x: m.digitize(x, [4, 0, -4]),
    "histogram": lambda m, x: m.histogram(x, 3, density=True)[0],
    "interp": lambda m, x: m.interp(x, [-5, 0, 5], x[:3]),
    "convolve": lambda m, x: m.convolve(x[:2], x, "same"),
    "unwrap": lambda m, x: m.unwrap(x),
    "cov": lambda m, x: m.cov(x, x * x, aweights=m.abs(x)),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_a_function_maps_in_a_compiled_graph(name):
    formula = FORMULAS[name]
    mapped = ms.compile(ms.vmap(lambda x: formula(mnp, x)), ms.Tensor(ROWS))
    expected = np.stack([formula(np, row) for row in ROWS])
    np.testing.assert_allclose(mapped(ms.Tensor(ROWS)).asnumpy(), expected, rtol=1e-5, atol=1e-5)


def test_a_traced_number_counts_as_a_python_one():
    def formulas(x, n):
        return mnp.array([n, 2]), mnp.full(2, n), mnp.add(x, n), mnp.maximum(x, n)

    x = mnp.ones(2, "float16")
    for n in (3, 1.5):
        for found, expected in zip(ms.jit(formulas)(x, ms.mutable(n)), formulas(x, n), strict=True):
            assert (found.dtype, found.tolist()) == (expected.dtype, expected.tolist())


def test_only_asarray_shares_its_argument():
    x = mnp.zeros(2)
    copies = [mnp.array(x), mnp.copy(x), mnp.positive(x), *mnp.broadcast_arrays(x, x)]
    shared = [mnp.asarray(x), mnp.array(x, copy=False)]
    x[0] = 1
    assert [float(y[0]) for y in copies + shared] == [0] * 5 + [1] * 2


def test_it_is_imported_on_first_use():
    script = "import sys, sporec; assert 'sporec.numpy' not in sys.modules; sporec.numpy.pi"
    subprocess.run([sys.executable, "-c", script], check=True)


# Each takes numpy or `sporec.numpy`, and a tensor of the given elements and dtype.
WIDE = {
    "nansum": (lambda m, x: m.nansum(x, dtype="int32"), [100, 100], "int8"),
    "nansum of halves": (lambda m, x: m.nansum(x, dtype="float32"), [6e4, 6e4], "float16"),
    "mean": (lambda m, x: m.mean(x, dtype="float64"), [2**24 + 1], "int32"),
    "nanvar": (lambda m, x: m.nanvar(x, dtype="float64"), [2**30, 2**30 + 2], "int32"),
    "cumprod": (lambda m, x: m.cumprod(x, dtype="int64"), [70000, 70000], "int32"),
    "average": (lambda m, x: m.average(x, weights=x), [200, 200], "uint8"),
    "large int": (lambda m, x: m.multiply(x, 10**10), [1], "float32"),
    "linspace": (lambda m, x: m.linspace(x[0], x[1], 3, dtype="int32"), [1, 10**9 + 1], "int32"),
    "histogram": (lambda m, x: m.histogram(x, 2)[0], 1.7e9 + np.arange(4), "float64"),
    "histogram of ints": (lambda m, x: m.histogram(x, 2)[0], 2**30 + np.arange(4), "int32"),
    "gradient": (lambda m, x: m.gradient(x, 0.1), [0, 1, 3], "float64"),
    "diff": (lambda m, x: m.diff(x, prepend=0.1), [0, 1, 3], "float64"),
    "polyval": (lambda m, x: m.polyval([0.1, 0.3], x), [0, 1, 3], "float64"),
    "interp": (lambda m, x: m.interp([0.1, 2], x, [0, 1, 5]), [0, 2, 2], "float64"),
}


@pytest.mark.parametrize("name", WIDE)
def test_nothing_is_narrowed_on_the_way_to_a_result(name):
    formula, elements, dtype = WIDE[name]
    x = np.array(elements, dtype)
    np.testing.assert_allclose(formula(mnp, ms.Tensor(x)).asnumpy(), formula(np, x), rtol=1e-14)
