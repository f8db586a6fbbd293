"""Primitives that reduce over axes."""

from typing import Any

from sporec._tape import public
from sporec.common.dtype import int32
from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops._arguments import Axes
from sporec.ops._primitive import Primitive
from sporec.ops._reductions import reduce
from sporec.ops._spellings import primitive


@primitive("Argmax")
class Argmax(Primitive):
    def __init__(self, axis: int = -1, output_type: Any = int32) -> None:
        self.axis = axis
        self.output_type = output_type

    def __call__(self, x: Tensor) -> Tensor:
        return F.cast(F.argmax(x, self.axis), self.output_type)


@primitive("Argmin")
class Argmin(Primitive):
    def __init__(self, axis: int = -1, output_type: Any = int32) -> None:
        self.axis = axis
        self.output_type = output_type

    def __call__(self, x: Tensor) -> Tensor:
        return F.cast(F.argmin(x, self.axis), self.output_type)


@primitive("ReduceSum")
class ReduceSum(Primitive):
    def __init__(self, keep_dims: bool = False, skip_mode: bool = False) -> None:
        self.keep_dims = keep_dims
        self.skip_mode = skip_mode

    @public("ReduceSum")
    def __call__(self, x: Tensor, axis: Axes = ()) -> Tensor:
        return x if self.skip_mode and axis in ((), []) else reduce("sum", x, axis, self.keep_dims)


@primitive("ReduceMean")
class ReduceMean(Primitive):
    def __init__(self, keep_dims: bool = False) -> None:
        self.keep_dims = keep_dims

    def __call__(self, x: Tensor, axis: Axes = ()) -> Tensor:
        return F.mean(x, axis, self.keep_dims)


@primitive("ReduceMax")
class ReduceMax(Primitive):
    def __init__(self, keep_dims: bool = False) -> None:
        self.keep_dims = keep_dims

    def __call__(self, x: Tensor, axis: Axes = ()) -> Tensor:
        return F.amax(x, axis, self.keep_dims)


@primitive("ReduceMin")
class ReduceMin(Primitive):
    def __init__(self, keep_dims: bool = False) -> None:
        self.keep_dims = keep_dims

    def __call__(self, x: Tensor, axis: Axes = ()) -> Tensor:
        return F.amin(x, axis, self.keep_dims)


@primitive("ReduceProd")
class ReduceProd(Primitive):
    def __init__(self, keep_dims: bool = False) -> None:
        self.keep_dims = keep_dims

    @public("ReduceProd")
    def __call__(self, x: Tensor, axis: Axes = ()) -> Tensor:
        return reduce("prod", x, axis, self.keep_dims)


@primitive("ReduceAll")
class ReduceAll(Primitive):
    def __init__(self, keep_dims: bool = False) -> None:
        self.keep_dims = keep_dims

    def __call__(self, x: Tensor, axis: Axes = ()) -> Tensor:
        return F.all(x, axis, self.keep_dims)


@primitive("ReduceAny")
class ReduceAny(Primitive):
    def __init__(self, keep_dims: bool = False) -> None:
        self.keep_dims = keep_dims

    def __call__(self, x: Tensor, axis: Axes = ()) -> Tensor:
        return F.any(x, axis, self.keep_dims)


@primitive("ArgMaxWithValue")
class ArgMaxWithValue(Primitive):
    def __init__(self, axis: int = 0, keep_dims: bool = False) -> None:
        self.axis, self.keep_dims = axis, keep_dims

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        value, index = F.max(x, self.axis, self.keep_dims)
        return index, value


@primitive("ArgMinWithValue")
class ArgMinWithValue(Primitive):
    def __init__(self, axis: int = 0, keep_dims: bool = False) -> None:
        self.axis, self.keep_dims = axis, keep_dims

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        value, index = F.min(x, self.axis, self.keep_dims)
        return index, value
