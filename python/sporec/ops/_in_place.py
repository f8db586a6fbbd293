"""The Tensor methods that write to their tensor."""

from collections.abc import Callable
from typing import Any

from sporec._tape import public
from sporec.common.tensor import Tensor
from sporec.ops._arithmetic import add, sub
from sporec.ops._indexing import updated
from sporec.ops._operands import dtype_of, fitted, promoted
from sporec.ops._scatters import scattered
from sporec.ops._spellings import method
from sporec_dialects import DTypeError
from sporec_dialects.tensors import BOOL, FLOATS


@method("__setitem__")
@public("SetItem")
def _set_item(x: Tensor, key: Any, value: Any) -> None:
    x._assign(updated(x, key, value))


def _in_place(name: str, function: Callable[..., Any], casts: bool = False) -> None:
    """Unless it `casts`, a result of a higher kind than the tensor's is refused."""

    @method(name)
    @public(name, assigns=True)
    def write(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        result, dtype = function(self, *args, **kwargs), dtype_of(self)
        found = promoted(result)
        if not casts and dtype not in FLOATS and (found in FLOATS or found != BOOL == dtype):
            raise DTypeError(f"cannot store its {found} result in {self._type}")
        self._assign(fitted(result, dtype, self.shape))
        return self


def _calling(name: str) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: getattr(self, name)(*args, **kwargs)


def _scaled(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, other, *, alpha=1: function(x, other if alpha == 1 else other * alpha)


def _index_copied(x: Tensor, dim: int, index: Tensor, tensor: Tensor) -> Tensor:
    return updated(x.movedim(dim, 0), index, tensor.movedim(dim, 0)).movedim(0, dim)


_FROM_METHODS = """
    abs addmm clamp div erfinv exp fill_diagonal floor floor_divide index_add index_fill
    index_put log masked_fill masked_scatter mul neg put remainder scatter_add sigmoid sign tanh
"""
for _name in _FROM_METHODS.split():
    _in_place(f"{_name}_", _calling(_name))
_in_place("add_", _scaled(add))
_in_place("sub_", _scaled(sub))
_in_place("index_copy_", _index_copied)
_in_place("scatter_", scattered)
_in_place("zero_", lambda self: False)
_in_place("copy_", lambda self, src, non_blocking=False: src, casts=True)
_in_place("fill_", lambda self, value: value, casts=True)
_in_place("assign_value", lambda self, value: value, casts=True)
