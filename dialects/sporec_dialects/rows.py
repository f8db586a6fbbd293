"""The type of a tensor that is zero but for some rows: a `RowTensor`."""

from typing import NamedTuple

from sporec_dialects.errors import DTypeError, require
from sporec_dialects.mlir import ir
from sporec_dialects.tensors import DType, Ints, TensorType

NAME = "row_tensor"


class RowTensorType(NamedTuple):
    """`!ms.row_tensor<24, tensor<1000x8xf32>>` has 24 rows, which may repeat, of that tensor."""

    listed: int
    dense: TensorType

    @property
    def shape(self) -> Ints:
        return self.dense.shape

    @property
    def dtype(self) -> DType:
        return self.dense.dtype

    @property
    def values(self) -> TensorType:
        return self.dense._replace(shape=(self.listed, *self.shape[1:]))

    @property
    def size(self) -> int:
        return self.dense.size

    def __str__(self) -> str:
        return f"{self.listed} rows of {self.dense}"

    def checked(self) -> "RowTensorType":
        require(self.dense.checked().rank and self.values.checked(), "needs an axis of rows")
        return self

    def to_mlir(self) -> ir.Type:
        return ir.Type.parse(f"!ms.{NAME}<{self.listed}, {self.dense.to_mlir()}>")

    @staticmethod
    def is_spelled_by(type_: ir.Type) -> bool:
        return not isinstance(type_, ir.RankedTensorType) and str(type_).startswith(f"!ms.{NAME}<")

    @staticmethod
    def from_mlir(type_: ir.Type) -> "RowTensorType":
        parameters = ir.DynamicType(type_).params if RowTensorType.is_spelled_by(type_) else ()
        match [parameter.maybe_downcast() for parameter in parameters]:
            case [ir.IntegerAttr() as listed, ir.TypeAttr() as dense]:
                return RowTensorType(listed.value, TensorType.from_mlir(dense.value)).checked()
        raise DTypeError(f"needs a type like !ms.{NAME}<24, tensor<1000x8xf32>>, got {type_}")
