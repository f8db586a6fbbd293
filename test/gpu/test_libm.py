"""The device's own math functions, on the simulator, against C's in `long double`.

`SPOREC_MATH_SAMPLES=1000000 pytest -s test/gpu/test_libm.py` prints the errors that the docs state.
"""

import ctypes
import os
from fractions import Fraction

import numpy as np
import pytest

from compiler.programs import HOST, run_op
from sporec_dialects import ops
from sporec_dialects.mlir import ir
from sporec_passes.target import GpuTarget
from sporec_passes.targets.gpu.libm import expand_math

pytestmark = pytest.mark.usefixtures("gpu")

SAMPLES = int(os.environ.get("SPOREC_MATH_SAMPLES", "2000"))
F32, F64 = np.float32, np.float64


class LongDouble(ctypes.c_longdouble):
    """ctypes rounds a result to a Python float, unless its type is a subclass."""


def from_c(name):
    function = ctypes.CDLL("libm.so.6")[name]
    function.argtypes, function.restype = [ctypes.c_longdouble], LongDouble
    return lambda x: np.frombuffer(b"".join(map(function, x.astype(F64).tolist())), np.longdouble)


def on_device(op, *arrays):
    return run_op(op, *arrays, target=GpuTarget("sm_80").simulated_on(HOST))


def edges(dtype):
    limits = np.finfo(dtype)
    odd = 2.0 ** (limits.nmant + 1) - 1
    sizes = [0, 0.25, 0.5, 1, 1 - limits.epsneg, 1 + limits.eps, 1.5, 2, 2.5, 3, 10, odd, odd + 1]
    sizes += [limits.smallest_subnormal, limits.tiny, limits.max / 1.5, limits.max, np.inf, np.nan]
    return np.array([sign * size for size in sizes for sign in (1, -1)], dtype)


def any_bits(random, dtype):
    with np.errstate(invalid="ignore"):
        return np.frombuffer(random.bytes(SAMPLES * dtype().itemsize), dtype) * dtype(1)


def singles(dtype, *ranges):
    random = np.random.default_rng(0)
    spread = [random.uniform(*limits, SAMPLES).astype(dtype) for limits in ranges]
    return np.concatenate([edges(dtype), any_bits(random, dtype), *spread])


def pairs(dtype, *more):
    """Each edge with each, any two floats, two of a like size, and those given."""
    random = np.random.default_rng(0)
    grid = np.reshape(np.meshgrid(edges(dtype), edges(dtype)), (2, -1))
    wild = [any_bits(random, dtype), any_bits(random, dtype)]
    return np.hstack([grid, wild, random.uniform(-9, 9, (2, SAMPLES)), *more]).astype(dtype)


def assert_within(ulps, op, oracle, *arrays, floor=0):
    """Zeros, infinities and NaN are C's. The unit is never finer than that of `floor`."""
    actual = on_device(op, *arrays)
    with np.errstate(all="ignore"):
        exact = oracle(*(x.astype(np.longdouble) for x in arrays))
        rounded = exact.astype(actual.dtype)
    is_special, is_number = ~np.isfinite(rounded) | (exact == 0), ~np.isnan(exact)
    np.testing.assert_array_equal(actual[is_special], rounded[is_special])
    is_signed = is_number & ~(abs(exact) < floor)
    np.testing.assert_array_equal(np.signbit(actual[is_signed]), np.signbit(exact[is_signed]))
    limits, exact = np.finfo(actual.dtype), exact[~is_special]
    _, exponents = np.frexp(np.maximum(abs(exact), max(floor, limits.tiny)))
    errors = np.ldexp(abs(actual[~is_special] - exact), limits.nmant + 1 - exponents)
    worst = [x[~is_special][errors.argmax()].item() for x in arrays]
    print(f"{type(op).__name__} in {actual.dtype}: {errors.max():.2f} ULP at {worst}")
    assert errors.max() <= ulps


def test_exp():
    assert_within(1, ops.Exp(), np.exp, singles(F64, (-1, 1), (-750, 715), (-746, -707)))


def test_log():
    assert_within(1, ops.Log(), np.log, singles(F64, (0.5, 2), (0.999, 1.001), (0, 1e-308)))


def test_erf():
    assert_within(1.5, ops.Erf(), from_c("erfl"), singles(F64, (-1, 1), (-7, 7)))


def test_erfc():
    assert_within(1.5, ops.Erfc(), from_c("erfcl"), singles(F64, (-1, 1), (-7, 7), (0, 29)))


def test_lgamma_is_accurate_even_at_its_positive_zeros():
    x = singles(F64, (0, 3), (0, 30), (1 - 1e-9, 1 + 1e-9), (2 - 1e-9, 2 + 1e-9), (1e305, 3e305))
    assert_within(1.5, ops.Lgamma(), from_c("lgammal"), abs(x))


def test_lgamma_of_negative_numbers():
    poles = -np.arange(30.0)
    x = [singles(F64, (0, 4), (0, 30), (0, 1e15)), poles, poles + 1e-14, poles - 1e-14]
    assert_within(2, ops.Lgamma(), from_c("lgammal"), -abs(np.concatenate(x)), floor=1)


@pytest.mark.parametrize(("op", "oracle"), [(ops.Sin(), np.sin), (ops.Cos(), np.cos)])
@pytest.mark.parametrize("dtype", [F32, F64])
def test_waves(op, oracle, dtype):
    x = [singles(dtype, (-7, 7), (-(2**31), 2**31)), np.arange(SAMPLES) ** 2 * (np.pi / 2)]
    if dtype == F64:
        x.append([6381956970095103 * 2.0**797])  # no f64 is nearer to a multiple of pi / 2
    assert_within(1.5, op, oracle, np.concatenate(x).astype(dtype))


@pytest.mark.parametrize("dtype", [F32, F64])
def test_atan2(dtype):
    assert_within(2, ops.Atan2(), np.arctan2, *pairs(dtype))


@pytest.mark.parametrize("dtype", [F32, F64])
def test_pow(dtype):
    random, limits = np.random.default_rng(1), np.finfo(dtype)
    bases = np.concatenate([random.uniform(0.5, 2, SAMPLES), 1 + random.normal(0, 1e-4, SAMPLES)])
    reach = random.uniform(limits.minexp - limits.nmant - 3, limits.maxexp + 3, len(bases))
    exponents = reach / np.log2(bases)
    x, y = pairs(dtype, [bases, exponents], [-bases, exponents.round()])
    assert_within(1, ops.Pow(), np.power, x, y)


@pytest.mark.parametrize("dtype", [F32, F64])
def test_pow_is_exact_where_the_result_is_representable(dtype):
    limits = np.finfo(dtype)
    top, lowest = 2 ** (limits.nmant + 1), limits.minexp - limits.nmant
    cases = [(x, n, x**n) for x in range(-99, 100) for n in range(40) if abs(x**n) < top]
    cases += [(2, n, Fraction(2) ** n) for n in range(lowest, limits.maxexp)]
    cases += [(x * x, n / 2, x**n) for x in range(200) for n in (1, 3)]
    cases += [(x, 1, x) for x in singles(dtype, (0, 4))]
    x, y, expected = np.array(cases, F64).astype(dtype).T
    np.testing.assert_array_equal(on_device(ops.Pow(), x, y), expected)


@pytest.mark.parametrize("dtype", [F32, F64])
def test_remainders_are_exact(dtype):
    random = np.random.default_rng(1)
    divisors = random.uniform(0, 1, SAMPLES).astype(dtype)
    x, y = pairs(dtype, [divisors * random.integers(1, 10**6, SAMPLES), divisors])
    y = np.copysign(y, x)  # where Python's remainder is C's
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(on_device(ops.Mod(), x, y), np.fmod(x, y))


def test_each_routine_is_defined_once_and_nothing_stays_external():
    text = """
    gpu.module @kernels {
      func.func private @lgamma(f64) -> f64
      gpu.func @kernel(%x: vector<4xf32>, %y: vector<3xf64>, %z: f64) kernel {
        %0 = math.sin %x : vector<4xf32>
        %1 = math.sin %y : vector<3xf64>
        %2 = func.call @lgamma(%z) : (f64) -> f64
        gpu.return
      }
    }"""
    with ir.Context():
        module = ir.Module.parse(text)
        (kernels,) = module.body.operations
        expand_math(kernels.operation)
        module.operation.verify()
        names = {op.attributes["sym_name"].value for op in kernels.regions[0].blocks[0]}
        assert names == {"kernel", "sporec_sin_f64", "sporec_lgamma_f64"}
        assert str(module).count("call @sporec_sin_f64") == 7
