"""Layers that change no values."""

from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec.nn.cell import Cell
from sporec.ops import functional as F

__all__ = ["Flatten", "Identity"]


class Identity(Cell):
    def construct(self, x: Tensor) -> Tensor:
        return x.value() if isinstance(x, Parameter) else x


class Flatten(Cell):
    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def construct(self, x: Tensor) -> Tensor:
        return F.flatten(x, start_dim=self.start_dim, end_dim=self.end_dim)
