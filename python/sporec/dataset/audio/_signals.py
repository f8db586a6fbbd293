"""What the audio transforms take."""

from enum import Enum
from typing import Any, TypeVar

import numpy as np

from sporec_dialects.tensors import Array

_E = TypeVar("_E", bound=Enum)


def as_signal(data: Any, least_rank: int) -> Array:
    """float64 stays so, and every other dtype becomes float32."""
    array = np.asarray(data)
    if array.ndim < least_rank or array.dtype.kind not in "biuf":
        got = f"{array.dtype} of shape {array.shape}"
        raise RuntimeError(f"needs numbers in at least {least_rank} dimensions, got {got}")
    return array if array.dtype == np.float64 else array.astype(np.float32, copy=False)


def member(kind: type[_E], value: object, name: str) -> _E:
    if not isinstance(value, kind):
        raise TypeError(f"'{name}' must be a {kind.__name__}, got {value!r}")
    return value


def positive(value: float, name: str) -> float:
    if not value > 0:
        raise ValueError(f"'{name}' must be positive, got {value}")
    return value
