"""Primitives that read or write at positions that are data."""

from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops._primitive import Plain, Primitive
from sporec.ops._spellings import primitive


@primitive("Gather", "GatherV2")
class Gather(Primitive):
    def __init__(self, batch_dims: int = 0) -> None:
        self.batch_dims = batch_dims

    def __call__(self, input_params: Tensor, input_indices: Tensor, axis: int) -> Tensor:
        return F.gather(input_params, input_indices, axis, self.batch_dims)


@primitive("TensorScatterElements")
class TensorScatterElements(Primitive):
    def __init__(self, axis: int = 0, reduction: str = "none") -> None:
        self.axis, self.reduction = axis, reduction

    def __call__(self, data: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
        return F.tensor_scatter_elements(data, indices, updates, self.axis, self.reduction)


@primitive("IndexAdd")
class IndexAdd(Primitive):
    def __init__(self, axis: int, use_lock: bool = True, check_index_bound: bool = True) -> None:
        self.axis, self.use_lock, self.check_index_bound = axis, use_lock, check_index_bound

    def __call__(self, x: Tensor, indices: Tensor, y: Tensor) -> Tensor:
        return F.index_add(x, indices, y, self.axis, self.use_lock, self.check_index_bound)


class _InPlace:
    """Updates are applied in order, so `use_locking` cannot change a result."""

    def __init__(self, use_locking: bool = False) -> None:
        self.use_locking = use_locking


@primitive("ScatterUpdate")
class ScatterUpdate(_InPlace, Plain, function=F.scatter_update): ...


@primitive("ScatterAdd")
class ScatterAdd(_InPlace, Plain, function=F.scatter_add): ...


@primitive("ScatterSub")
class ScatterSub(_InPlace, Plain, function=F.scatter_sub): ...


@primitive("ScatterMul")
class ScatterMul(_InPlace, Plain, function=F.scatter_mul): ...


@primitive("ScatterDiv")
class ScatterDiv(_InPlace, Plain, function=F.scatter_div): ...


@primitive("ScatterMin")
class ScatterMin(_InPlace, Plain, function=F.scatter_min): ...


@primitive("ScatterMax")
class ScatterMax(_InPlace, Plain, function=F.scatter_max): ...


@primitive("ScatterNdUpdate")
class ScatterNdUpdate(_InPlace, Plain, function=F.scatter_nd_update): ...


@primitive("ScatterNdAdd")
class ScatterNdAdd(_InPlace, Plain, function=F.scatter_nd_add): ...


@primitive("ScatterNdSub")
class ScatterNdSub(_InPlace, Plain, function=F.scatter_nd_sub): ...


@primitive("ScatterNdMul")
class ScatterNdMul(_InPlace, Plain, function=F.scatter_nd_mul): ...


@primitive("ScatterNdDiv")
class ScatterNdDiv(_InPlace, Plain, function=F.scatter_nd_div): ...


@primitive("ScatterNdMin")
class ScatterNdMin(_InPlace, Plain, function=F.scatter_nd_min): ...


@primitive("ScatterNdMax")
class ScatterNdMax(_InPlace, Plain, function=F.scatter_nd_max): ...
