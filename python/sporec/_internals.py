"""Private names of MindSpore's that programs import. `_paths` shows them where they look."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import TypeVar

from sporec._declared import ANY_RANK
from sporec.common import dtype as typing
from sporec.common.api import lazy_inline as cell_attr_register
from sporec.common.tensor import Tensor

__all__ = ["Tensor", "_get_cache_prim", "cell_attr_register", "security", "typing"]
__all__ += ["is_dim_unknown", "is_shape_unknown"]

_T = TypeVar("_T")

# A secure build is one without printing and graph dumps, and sporec has no such build.
security = SimpleNamespace(enable_security=lambda: False)


def _get_cache_prim(cls: _T) -> _T:
    """A primitive is cheap to make, and so needs no cache."""
    return cls


def is_shape_unknown(shape: Sequence[int]) -> bool:
    return any(size < 0 for size in shape)


def is_dim_unknown(shape: Sequence[int]) -> bool:
    return tuple(shape) == ANY_RANK
