"""Each quantized layer's ranges, and the error that it causes in the network's output."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sporec import _trees, nn, ops
from sporec._compiling import jit
from sporec._sites import current_site
from sporec.common.parameter import Parameter
from sporec.common.tensor import is_tensor
from sporec.compression.quant._batches import Batches, evaluating, hooked, inputs_of
from sporec.compression.quant._grids import following_grids
from sporec.compression.quant._layers import (
    Observer,
    check_network,
    quantized_layers,
    weight_observers,
)
from sporec_dialects.tensors import FLOATS, Array

__all__ = ["ErrorReport", "LayerError", "error_report"]

Range = tuple[float, float]


class LayerError(NamedTuple):
    """A range is the widest among the layer's observers of that kind, and their channels."""

    name: str
    activations: Range | None
    weights: Range | None
    snr: float
    """The output's signal over its noise in dB, when only this layer is quantized."""


@dataclass(frozen=True)
class ErrorReport:
    layers: tuple[LayerError, ...]
    snr: float
    """With all of them quantized."""

    def worst(self, count: int = 1) -> list[str]:
        """The names of the layers that cause the most error, for `leave_float`."""
        return [layer.name for layer in sorted(self.layers, key=lambda layer: layer.snr)[:count]]

    def __str__(self) -> str:
        rows = [("layer", "activations", "weights", "output SNR, dB")]
        rows += [
            (layer.name, _text(layer.activations), _text(layer.weights), f"{layer.snr:.1f}")
            for layer in self.layers
        ]
        rows.append(("all together", "", "", f"{self.snr:.1f}"))
        a, b, c, d = (max(map(len, column)) for column in zip(*rows, strict=True))
        return "\n".join(f"{w:<{a}}  {x:>{b}}  {y:>{c}}  {z:>{d}}" for w, x, y, z in rows)


def error_report(
    network: nn.Cell, batches: Batches, *, num_inputs: int | None = None
) -> ErrorReport:
    """Compares the output in float with that of each layer quantized alone, and of all together.

    Each batch runs once for each layer, in evaluation mode. The network does not change.
    """
    check_network(network, "error_report")
    site, layers = current_site("error_report"), dict(quantized_layers(network))
    if not layers:
        raise ValueError(f"{site} finds no quantized layer in {type(network).__name__}")
    chosen = Parameter(np.int32(-1))  # as data, so that one graph serves all the layers
    hooks = {
        observer: _only_if(chosen, number)
        for number, observers in enumerate(layers.values())
        for observer in observers
    }

    @jit(dynamic=1)
    def one_layer(*inputs: Any) -> Any:
        with following_grids(is_sharing=False):
            return network(*inputs)

    signal, noises = 0.0, np.zeros(len(layers) + 1)
    whole = jit(network, dynamic=1)
    with evaluating(network):
        samples = list(inputs_of(network, batches, num_inputs, "error_report"))
        outputs = [_floats(whole(*inputs)) for inputs in samples]
        with hooked(hooks):
            for inputs, output in zip(samples, outputs, strict=True):
                chosen.set_data(-1)
                exact = _floats(one_layer(*inputs))
                signal += exact @ exact
                noises[-1] += np.square(output - exact).sum()
                for number in range(len(layers)):
                    chosen.set_data(number)
                    noises[number] += np.square(_floats(one_layer(*inputs)) - exact).sum()
    if not 0 < signal < math.inf:
        raise ValueError(f"{site} needs float outputs that are finite, and not all zero")
    with np.errstate(divide="ignore"):
        *ratios, total = (10 * np.log10(signal / noises)).tolist()
    of_weights = weight_observers(network)
    rows = [
        LayerError(
            name,
            _widest([observer for observer in observers if observer not in of_weights]),
            _widest([observer for observer in observers if observer in of_weights]),
            ratio,
        )
        for (name, observers), ratio in zip(layers.items(), ratios, strict=True)
    ]
    return ErrorReport(tuple(rows), total)


def _only_if(chosen: Parameter, number: int) -> Callable[..., Any]:
    def hook(observer: Observer, args: tuple[Any], rounded: Any) -> Any:
        return rounded if rounded is args[0] else ops.where(chosen == number, rounded, args[0])

    return hook


def _floats(outputs: Any) -> Array:
    tensors = [y for y in _trees.flatten(outputs, is_tensor)[0] if y._type.dtype in FLOATS]
    return np.concatenate([[], *(y.asnumpy().astype(np.float64).ravel() for y in tensors)])


def _widest(observers: Sequence[Observer]) -> Range | None:
    if not observers:
        return None
    lows, highs = zip(
        *((o.minq.asnumpy().min(), o.maxq.asnumpy().max()) for o in observers), strict=True
    )
    return float(min(lows)), float(max(highs))


def _text(ends: Range | None) -> str:
    return f"{ends[0]:.3g} to {ends[1]:.3g}" if ends else ""
