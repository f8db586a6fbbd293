"""A plan's tensor specs, in numpy's terms."""

import math
from functools import cache

import numpy as np

from sporec_runtime.plan import TensorSpec

_MOST_AXES = 64  # as in numpy
_NUMPY_NAMES = {
    "bool",
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *(f"float{bits}" for bits in (16, 32, 64)),
    *(f"complex{bits}" for bits in (64, 128)),
}


@cache
def dtype_named(name: str) -> np.dtype:
    if name == "bfloat16":
        import ml_dtypes  # a deployment needs it only for a model that uses it

        return np.dtype(ml_dtypes.bfloat16)
    if name not in _NUMPY_NAMES:
        raise ValueError(f"the plan names the unknown dtype {name!r}")
    return np.dtype(name)


def possible_bytes(spec: TensorSpec) -> int:
    """The size of a tensor that a file describes."""
    if len(spec.shape) <= _MOST_AXES:
        size = math.prod(spec.shape) * dtype_named(spec.dtype).itemsize
        if size < 1 << 62:
            return size
    raise ValueError(f"the plan holds the impossible shape {spec.shape}")


def conforming(value: object, spec: TensorSpec, label: str) -> np.ndarray:
    """Returns `value` as a dense array that fits `spec`. Errors call it `label`."""
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"{label} must be a numpy array, not {type(value).__name__}")
    if value.dtype != dtype_named(spec.dtype):
        raise TypeError(f"{label} must have dtype {spec.dtype}, not {value.dtype}")
    if value.shape != spec.shape:
        raise ValueError(f"{label} must have shape {spec.shape}, not {value.shape}")
    array = np.asarray(value, order="C")
    return array if array.flags.aligned else array.copy()
