"""The grid of an exported network's input, which `mean` and `std_dev` give."""

import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from sporec import _trees
from sporec._advice import warn
from sporec._scopes import NeedsValues
from sporec._sites import current_site
from sporec._traced import Traced
from sporec._tracing import is_input, type_of
from sporec.common.tensor import Tensor
from sporec.compression.quant._cells import ActivationObserver
from sporec.compression.quant._grids import following_grids
from sporec.nn import Cell
from sporec_dialects import Op, ops
from sporec_dialects.tensors import FLOATS

_DEFAULT, _LAST_CODE = 127.5, 255
_UNOBSERVED = {"input", "rounded"}


class _OnGrid(Cell):
    def __init__(self, network: Cell, low: float, high: float) -> None:
        super().__init__(auto_prefix=False)
        self.network, self.fake_quant_input = network, ActivationObserver(low - 1, high)
        self.fake_quant_input.update_parameters_name("input.")
        self.fake_quant_input.minq.set_data(low)  # a range that is still the first has seen no data

    def construct(self, x: Tensor, *others: Any) -> Any:
        with following_grids():
            return self.network(self.fake_quant_input(x), *others)


def with_input_grid(
    network: Cell, inputs: Sequence[Any], mean: float | None, std_dev: float | None
) -> Callable[..., Any]:
    """The network, behind the grid if that is asked for or its first input has no other."""
    is_asked_for, site = (mean, std_dev) != (None, None), current_site("export")
    if not (is_asked_for or _lacks_grid(network, inputs)):
        return network
    mean, std_dev = (_DEFAULT if value is None else value for value in (mean, std_dev))
    if not (isinstance(mean, Real) and isinstance(std_dev, Real)):
        raise TypeError(f"{site} needs numbers as 'mean' and 'std_dev', got {mean!r}, {std_dev!r}")
    if not (0 <= mean <= _LAST_CODE and 0 < std_dev < math.inf):
        raise ValueError(
            f"{site} needs 'mean' in [0, {_LAST_CODE}] and a positive 'std_dev', "
            f"got {mean} and {std_dev}"
        )
    if (
        not inputs
        or not isinstance(inputs[0], Tensor | np.ndarray)
        or _dtype(inputs[0]) not in FLOATS
    ):
        raise TypeError(f"{site} needs a float tensor as the first input, for 'mean' and 'std_dev'")
    low, high = (float((code - round(mean)) / std_dev) for code in (0, _LAST_CODE))
    if not is_asked_for:  # the example is often a dummy, so it cannot show that the default fits
        warn(
            f"the input has no observer, so export clips it to [{low:.3g}, {high:.3g}]; give "
            "'mean' and 'std_dev' to choose its range"
        )
    return _OnGrid(network, low, high)


def _dtype(x: Any) -> Any:
    return x._type.dtype if isinstance(x, Tensor) else x.dtype


def _lacks_grid(network: Cell, inputs: Sequence[Any]) -> bool:
    """Whether the first input meets quantized weights as it is."""
    leaves, structure = _trees.flatten((tuple(inputs), {}), is_input)
    if not leaves or leaves[0] is not inputs[0]:
        return False
    try:
        graph = Traced.of(network, structure, list(map(type_of, leaves))).recording.graph
    except NeedsValues:
        return False  # compiling will say why
    kinds, result = {0: "input"}, len(graph.arguments)
    for (op, operands), types in zip(graph.ops, graph.types, strict=True):
        if isinstance(op, ops.FakeQuant):
            kinds[result] = "rounded"
        elif isinstance(op, ops.Pad) or (isinstance(op, Op) and op.selects):
            kinds[result] = kinds.get(operands[0], "")
        elif isinstance(op, ops.Conv | ops.MatMul) and {*map(kinds.get, operands)} == _UNOBSERVED:
            return True
        result += len(types)
    return False
