"""Divisors, multiples and counts of bits."""

import numpy as np

from sporec.common.tensor import Tensor
from sporec.ops._control import while_loop
from sporec.ops._logic import bitwise_right_shift, where
from sporec.ops._operands import common_shape, convert, fitted, promoted
from sporec.ops._reductions import any
from sporec.ops._spellings import op
from sporec_dialects import DTypeError
from sporec_dialects.tensors import INTEGERS, DType

_Pair = tuple[Tensor, Tensor]


def _integer_dtype(*tensors: Tensor) -> DType:
    if (dtype := promoted(*tensors)) not in INTEGERS:
        raise DTypeError(f"needs integers, got {dtype}")
    return dtype


def _euclid_step(pair: _Pair) -> _Pair:
    a, b = pair
    return where(b == 0, a, b), a % b  # a remainder by 0 is 0


@op("Gcd", method=True)
def gcd(input: Tensor, other: Tensor) -> Tensor:
    dtype, shape = _integer_dtype(input, other), common_shape(input.shape, other.shape)
    start = fitted(input, dtype, shape), fitted(other, dtype, shape)
    divisor: Tensor = while_loop(lambda pair: any(pair[1]), _euclid_step, start)[0]
    return abs(divisor)


@op("Lcm", method=True)
def lcm(input: Tensor, other: Tensor) -> Tensor:
    return abs(input // gcd(input, other) * other)


@op("PopulationCount")
def population_count(input_x: Tensor) -> Tensor:
    """Adds neighbouring fields of 1, 2, 4... bits."""
    bits = 8 * _integer_dtype(input_x).itemsize
    x = convert(input_x, np.dtype(f"uint{bits}"))
    for width in (2**k for k in range(bits.bit_length() - 1)):
        mask = (2**bits - 1) // (2**width + 1)
        x = (x & mask) + (bitwise_right_shift(x, width) & mask)
    return convert(x, np.dtype("uint8"))
