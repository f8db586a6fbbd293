"""A Cell's parameters by path, as `Cell.state_dict` and `Cell.load_state_dict` move them."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor

if TYPE_CHECKING:
    from sporec.nn.cell import Cell


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


def state_dict(
    cell: Cell,
    destination: dict[str, Any] | None = None,
    prefix: str = "",
    keep_vars: bool = False,
) -> dict[str, Any]:
    """The tensors themselves, whatever `keep_vars` is. A shared one is under each path."""
    found = OrderedDict() if destination is None else destination
    found.update({prefix + name: parameter for name, parameter in cell._params.items()})
    found.update({prefix + name: vars(cell)[name] for name in _persistent(cell)})
    for name, child in cell._cells.items():
        child.state_dict(destination=found, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
    return found


def _persistent(cell: Cell) -> list[str]:
    return [name for name, kept in cell._buffers.items() if kept and vars(cell)[name] is not None]


def load_state_dict(
    cell: Cell, state_dict: Mapping[str, Any], strict: bool = True
) -> IncompatibleKeys:
    """Sets all or none, converting dtypes. If `strict`, the keys must be just the Cell's."""
    if not isinstance(state_dict, Mapping):
        raise TypeError(f"load_state_dict needs a dict, got a {type(state_dict).__name__}")
    listed = cell.state_dict()
    own = _paths(cell) | listed  # a GraphCell lists fewer
    keys = IncompatibleKeys(
        [key for key in listed if key not in state_dict],
        [key for key in state_dict if key not in own],
    )
    if strict and any(keys):
        raise RuntimeError(f"the dict lacks {keys[0]}, and {type(cell).__name__} lacks {keys[1]}")
    given = {key: value for key, value in state_dict.items() if key in own}
    for key, value in given.items():
        if not isinstance(value, Tensor) or value.shape not in _shapes_for(own[key], value):
            kind = value._type if isinstance(value, Tensor) else f"a {type(value).__name__}"
            raise RuntimeError(f"cannot load {kind} into the parameter {key} of {own[key]._type}")
    for key, value in [(key, Tensor(value)) for key, value in given.items()]:
        if isinstance(tensor := own[key], Parameter):
            tensor._split_like(given[key])
            tensor.set_data(value.asnumpy())
        else:
            tensor._assign(Tensor(value.asnumpy(), tensor.dtype))
    return keys


def _paths(cell: Cell) -> dict[str, Any]:
    children = cell._cells.items()
    below = {f"{name}.{path}": x for name, child in children for path, x in _paths(child).items()}
    return below | cell._params


def _shapes_for(tensor: Tensor, value: Tensor) -> list[tuple[int, ...]]:
    return tensor._shapes_for(value) if isinstance(tensor, Parameter) else [tensor.shape]
