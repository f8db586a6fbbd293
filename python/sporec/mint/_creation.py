"""New tensors, of constants or of random numbers."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from sporec.common.dtype import Type, float32, int64
from sporec.common.generator import Generator
from sporec.common.tensor import Tensor
from sporec.mint._spellings import defined_in, op
from sporec.ops import functional as F
from sporec.ops._arguments import Sizes, non_negative
from sporec.ops._operands import Operand, convert, promoted
from sporec.ops._sampling import permutation
from sporec.ops._seeds import next_key
from sporec.ops._shapes import unpacked
from sporec_dialects import DTypeError
from sporec_dialects.tensors import F64


def _on_device(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Adds the keyword `device`. Where a tensor lies changes none of its values."""
    named = op(function)

    @functools.wraps(function)
    def placed(*args: Any, device: str | None = None, **kwargs: Any) -> Tensor:
        result: Tensor = named(*args, **kwargs)
        return result if device is None else result._move(device.upper())

    return placed


@op
def ones(size: Sizes, *, dtype: Type | None = None) -> Tensor:
    return F.ones(size, dtype)


@op
def full(size: Sequence[int], fill_value: Operand, *, dtype: Type | None = None) -> Tensor:
    return F.full(size, fill_value, dtype=dtype or convert(fill_value, promoted(fill_value)).dtype)


@op
def linspace(
    start: float | Tensor, end: float | Tensor, steps: int, *, dtype: Type | None = None
) -> Tensor:
    bounds = convert(start, F64), convert(end, F64)
    return F.linspace(*bounds, steps).astype(dtype or float32)


@_on_device
def empty(*size: Any, dtype: Type | None = None, pin_memory: bool = False) -> Tensor:
    """Any values will do, so they are zeros."""
    return F.zeros(unpacked(size), dtype)


@_on_device
def empty_like(input: Tensor, *, dtype: Type | None = None, pin_memory: bool = False) -> Tensor:
    return F.zeros_like(input, dtype=dtype)


@_on_device
def rand(*size: Any, generator: Generator | None = None, dtype: Type | None = None) -> Tensor:
    return F.rand(*size, dtype=dtype, seed=generator)


@_on_device
def randn(*size: Any, generator: Generator | None = None, dtype: Type | None = None) -> Tensor:
    return F.randn(*size, dtype=dtype, seed=generator)


@_on_device
def rand_like(input: Tensor, *, dtype: Type | None = None) -> Tensor:
    return F.rand_like(input, dtype=dtype)


@_on_device
def randn_like(input: Tensor, *, dtype: Type | None = None) -> Tensor:
    return F.randn_like(input, dtype=dtype or input.dtype)


def _bounds(*given: int, low: int = 0, high: int | None = None) -> tuple[int, ...]:
    """One bound by position is the upper, unless that has its keyword."""
    bounds = given if high is None else (*given, high)
    if len(bounds) not in (1, 2):
        raise DTypeError(f"needs 'high', or 'low' and 'high', got {bounds}")
    return (low, *bounds)[-2:]


@_on_device
def randint(
    *args: Any,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    dtype: Type | None = None,
    **bounds: int,
) -> Tensor:
    """randint(low=0, high, size)"""
    given, shape = (args[:-1], args[-1]) if size is None else (args, size)
    return F.randint(*_bounds(*given, **bounds), shape, generator).astype(dtype or int64)


@_on_device
def randint_like(input: Tensor, *args: int, dtype: Type | None = None, **bounds: int) -> Tensor:
    """randint_like(input, low=0, high)"""
    return randint(*args, size=input.shape, dtype=dtype or input.dtype, **bounds)


@op
def randperm(n: int, *, generator: Generator | None = None, dtype: Type = int64) -> Tensor:
    return permutation(next_key(generator), non_negative(n, "n")).astype(dtype)


@op
def normal(
    mean: Tensor | float = 0.0,
    std: Tensor | float = 1.0,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
) -> Tensor:
    drawn = F.normal(size or (), mean, std, generator)
    tensors = [x for x in (mean, std) if isinstance(x, Tensor)]
    return convert(drawn, promoted(*tensors or [drawn]))


@op
def bernoulli(input: Tensor, *, generator: Generator | None = None) -> Tensor:
    return input.bernoulli(generator=generator)


@op
def multinomial(
    input: Tensor,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: Generator | None = None,
) -> Tensor:
    return F.multinomial(input, num_samples, replacement, generator).astype(int64)


__all__ = list(defined_in(globals()))
