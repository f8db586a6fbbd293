"""An op's index notation predicts what the op gives on parts of its operands."""

import math

import numpy as np
import pytest

from compiler.test_ops import ROWS
from sporec_dialects import TensorType
from sporec_dialects.notation import Kind
from sporec_dialects.tensors import F64

COMBINERS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


def part(array, dimensions, factor, taken):
    """The elements whose index in the factor is among those taken."""
    for axis, dimension in enumerate(dimensions):
        if factor in dimension:
            before = math.prod(f.size for f in dimension[: dimension.index(factor)])
            indices = np.arange(array.shape[axis]).reshape(before, factor.size, -1)
            array = array.take(indices[:, taken].ravel(), axis)
    return array


def on_part(op, arrays, notation, factor, taken, shape):
    operands = zip(arrays, notation.operands, strict=True)
    parts = [part(x, dimensions, factor, taken) for x, dimensions in operands]
    return op.on_slices([TensorType(x.shape, x.dtype) for x in parts], shape).run(*parts)


@pytest.mark.parametrize("row", [row for row in ROWS if row.shapes], ids=str)
def test_parts_of_the_operands_give_parts_of_the_result(row):
    dtype = F64 if F64 in row.dtypes else next(iter(row.dtypes))
    op, arrays = row.op_for(dtype), row.inputs(dtype)
    whole = op.run(*arrays)
    notation = op.notation(*(TensorType(x.shape, x.dtype) for x in arrays))
    assert [len(d) for d in (*notation.operands, notation.result)] == [
        x.ndim for x in (*arrays, whole)
    ]
    everywhere = [d for dimensions in (*notation.operands, notation.result) for d in dimensions]
    for factor in {f for dimension in everywhere for f in dimension if f.size > 1}:
        halves = np.array_split(np.arange(factor.size), 2)
        if factor.kind is Kind.PARALLEL:
            expected = part(whole, notation.result, factor, halves[1])
            actual = on_part(op, arrays, notation, factor, halves[1], expected.shape)
        elif factor.kind is Kind.REDUCED:
            partials = [on_part(op, arrays, notation, factor, h, whole.shape) for h in halves]
            expected, actual = whole, COMBINERS[factor.combiner](*partials)
        else:
            continue
        np.testing.assert_allclose(actual.astype(F64), expected.astype(F64), 1e-12, 1e-12)
