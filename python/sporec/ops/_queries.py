"""What a value is, apart from its elements."""

from types import NoneType
from typing import Any

from sporec._tape import public
from sporec.common.dtype import Kind, Type, _from_numpy
from sporec.common.tensor import Tensor
from sporec.ops._operands import promoted, tensor
from sporec_dialects.tensors import I64

_KINDS = {NoneType: Kind("None"), str: Kind("String"), Type: Kind("TypeType")}


@public("Rank")
def rank(input_x: Tensor) -> int:
    return tensor(input_x).ndim


@public("Size")
def size(input_x: Tensor) -> int:
    return tensor(input_x).size


@public("DType")
def dtype(x: Tensor) -> Type:
    return tensor(x).dtype


@public("TensorShape")
def tensor_shape(input_x: Tensor) -> Tensor:
    return Tensor(tensor(input_x).shape, _from_numpy(I64))


def is_tensor(obj: object) -> bool:
    return isinstance(obj, Tensor) and not obj._is_number


@public("typeof")
def typeof(x: Any) -> Type | Kind:
    """A number's dtype, or else a kind such as `Tuple[Tensor[Float32],Int64]`."""
    if is_tensor(x):
        return Kind(f"Tensor[{x.dtype}]")
    if isinstance(x, tuple | list):
        items = ",".join(str(typeof(item)) for item in x)
        return Kind(f"{'Tuple' if isinstance(x, tuple) else 'List'}[{items}]")
    if type(x) in _KINDS:
        return _KINDS[type(x)]
    return Kind("Function") if callable(x) else _from_numpy(promoted(x))
