"""Activation functions as layers."""

from collections.abc import Sequence

from sporec._tape import public
from sporec.common.dtype import float32
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec.nn._functions import layer_class, layers_in
from sporec.nn._replay import replayed
from sporec.nn.cell import Cell
from sporec.ops import functional as F
from sporec.ops._arguments import positive, within
from sporec_dialects import ShapeError


@public("GELU")
def _gelu(x: Tensor, approximate: bool = True) -> Tensor:
    return F.gelu(x, "tanh" if approximate else "none")


@public("Softmax2d")
def _softmax2d(x: Tensor) -> Tensor:
    if x.ndim not in (3, 4):
        raise ShapeError(f"needs an image or a batch of them, got {x._type}")
    return F.softmax(x, -3)


@public("Threshold")
def _threshold(input_x: Tensor, threshold: float, value: float) -> Tensor:
    return F.threshold(input_x, threshold, value)


CELU = layer_class("CELU", F.celu, "alpha")
ELU = layer_class("ELU", F.elu, "alpha")
FastGelu = layer_class("FastGelu", F.fast_gelu)
GELU = layer_class("GELU", _gelu, "approximate", parts="gelu")
GLU = layer_class("GLU", F.glu, "axis")
HShrink = layer_class("HShrink", F.hardshrink, "lambd")
HSigmoid = layer_class("HSigmoid", F.hardsigmoid)
HSwish = layer_class("HSwish", F.hardswish)
LeakyReLU = layer_class("LeakyReLU", F.leaky_relu, "alpha")
LogSigmoid = layer_class("LogSigmoid", F.logsigmoid)
LogSoftmax = layer_class("LogSoftmax", F.log_softmax, "axis")
Mish = layer_class("Mish", F.mish)
ReLU = layer_class("ReLU", F.relu, parts="relu")
ReLU6 = layer_class("ReLU6", F.relu6)
SeLU = layer_class("SeLU", F.selu)
SiLU = layer_class("SiLU", F.silu)
Sigmoid = layer_class("Sigmoid", F.sigmoid, parts="sigmoid")
SoftShrink = layer_class("SoftShrink", F.softshrink, "lambd")
Softmax = layer_class("Softmax", F.softmax, "axis", parts="softmax")
Softmax2d = layer_class("Softmax2d", _softmax2d)
Softmin = layer_class("Softmin", F.softmin, "axis")
Softsign = layer_class("Softsign", F.softsign)
Tanh = layer_class("Tanh", F.tanh, parts="tanh")
Tanhshrink = layer_class("Tanhshrink", F.tanhshrink)
Threshold = layer_class("Threshold", _threshold, "threshold value")


class Hardtanh(Cell):
    @public("Hardtanh")
    def __init__(self, min_val: float = -1.0, max_val: float = 1.0) -> None:
        super().__init__()
        within(f"[{min_val}, inf]", max_val=max_val)
        self.min_val, self.max_val = min_val, max_val

    @replayed
    def construct(self, x: Tensor) -> Tensor:
        return F.hardtanh(x, self.min_val, self.max_val)


class RReLU(Cell):
    @public("RReLU")
    def __init__(self, lower: float = 1 / 8, upper: float = 1 / 3) -> None:
        super().__init__()
        within(f"[{lower}, inf)", upper=upper)
        self.lower, self.upper = lower, upper

    @replayed
    def construct(self, x: Tensor) -> Tensor:
        return F.rrelu(x, self.lower, self.upper)


class PReLU(Cell):
    @public("PReLU")
    def __init__(self, channel: int = 1, w: float | Sequence[float] | Tensor = 0.25) -> None:
        super().__init__()
        shape = (positive(channel, "channel"),)
        slopes = Tensor(w if isinstance(w, Sequence | Tensor) else [w] * channel, float32)
        if slopes.shape != shape:
            raise ShapeError(f"needs a slope for each of {channel} channels, got {slopes._type}")
        self.w = Parameter(slopes, name="a")

    def construct(self, x: Tensor) -> Tensor:
        return F.prelu(x, self.w)


_LAYERS = layers_in(globals())
_BY_NAME = {name.lower(): layer for name, layer in _LAYERS.items()} | {"fast_gelu": FastGelu}


def get_activation(name: str | None, prim_name: str | None = None) -> Cell | None:
    """A layer with its default settings. `prim_name` says in an error who asked."""
    if name is None:
        return None
    if name not in _BY_NAME:
        owner = prim_name or "get_activation"
        raise KeyError(f"{owner} knows the activations {', '.join(_BY_NAME)}, got {name!r}")
    return _BY_NAME[name]()


__all__ = ["get_activation"]
__all__ += list(_LAYERS)
