"""What a value is, apart from its elements."""

from types import NoneType
from typing import Any

from sporec.common.dtype import Kind, Type, _from_numpy, string, type_none, type_type
from sporec.common.tensor import Tensor
from sporec.ops._operands import dtype_of, promoted
from sporec.ops._spellings import export, method, op
from sporec_dialects.tensors import FLOATS, I64

_KINDS = {NoneType: type_none, str: string, Type: type_type}


@method("dim", "ndimension")
@op("Rank")
def rank(input_x: Tensor) -> int:
    return input_x.ndim


@method("numel", "nelement")
@op("Size", also=["numel"])
def size(input_x: Tensor) -> int:
    return input_x.size


@op("DType")
def dtype(x: Tensor) -> Type:
    return x.dtype


@op("TensorShape", also=["DynamicShape"])
def dyn_shape(input_x: Tensor) -> Tensor:
    return Tensor(input_x.shape, _from_numpy(I64))


@op(method=True)
def is_floating_point(input: Tensor) -> bool:
    return dtype_of(input) in FLOATS


@op(method=True)
def is_complex(input: Tensor) -> bool:
    return dtype_of(input).kind == "c"


@method("is_signed")
def _is_signed(self: Tensor) -> bool:
    return dtype_of(self).kind not in "bu"


@method("element_size")
def _element_size(self: Tensor) -> int:
    return self.itemsize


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
