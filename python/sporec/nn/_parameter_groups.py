"""Reads an optimizer's `params`: parameters, or groups of them with settings of their own."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from sporec._capture import converted
from sporec.common.dtype import float32
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec.nn._schedules import LearningRateSchedule
from sporec.nn.cell import Cell
from sporec.ops._arguments import within
from sporec_dialects import DTypeError, ShapeError

Group = dict[str, Any]
_KEYS = {"params", "lr", "weight_decay", "grad_centralization"}
_NUMBERS = (int, float, np.number)


class RateTable(LearningRateSchedule):
    """A rate for each step, or one for all."""

    def __init__(self, learning_rate: Parameter) -> None:
        super().__init__()
        self.learning_rate = learning_rate

    def construct(self, global_step: Tensor) -> Tensor:
        rates = self.learning_rate
        return rates[global_step] if rates.ndim else rates.value()


def as_rate(given: Any, name: str) -> Parameter | LearningRateSchedule:
    if isinstance(given, LearningRateSchedule):
        return given
    if isinstance(given, _NUMBERS):
        within("[0, inf)", learning_rate=given)
    elif isinstance(given, Tensor):
        given = given.asnumpy()
    elif isinstance(given, Iterable) and not isinstance(given, str | Cell):
        given = list(given)
    else:
        raise DTypeError(f"needs a number, rates or a LearningRateSchedule, got {given!r}")
    rates = Parameter(Tensor(np.array(given, np.float32)), name)
    if rates.ndim > 1:
        raise ShapeError(f"needs learning rates of at most one dimension, got {rates._type}")
    return RateTable(rates) if rates.ndim else rates


class _ScaledDecay(Cell):
    def __init__(self, weight_decay: Cell, loss_scale: float) -> None:
        super().__init__()
        self.weight_decay, self.loss_scale = weight_decay, loss_scale

    def construct(self, global_step: Tensor) -> Any:
        return converted(self.weight_decay)(global_step) * self.loss_scale


def as_decay(given: Any, loss_scale: float) -> Tensor | Cell:
    """Times the loss scale, because it joins the gradients before they are unscaled."""
    if isinstance(given, Cell):
        return _ScaledDecay(given, loss_scale)
    if not isinstance(given, _NUMBERS):
        raise DTypeError(f"needs a number or a Cell for 'weight_decay', got {given!r}")
    within("[0, inf)", weight_decay=given)
    return Tensor(float(given) * loss_scale, float32)


def listed(parameters: Any) -> list[Any]:
    if parameters is not None and not isinstance(parameters, Iterable):
        raise DTypeError(f"needs a list of parameters, got {type(parameters).__name__}")
    if not (items := [] if parameters is None else list(parameters)):
        raise ShapeError("needs at least one parameter")
    return items


def distinct(parameters: list[Any], error: type[Exception] = ValueError) -> list[Parameter]:
    for parameter in parameters:
        if not isinstance(parameter, Parameter):
            raise DTypeError(
                f"needs only Parameters or only groups, got {type(parameter).__name__}"
            )
    for parameter, count in Counter(parameters).items():
        if count > 1:
            raise error(f"an optimizer got the parameter {parameter.name!r} more than once")
    return parameters


def read_groups(groups: list[Group], defaults: Group, loss_scale: float) -> dict[Parameter, Group]:
    """Each parameter's settings, in the order of `order_params` if a group gives that."""
    order, members = None, []
    for number, group in enumerate(groups):
        if unknown := group.keys() - _KEYS - {"order_params"}:
            raise KeyError(f"a group of parameters has no setting {unknown.pop()!r}")
        if "order_params" in group:
            if len(group) > 1:
                raise ShapeError("needs 'order_params' in a group of its own")
            order = list(group["order_params"])
            continue
        settings = defaults | group
        if "lr" in group:
            settings["lr"] = as_rate(group["lr"], f"learning_rate_group_{number}")
        if "weight_decay" in group:
            settings["weight_decay"] = as_decay(group["weight_decay"], loss_scale)
        if not isinstance(settings["grad_centralization"], bool):
            raise DTypeError("needs a bool for 'grad_centralization'")
        members += [(parameter, settings) for parameter in listed(group["params"])]
    parameters = distinct([parameter for parameter, _ in members], RuntimeError)
    if order and Counter(order) != Counter(parameters):
        raise ShapeError("needs 'order_params' to hold each of the groups' parameters once")
    rates = [defaults["lr"], *(settings["lr"] for _, settings in members)]
    if len({len(rate.learning_rate) for rate in rates if isinstance(rate, RateTable)}) > 1:
        raise ShapeError("needs all lists of learning rates to have one length")
    found = dict(members)
    return {parameter: found[parameter] for parameter in order or parameters}
