"""Activation functions as layers."""

from sporec.common.tensor import Tensor
from sporec.nn.cell import Cell
from sporec.ops import functional as F

__all__ = [
    "ELU",
    "GELU",
    "HSigmoid",
    "HSwish",
    "LeakyReLU",
    "LogSoftmax",
    "ReLU",
    "ReLU6",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Tanh",
    "get_activation",
]


class ReLU(Cell):
    def construct(self, x: Tensor) -> Tensor:
        return F.relu(x)


class ReLU6(Cell):
    def construct(self, x: Tensor) -> Tensor:
        return F.relu6(x)


class Sigmoid(Cell):
    def construct(self, x: Tensor) -> Tensor:
        return F.sigmoid(x)


class Tanh(Cell):
    def construct(self, x: Tensor) -> Tensor:
        return F.tanh(x)


class SiLU(Cell):
    def construct(self, x: Tensor) -> Tensor:
        return F.silu(x)


class HSigmoid(Cell):
    def construct(self, x: Tensor) -> Tensor:
        return F.hardsigmoid(x)


class HSwish(Cell):
    def construct(self, x: Tensor) -> Tensor:
        return F.hardswish(x)


class LeakyReLU(Cell):
    def __init__(self, alpha: float = 0.2) -> None:
        super().__init__()
        self.alpha = alpha

    def construct(self, x: Tensor) -> Tensor:
        return F.leaky_relu(x, self.alpha)


class ELU(Cell):
    def __init__(self, alpha: float = 1.0) -> None:
        super().__init__()
        self.alpha = alpha

    def construct(self, x: Tensor) -> Tensor:
        return F.elu(x, self.alpha)


class GELU(Cell):
    def __init__(self, approximate: bool = True) -> None:
        super().__init__()
        self.approximate = approximate

    def construct(self, x: Tensor) -> Tensor:
        return F.gelu(x, "tanh" if self.approximate else "none")


class Softmax(Cell):
    def __init__(self, axis: int = -1) -> None:
        super().__init__()
        self.axis = axis

    def construct(self, x: Tensor) -> Tensor:
        return F.softmax(x, self.axis)


class LogSoftmax(Cell):
    def __init__(self, axis: int = -1) -> None:
        super().__init__()
        self.axis = axis

    def construct(self, x: Tensor) -> Tensor:
        return F.log_softmax(x, self.axis)


_KINDS: list[type[Cell]] = [
    ReLU,
    ReLU6,
    Sigmoid,
    Tanh,
    SiLU,
    HSigmoid,
    HSwish,
    LeakyReLU,
    ELU,
    GELU,
    Softmax,
    LogSoftmax,
]
_BY_NAME = {kind.__name__.lower(): kind for kind in _KINDS}


def get_activation(name: str | None) -> Cell | None:
    if name is None:
        return None
    if name not in _BY_NAME:
        raise KeyError(f"the activation must be one of {', '.join(_BY_NAME)}, got {name!r}")
    return _BY_NAME[name]()
