"""A tile in an AI Core's unified buffer, on which elementwise ops lower as they do on vectors."""

from __future__ import annotations

import math as pymath
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sporec_dialects.lanes import Lanes, scalar_type
from sporec_dialects.mlir import arith, ir, math
from sporec_dialects.tensors import I32, DType, Ints


def tile_type(shape: Ints, dtype: DType) -> ir.Type:
    return ir.RankedTensorType.get(shape, scalar_type(dtype))


@dataclass(frozen=True, eq=False)
class Tile(Lanes):
    shape: Ints
    has_functions = True

    @staticmethod
    def holding(value: ir.Value, dtype: DType, shape: Ints) -> Tile:
        return Tile(value, dtype, pymath.prod(shape), shape)

    @staticmethod
    def filled(number: float, dtype: DType, shape: Ints) -> Tile:
        bits = np.atleast_1d(np.array(number).astype(dtype)).view(f"u{dtype.itemsize}")
        type_ = tile_type(shape, dtype)
        value = arith.constant(type_, ir.DenseElementsAttr.get(bits, type=type_))
        return Tile.holding(value, dtype, shape)

    def _type(self, dtype: DType) -> ir.Type:
        return tile_type(self.shape, dtype)

    def _of(self, value: ir.Value, dtype: DType) -> Lanes:
        return Tile(value, dtype, self.width, self.shape)

    def like(self, other: Lanes | float) -> Lanes:
        return other if isinstance(other, Lanes) else Tile.filled(other, self.dtype, self.shape)

    def by_lane(self, name: str) -> Lanes:
        raise NotImplementedError(f"an AI Core cannot call {name}")

    def with_sign_of(self, other: Lanes) -> Lanes:
        integers = np.dtype(f"i{self.dtype.itemsize}")
        sign = other.bitcast(integers) & np.iinfo(integers).min
        return (abs(self).bitcast(integers) | sign).bitcast(self.dtype)

    def multiply_add(self, factor: Lanes | float, addend: Lanes | float) -> Lanes:
        return self.apply(math.fma, factor, addend) if self.is_float else self * factor + addend

    def rarely(self, if_true: Callable[[], Lanes], if_false: Lanes) -> Lanes:
        return self.where(if_true(), if_false)

    def saturated(self, dtype: DType) -> Lanes:
        whole, limits = self.convert(arith.fptosi, I32), np.iinfo(dtype)
        return whole.apply(arith.maxsi, limits.min).apply(arith.minsi, limits.max).cast(dtype)
