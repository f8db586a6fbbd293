"""Finding a network's layers and observers, and leaving some layers in float."""

from collections.abc import Iterator
from typing import Any

from sporec import nn, ops
from sporec._sites import current_site
from sporec.compression.quant._cells import Observed, ObservedOperand, ObservedResult
from sporec.mint import nn as mint
from sporec.nn._quantized_activations import _BinaryQuant
from sporec.nn._quantized_layers import _Weighted

Observer = nn.FakeQuantWithMinMaxObserver

BLOCKS = nn.Conv2dBnAct, nn.DenseBnAct
WEIGHTED = nn.Conv2d, nn.Dense, nn.Linear
POOLS = tuple(
    getattr(module, f"{adaptive}AvgPool{rank}d")
    for module in (nn, mint)
    for adaptive in ("", "Adaptive")
    for rank in (1, 2, 3)
)
ARITHMETIC = ops.Add, ops.Sub, ops.Mul, ops.RealDiv
PRIMITIVES = *ARITHMETIC, ops.AvgPool, ops.ReduceMean
QUANTIZED = (
    Observed,
    ObservedOperand,
    ObservedResult,
    Observer,
    nn.ActQuant,
    _BinaryQuant,
    _Weighted,
)


def check_network(network: object, caller: str) -> None:
    if not isinstance(network, nn.Cell):
        raise TypeError(f"{current_site(caller)} needs a Cell, got {type(network).__name__}")


def observers_in(network: nn.Cell) -> dict[str, Observer]:
    return {path: cell for path, cell in network.cells_and_names() if isinstance(cell, Observer)}


def weight_observers(network: nn.Cell) -> set[nn.Cell]:
    cells = (cell for _, cell in network.cells_and_names())
    return {cell.fake_quant_weight for cell in cells if isinstance(cell, _Weighted)}


def quantized_layers(network: nn.Cell) -> Iterator[tuple[str, list[Observer]]]:
    """Each layer that rounds, with its observers. A block is one layer."""
    seen: set[Observer] = set()
    for path, cell in network.cells_and_names():
        if isinstance(cell, BLOCKS + QUANTIZED):
            own = [o for o in observers_in(cell).values() if o.enabled and o not in seen]
            seen.update(own)
            if own:
                yield path, own


def primitives_of(cell: nn.Cell) -> dict[str, Any]:
    """Its attributes that a conversion wraps. A loss is never deployed."""
    if isinstance(cell, ObservedOperand | ObservedResult | nn.LossBase):
        return {}
    return {name: value for name, value in vars(cell).items() if isinstance(value, PRIMITIVES)}


def stays_float(layer: object) -> bool:
    return "_stays_float" in vars(layer)


def leave_float(network: nn.Cell, *names: str) -> nn.Cell:
    """Keeps the layers at these dotted paths, and all within them, in float.

    A later conversion passes over them. If they are converted already, their observers are
    turned off.
    """
    check_network(network, "leave_float")
    for part in [part for name in names for part in _parts_at(network, name)]:
        if isinstance(part, Observer):
            part.enabled = False
        vars(part)["_stays_float"] = True
    return network


def _parts_at(network: nn.Cell, name: str) -> list[Any]:
    site = current_site("leave_float")
    if not isinstance(name, str):
        raise TypeError(f"{site} needs each layer's name as a str, got {type(name).__name__}")
    found: Any = network
    for key in name.split(".") if name else ():
        found = vars(found).get(key) if isinstance(found, nn.Cell) else None
    if isinstance(found, PRIMITIVES):
        return [found]
    if not isinstance(found, nn.Cell):
        raise ValueError(f"{site} finds no layer {name!r} in {type(network).__name__}")
    cells = [cell for _, cell in found.cells_and_names()]
    parts = [cell for cell in cells if isinstance(cell, BLOCKS + WEIGHTED + POOLS + QUANTIZED)]
    parts += [primitive for cell in cells for primitive in primitives_of(cell).values()]
    if not parts:
        raise ValueError(f"{site} finds nothing to quantize in {name!r}, a {type(found).__name__}")
    return parts
