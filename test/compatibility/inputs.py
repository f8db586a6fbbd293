"""Generated inputs, which are the same in every process."""

import math

import numpy as np

from compatibility.library import ms
from compatibility.lines import FLOATS

_FIXED = {"f": "float32", "p": "float32", "i": "int32", "l": "int64", "b": "bool"}
MAKERS = {"x", "t", *_FIXED}


def dtype_named(name):
    return getattr(ms, "bool_" if name == "bool" else name)


def tensor_of(array, dtype):
    return ms.Tensor(
        np.array(array, "float32" if dtype == "bfloat16" else dtype), dtype_named(dtype)
    )


def floats(seed, shape, lo=-2.0, hi=2.0):
    """Spread out, so that no two tie, even in half precision."""
    random, size = np.random.RandomState(seed), math.prod(shape)
    cells = random.permutation(size) + random.uniform(0.25, 0.75, size)
    return (lo + (hi - lo) * cells / max(size, 1)).reshape(shape)


def _values(maker, seed, shape, dtype, **bounds):
    if dtype in FLOATS:
        return floats(seed, shape, **bounds)
    lo, hi = (0, 3) if maker in "il" else (-5, 6)
    lo, hi = math.ceil(bounds.get("lo", lo)), math.ceil(bounds.get("hi", hi))
    if dtype == "bool" or dtype.startswith("u"):
        lo = max(lo, 0)
    if dtype == "bool":
        lo, hi = min(lo, 1), 2
    return np.random.RandomState(seed).randint(lo, max(hi, lo + 1), shape)


def make(maker, seed, swept, *args, dtype=None, **bounds):
    dtype = dtype or _FIXED.get(maker, swept)
    if maker == "t":
        with np.errstate(invalid="ignore"):
            return tensor_of(np.array(*args).astype(dtype.replace("bfloat16", "float32")), dtype)
    tensor = tensor_of(_values(maker, seed, args, dtype, **bounds), dtype)
    return ms.Parameter(tensor, name=f"input{seed}") if maker == "p" else tensor


def fill(cell):
    """What is not trained may be a variance, and so is positive."""
    for seed, parameter in enumerate(cell.get_parameters(), 100):
        if (dtype := str(parameter.dtype).lower()) in FLOATS:
            bounds = (-0.6, 0.6) if parameter.requires_grad else (0.5, 1.5)
            parameter.set_data(tensor_of(floats(seed, parameter.shape, *bounds), dtype))
    return cell
