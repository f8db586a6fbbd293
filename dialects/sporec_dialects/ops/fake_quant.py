"""Simulated quantization: floats, rounded to the values that integer codes stand for."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, NamedTuple

import numpy as np

from sporec_dialects.errors import require
from sporec_dialects.examples import all_mapped
from sporec_dialects.graph import Value
from sporec_dialects.notation import Notation, dimensions
from sporec_dialects.op import Composite, check_dtypes
from sporec_dialects.ops.arithmetic import Floor, Maximum, Minimum
from sporec_dialects.ops.integers import Requantize
from sporec_dialects.ops.logic import And, Compare
from sporec_dialects.tensors import F32, FLOATS, U8, Array, Ints, TensorType

FEWEST_BITS, MOST_BITS = 2, 16
_WHOLE = 1.5 * 2**23  # an f32 near it has no fraction, so adding it rounds, halves to even


class Levels(NamedTuple):
    """The values `(code - zero) * step`, from `low` to `high`: f32, in the range's shape."""

    step: Value
    zero: Value
    low: Value
    high: Value
    divisor: Value  # the step, unless the range is zero


class FakeQuant(Composite, name="fake_quant"):
    """Rounds x, halves up, to the grid of a range. The gradient passes where x is within the grid.

    The range has one `minimum` and `maximum` for each position along `axes`. It is computed in f32.
    """

    bits: int = 8
    symmetric: bool = False
    narrow: bool = False
    axes: Ints = ()
    layer: str = ""  # its name in messages
    flaw: str = ""  # why the range must not be deployed, as in "has seen no data"
    halves_to_even: ClassVar[bool] = False

    @property
    def first_code(self) -> int:
        return int(self.narrow)

    @property
    def last_code(self) -> int:
        return (1 << self.bits) - 1

    def infer(self, x: TensorType, minimum: TensorType, maximum: TensorType) -> TensorType:
        check_dtypes(FLOATS, x)
        check_dtypes(frozenset({F32}), minimum, maximum)
        of = f" for {self.layer}" if self.layer else ""
        require(
            FEWEST_BITS <= self.bits <= MOST_BITS,
            f"needs {FEWEST_BITS} to {MOST_BITS} bits{of}, got {self.bits}",
        )
        require(
            list(self.axes) == sorted({*self.axes} & {*range(x.rank)}),
            f"needs increasing axes of {x}{of}, got {list(self.axes)}",
        )
        shape = tuple(x.shape[axis] for axis in self.axes)
        require(
            minimum.shape == maximum.shape == shape,
            f"needs a range of shape {list(shape)}{of}, got {minimum} and {maximum}",
        )
        return x

    def evaluate(self, x: Array, minimum: Array, maximum: Array) -> Array:
        others = [axis for axis in range(x.ndim) if axis not in self.axes]
        minimum, maximum = (np.expand_dims(end, others) for end in (minimum, maximum))
        if self.symmetric:
            minimum = -(maximum := np.maximum(-minimum, maximum))
        first, last = self.first_code, self.last_code
        step = (maximum - minimum) / (last - first)
        divisor = np.where(step == 0, 1, step)
        zero = np.floor(np.clip(first - minimum / divisor, first, last) + 0.5)
        low, high = (first - zero) * step, (last - zero) * step
        inside = np.minimum(np.maximum(x.astype(F32), low), high)
        return np.asarray(np.floor((inside - low) / divisor + 0.5) * step + low)

    def notation(self, x: TensorType, minimum: TensorType, maximum: TensorType) -> Notation:
        shared = dimensions(x.shape)
        own = tuple(shared[axis] for axis in self.axes)
        return Notation((shared, own, own), shared)

    def batched(
        self, size: int, operands: Sequence[Value], mapped: Sequence[bool]
    ) -> Sequence[Value]:
        axes = tuple(axis + 1 for axis in self.axes)
        if any(mapped[1:]):
            return [replace(self, axes=(0, *axes))(*all_mapped(size, operands, mapped))]
        return [replace(self, axes=axes)(*operands)]

    def levels(self, minimum: Value, maximum: Value) -> Levels:
        if self.symmetric:
            minimum = -(maximum := Maximum()(-minimum, maximum))
        first, last = self.first_code, self.last_code
        step = (maximum - minimum) / (last - first)
        divisor = step.equals(0).where(step.like(1), step)
        zero = Floor()(clamped(first - minimum / divisor, first, last) + 0.5)
        return Levels(step, zero, (first - zero) * step, (last - zero) * step, divisor)

    def codes(self, x: Value, grid: Levels) -> Value:
        """As uint8, how many steps above the grid's lowest value x is rounded to."""
        steps = (x - self.spread(grid.low, x)) / self.spread(grid.divisor, x)
        return Requantize(U8)(steps, *map(x.like, (1, 0.5, 0, self.last_code - self.first_code)))

    def spread(self, of_range: Value, x: Value) -> Value:
        return of_range.broadcast(self.axes, x.shape)

    def decompose(self, x: Value, minimum: Value, maximum: Value) -> Value:
        grid = self.levels(minimum, maximum)
        numbers = grid.low, grid.high, grid.step, grid.divisor
        low, high, step, divisor = (self.spread(each, x) for each in numbers)
        steps = Floor()((clamped(x.cast(F32), low, high) - low) / divisor + 0.5)
        return (steps * step + low).cast(x.dtype)

    def varies_with(self, position: int) -> bool:
        return position == 0

    def jvp(self, position: int, tangent: Value, result: Value) -> Value:
        x, minimum, maximum = result.operands
        grid, wide = self.levels(minimum, maximum), x.cast(F32)
        low, high = self.spread(grid.low, x), self.spread(grid.high, x)
        return And()(Compare("le")(low, wide), Compare("le")(wide, high)).where(tangent, 0)


class FakeQuantByStep(FakeQuant, name="fake_quant_by_step"):
    """Fake-quant as ONNX has it: a positive `step` and the code of `zero` give the grid.

    Halves go to an even number of steps.
    """

    halves_to_even: ClassVar[bool] = True

    def evaluate(self, x: Array, step: Array, zero: Array) -> Array:
        others = [axis for axis in range(x.ndim) if axis not in self.axes]
        step, zero = (np.expand_dims(each, others) for each in (step, zero))
        steps = np.clip(x.astype(F32) / step, self.first_code - zero, self.last_code - zero)
        return np.asarray((np.rint(steps) + 0.0) * step)  # no code stands for -0.0

    def levels(self, step: Value, zero: Value) -> Levels:
        low, high = ((code - zero) * step for code in (self.first_code, self.last_code))
        return Levels(step, zero, low, high, step)

    def codes(self, x: Value, grid: Levels) -> Value:
        zero = self.spread(grid.zero - self.first_code, x)
        limits = x.like(0), x.like(self.last_code - self.first_code)
        return even_codes(x / self.spread(grid.step, x), zero, *limits)

    def decompose(self, x: Value, step: Value, zero: Value) -> Value:
        low, high = (self.spread(code - zero, x) for code in (self.first_code, self.last_code))
        steps = clamped(x.cast(F32) / self.spread(step, x), low, high)
        return (nearest_even(steps) * self.spread(step, x)).cast(x.dtype)


def nearest_even(x: Value) -> Value:
    """For an f32 within 2^22 of zero."""
    return x + _WHOLE - _WHOLE


def even_codes(steps: Value, zero: Value, low: Value, high: Value) -> Value:
    """As uint8, `nearest_even(steps) + zero`, held from `low` to `high`."""
    return Requantize(U8)(steps + _WHOLE, steps.like(1), zero - _WHOLE, low, high)


def clamped(x: Value, low: Value | float, high: Value | float) -> Value:
    return Minimum()(Maximum()(x, x.like(low)), x.like(high))
