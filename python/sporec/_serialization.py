"""Moving weights into a network."""

from collections.abc import Mapping

from sporec.common.tensor import Tensor
from sporec.nn.cell import Cell
from sporec_dialects.tensors import FLOATS


def load_param_into_net(
    net: Cell, parameter_dict: Mapping[str, Tensor], strict_load: bool = False
) -> tuple[list[str], list[str]]:
    """Sets parameters by name, all or none. Returns the unmatched names of `net` and of the dict.

    Unless `strict_load`, floats of another width are converted, and the dict's names may all have
    one prefix more than the network's.
    """
    parameters = net.parameters_dict()
    prefix = "" if strict_load else _extra_prefix(parameters, parameter_dict)
    matched = {prefix + n: p for n, p in parameters.items() if prefix + n in parameter_dict}
    for name, parameter in matched.items():
        value = parameter_dict[name]
        if not isinstance(value, Tensor):
            raise TypeError(f"{name} must be a Parameter or Tensor, got a {type(value).__name__}")
        given, expected = value._type, parameter._type
        converts = not strict_load and {given.dtype, expected.dtype} <= FLOATS
        if given.shape != expected.shape or not (given.dtype == expected.dtype or converts):
            raise RuntimeError(f"cannot load {given} into the parameter {name} of {expected}")
    for name, parameter in matched.items():
        parameter.set_data(parameter_dict[name])
    return (
        [name for name in parameters if prefix + name not in matched],
        [name for name in parameter_dict if name not in matched],
    )


def _extra_prefix(names: Mapping[str, object], saved: Mapping[str, object]) -> str:
    """The prefix, such as a wrapping Cell adds, under which the most names are found."""
    prefixes = {name[: at + 1] for name in saved for at, c in enumerate(name) if c == "."}
    if all(name in saved for name in names):
        return ""
    return max(["", *sorted(prefixes)], key=lambda p: sum(p + name in saved for name in names))
