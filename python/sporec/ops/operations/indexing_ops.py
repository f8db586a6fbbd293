"""Primitives that read or write at positions that are data."""

from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops._primitive import Plain, Primitive


class Gather(Primitive):
    def __init__(self, batch_dims: int = 0) -> None:
        self.batch_dims = batch_dims

    def __call__(self, input_params: Tensor, input_indices: Tensor, axis: int) -> Tensor:
        return F.gather(input_params, input_indices, axis, self.batch_dims)


class GatherD(Plain, function=F.gather_d): ...


class GatherNd(Plain, function=F.gather_nd): ...


class MaskedFill(Plain, function=F.masked_fill): ...


class MaskedSelect(Plain, function=F.masked_select): ...


class NonZero(Plain, function=F.argwhere): ...


class Unique(Plain, function=F.unique): ...


class ScatterNd(Plain, function=F.scatter_nd): ...


class TensorScatterUpdate(Plain, function=F.tensor_scatter_update): ...


class TensorScatterAdd(Plain, function=F.tensor_scatter_add): ...


class TensorScatterSub(Plain, function=F.tensor_scatter_sub): ...


class TensorScatterMul(Plain, function=F.tensor_scatter_mul): ...


class TensorScatterDiv(Plain, function=F.tensor_scatter_div): ...


class TensorScatterMin(Plain, function=F.tensor_scatter_min): ...


class TensorScatterMax(Plain, function=F.tensor_scatter_max): ...


class TensorScatterElements(Primitive):
    def __init__(self, axis: int = 0, reduction: str = "none") -> None:
        self.axis, self.reduction = axis, reduction

    def __call__(self, data: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
        return F.tensor_scatter_elements(data, indices, updates, self.axis, self.reduction)


class IndexAdd(Primitive):
    def __init__(self, axis: int, use_lock: bool = True, check_index_bound: bool = True) -> None:
        self.axis, self.use_lock, self.check_index_bound = axis, use_lock, check_index_bound

    def __call__(self, x: Tensor, indices: Tensor, y: Tensor) -> Tensor:
        return F.index_add(x, indices, y, self.axis, self.use_lock, self.check_index_bound)


class _InPlace:
    """Updates are applied in order, so `use_locking` cannot change a result."""

    def __init__(self, use_locking: bool = False) -> None:
        self.use_locking = use_locking


class ScatterUpdate(_InPlace, Plain, function=F.scatter_update): ...


class ScatterAdd(_InPlace, Plain, function=F.scatter_add): ...


class ScatterSub(_InPlace, Plain, function=F.scatter_sub): ...


class ScatterMul(_InPlace, Plain, function=F.scatter_mul): ...


class ScatterDiv(_InPlace, Plain, function=F.scatter_div): ...


class ScatterMin(_InPlace, Plain, function=F.scatter_min): ...


class ScatterMax(_InPlace, Plain, function=F.scatter_max): ...


class ScatterNdUpdate(_InPlace, Plain, function=F.scatter_nd_update): ...


class ScatterNdAdd(_InPlace, Plain, function=F.scatter_nd_add): ...


class ScatterNdSub(_InPlace, Plain, function=F.scatter_nd_sub): ...


class ScatterNdMul(_InPlace, Plain, function=F.scatter_nd_mul): ...


class ScatterNdDiv(_InPlace, Plain, function=F.scatter_nd_div): ...


class ScatterNdMin(_InPlace, Plain, function=F.scatter_nd_min): ...


class ScatterNdMax(_InPlace, Plain, function=F.scatter_nd_max): ...
