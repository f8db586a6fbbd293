"""Tensors to and from other libraries."""

from sporec.common.tensor import Tensor

__all__ = ["from_dlpack", "to_dlpack"]

from_dlpack = Tensor.from_dlpack


def to_dlpack(tensor: Tensor) -> object:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"to_dlpack needs a Tensor, got {type(tensor).__name__}")
    return tensor.to_dlpack()
