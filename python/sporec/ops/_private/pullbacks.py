"""Gradient primitives that are the derivative of a forward primitive, and take its attributes."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from sporec._gradients import Watched
from sporec._public import public
from sporec.common.tensor import Tensor
from sporec.ops import operations
from sporec.ops._arguments import integers
from sporec.ops._operands import convert, dtype_of, fitted, tensor
from sporec.ops._primitive import Primitive
from sporec.ops._private.namespace import Namespace
from sporec_dialects import DTypeError
from sporec_dialects.tensors import F64, FLOATS

# The roles of a gradient's arguments, and the forward ops whose gradients take them so.
#   dy     the cotangent
#   x      an operand, for which a gradient is given
#   shape  the same, by its shape alone, since the op is linear in it
#   space  the same, by the axes in which it differs from dy
#   k      another operand; k? is optional
#   size   not an argument: the forward op takes the spatial size of dy here
#   y      a result of the forward op, which is computed again if it is needed
_ROLES = {
    "x dy": "Abs ACos Asin Atan",
    "dy x": """
        ReLU=Relu ReLU6 FastGeLU HSwish HSigmoid Softplus HShrink SoftShrink GLU=Glu Logit Mvlgamma
    """,
    "dy x y": "GeLU LRN Pdist",
    "dy x x": "PReLU GridSampler2D GridSampler3D",
    "dy x k": "KLDivLoss",
    "dy x k y": "MultilabelMarginLoss",
    "dy x k k?": "MultiMarginLoss",
    "dy x k k": "Slice",
    "dy x size": "ResizeBilinearV2=ResizeBilinear ResizeBicubic ResizeLinear1D",
    "dy space size": "ResizeNearestNeighborV2 ResizeNearestNeighborV2=ResizeNearestNeighbor",
    "dy shape": "Flatten Trace",
    "dy shape k? k?": "UpsampleNearest3D UpsampleTrilinear3D",
    "dy shape k k k": "StridedSlice",
    "x y dy": "MaxPool AvgPool MaxPool3D L2Normalize",
    "x k dy": "SigmoidCrossEntropyWithLogits SmoothL1Loss SoftMarginLoss MaskedSelect",
    "x k dy k?": "BinaryCrossEntropy",
}


def pulled(function: Callable[..., Any], dy: Tensor, *operands: Tensor) -> Any:
    """The gradient of each operand. Integers pass through float64, so are exact up to 2^53."""

    def first_result(*floats: Tensor) -> Any:
        result = function(*floats)
        return result[0] if isinstance(result, tuple) else result

    floats = [Tensor(x) if dtype_of(x) in FLOATS else convert(x, F64) for x in operands]
    found = Watched(first_result, floats, {}, range(len(floats)), None).pull(tensor(dy))
    if len(operands) == 1:
        return convert(found, dtype_of(operands[0]))
    return tuple(convert(dx, dtype_of(x)) for dx, x in zip(found, operands, strict=True))


def stand_in(shape: Any, dy: Tensor) -> Tensor:
    """For the operand of a linear op, whose gradient is the same at any value."""
    return fitted(0, dtype_of(dy), integers(shape, "shape"))


def _by_roles(forward: Callable[..., Any], roles: Sequence[str], args: Sequence[Any]) -> Any:
    taken = [role for role in roles if role != "size"]
    if not len(taken) - taken.count("k?") <= len(args) <= len(taken):
        raise DTypeError(f"needs {len(taken)} inputs, got {len(args)}")
    dy = tensor(args[taken.index("dy")])
    operands: list[Any] = []
    variables = []
    for role, given in zip(taken, args, strict=False):
        if role == "space":
            role, given = "shape", (*dy.shape[:2], *integers(given, "size"))
        if role in ("x", "shape"):
            variables.append(len(operands))
        if role not in ("dy", "y"):
            operands.append(stand_in(given, dy) if role == "shape" else given)
    operands += [dy.shape[2:]] * roles.count("size")

    def of_variables(*values: Tensor) -> Any:
        new = dict(zip(variables, values, strict=True))
        return forward(*(new.get(at, old) for at, old in enumerate(operands)))

    return pulled(of_variables, dy, *(operands[at] for at in variables))


def _enter(name: str, forward_name: str, roles: str) -> None:
    class Gradient(Primitive):
        __signature__ = inspect.signature(getattr(operations, forward_name))

        def __init__(self, *args: Any, **kwargs: Any) -> None:
            self._forward = getattr(operations, forward_name)(*args, **kwargs)

        @public(name)
        def __call__(self, *args: Any) -> Any:
            return _by_roles(self._forward, roles.split(), args)

    Gradient.__name__ = name
    _names.enter(name, Gradient)


_names = Namespace(globals())
for _roles, _forwards in _ROLES.items():
    for _entry in _forwards.split():  # FORWARD=STEM, where the gradient is spelled otherwise
        _enter(_entry.split("=")[-1] + "Grad", _entry.split("=")[0], _roles)
for _forward in ("MaxPoolWithArgmax", "MaxPoolWithArgmaxV2", "MaxPool3DWithArgmax"):
    _enter(_forward.replace("With", "GradWith"), _forward, "x dy y")
_enter("GatherDGradV2", "GatherD", "x k k dy")
_enter("Conv3DBackpropFilter", "Conv3D", "k dy shape")
