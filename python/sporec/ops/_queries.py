"""What a value is, apart from its elements."""

from types import NoneType
from typing import Any

from sporec.common.dtype import Kind, Type, _from_numpy, string, type_none, type_type
from sporec.common.tensor import Tensor
from sporec.ops._operands import promoted, tensor
from sporec.ops._spellings import export, op, primitive
from sporec_dialects.tensors import I64

_KINDS = {NoneType: type_none, str: string, Type: type_type}


@op("Rank")
def rank(input_x: Tensor) -> int:
    return tensor(input_x).ndim


@op("Size")
def size(input_x: Tensor) -> int:
    return tensor(input_x).size


@op("DType")
def dtype(x: Tensor) -> Type:
    return tensor(x).dtype


@primitive("TensorShape")
def tensor_shape(input_x: Tensor) -> Tensor:
    return Tensor(tensor(input_x).shape, _from_numpy(I64))


@export()
def is_tensor(obj: object) -> bool:
    return isinstance(obj, Tensor) and not obj._is_number


@op()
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
