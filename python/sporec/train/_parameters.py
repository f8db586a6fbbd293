"""Moving weights into a network."""

from collections.abc import Mapping
from typing import Any

from sporec._advice import warn
from sporec._public import public
from sporec.common.dtype import float_type, int_type
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec.nn.cell import Cell
from sporec.ops._arguments import refuse

__all__ = ["load_param_into_net"]


def parameters_by_name(net: Cell) -> dict[str, Parameter]:
    """By their own names or, if two share one, by their paths, as MindSpore then renames them."""
    by_path: dict[str, Parameter] = {}
    # A ParameterTuple's member may have a child's path. The last keeps it, as in MindSpore.
    for path, parameter in reversed(list(net.parameters_and_names())):
        while by_path.setdefault(path, parameter) is not parameter:
            path += "$"
    by_path = dict(reversed(by_path.items()))
    by_name = {parameter.name: parameter for parameter in by_path.values()}
    return by_name if len(by_name) == len(by_path) else by_path


@public("load_param_into_net")
def load_param_into_net(
    net: Cell,
    parameter_dict: Mapping[str, Any],
    strict_load: bool = False,
    remove_redundancy: bool = False,
) -> tuple[list[str], list[str]]:
    """Sets parameters by name, all or none.

    Unless `strict_load`, numbers of another width are converted, and a name may have a prefix in
    the dict. Returns the parameters left unset, and the dict's names that `net` does not have.
    """
    refuse("load_param_into_net", remove_redundancy=remove_redundancy)
    if not isinstance(net, Cell) or not isinstance(parameter_dict, Mapping):
        given = f"a {type(net).__name__} and a {type(parameter_dict).__name__}"
        raise TypeError(f"expected a Cell and a dict, got {given}")
    for name, value in parameter_dict.items():
        if not isinstance(name, str) or not isinstance(value, Tensor | str):
            raise TypeError(
                f"expected Parameters by name, got a {type(value).__name__} for {name!r}"
            )
    saved = {name: value for name, value in parameter_dict.items() if isinstance(value, Tensor)}
    parameters = parameters_by_name(net)
    found = {name: saved[name] for name in parameters if name in saved}
    unused = [name for name in parameter_dict if name not in found]
    # Accumulated gradients need not be saved.
    missing = [n for n in parameters if n not in found and not n.startswith("accu_grads")]
    while not strict_load and (prefix := _next_prefix(missing, saved)):
        warn(f"loading parameters from names with the prefix {prefix!r}")
        found |= {name: saved[prefix + name] for name in missing if prefix + name in saved}
        missing = [name for name in missing if name not in found]
    for name, value in found.items():
        _check_fit(name, value, parameters[name], strict_load)
    if converted := [name for name, v in found.items() if v.dtype != parameters[name].dtype]:
        warn(f"converting the dtype of {converted}")
    if missing:
        warn(f"these parameters are not in the checkpoint, and keep their values: {missing}")
    # Read first: the dict may hold the network's own parameters under other names.
    for name, value in [(name, Tensor(value)) for name, value in found.items()]:
        parameter = parameters[name]
        parameter._split_like(found[name])
        shape = value.shape[: parameter.ndim]
        parameter.set_data(value if value.shape == shape else value.asnumpy().reshape(shape))
    return missing, unused


def _next_prefix(missing: list[str], saved: Mapping[str, Tensor]) -> str:
    prefixes = (key.removesuffix(name) for name in missing for key in saved if key.endswith(name))
    return next(prefixes, "")


def _check_fit(name: str, value: Tensor, parameter: Parameter, is_strict: bool) -> None:
    padding = (1,) * (value.ndim - parameter.ndim)
    padded = [shape + padding for shape in parameter._shapes_for(value)]
    families = [(parameter.dtype,)] if is_strict else [(parameter.dtype,), float_type, int_type]
    converts = any(value.dtype in family and parameter.dtype in family for family in families)
    if value.shape not in padded or not converts:
        raise RuntimeError(
            f"cannot load {value._type} into the parameter {name} of {parameter._type}"
        )
