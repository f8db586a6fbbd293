"""Starting a quantized network from a float network's checkpoint."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from sporec import nn
from sporec._sites import current_site
from sporec.common.tensor import Tensor
from sporec.compression.quant._layers import check_network, observers_in
from sporec.train._parameters import _check_fit, parameters_by_name

__all__ = ["load_nonquant_param_into_quant_net"]

_CALLER = "load_nonquant_param_into_quant_net"


def load_nonquant_param_into_quant_net(
    quant_model: nn.Cell, params_dict: Mapping[str, Any], quant_new_params: list[str] | None = None
) -> None:
    """Sets the parameters that a float network has too, all or none.

    Those of one kind, such as every `weight`, are matched by name, or else in order. The kinds in
    `quant_new_params` may be absent.
    """
    check_network(quant_model, _CALLER)
    site = current_site(_CALLER)
    if not isinstance(params_dict, Mapping) or not isinstance(quant_new_params, list | None):
        raise TypeError(f"{site} needs a dict of parameters, and a list as 'quant_new_params'")
    added = {p for o in observers_in(quant_model).values() for p in o.get_parameters()}
    added |= {
        c.step for _, c in quant_model.cells_and_names() if isinstance(c, nn.Conv2dBnFoldQuant)
    }
    parameters = {n: p for n, p in parameters_by_name(quant_model).items() if p not in added}
    saved = {name: value for name, value in params_dict.items() if isinstance(value, Tensor)}
    offered = _by_kind(_without_optimizer(saved))
    sources: dict[str, str] = {}
    for kind, names in _by_kind(parameters).items():
        found = [name for name in names if name in saved]
        if len(found) < len(names) == len(offered[kind]):
            sources.update(zip(names, offered[kind], strict=True))
        elif found == names or kind in (quant_new_params or ()):
            sources.update(zip(found, found, strict=True))
        else:
            missing = next(name for name in names if name not in saved)
            raise ValueError(
                f"{site} cannot find {missing!r}: the network has {len(names)} parameters named "
                f"{kind!r}, and the checkpoint {len(offered[kind])}"
            )
    values = {name: Tensor(saved[source]) for name, source in sources.items()}
    for name, value in values.items():
        _check_fit(name, value, parameters[name], is_strict=False)
    for name, value in values.items():
        parameters[name].set_data(value.asnumpy().reshape(parameters[name].shape))


def _without_optimizer(names: Collection[str]) -> list[str]:
    """Its state is named after the weights, as in `moments.conv.weight`.

    A block's names may repeat others too, but its own name is a number, or some of them are new.
    """
    parts = [name.split(".", 1) for name in names if name.count(".") > 1]
    blocks = {head for head, rest in parts if head.isdigit() or rest not in names}
    state = {f"{head}.{rest}" for head, rest in parts if head not in blocks}
    return [name for name in names if name not in state]


def _by_kind(names: Iterable[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[name.rpartition(".")[2]].append(name)
    return groups
