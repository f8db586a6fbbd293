"""Quantizing a trained network with no more training."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from sporec import nn, ops
from sporec._advice import warn
from sporec._compiling import jit
from sporec._sites import current_site
from sporec._tape import public
from sporec.common.dtype import QuantDtype
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor, is_tensor
from sporec.compression.quant._batches import Batches, hooked, inputs_of
from sporec.compression.quant._conversion import convert, undone_on_failure
from sporec.compression.quant._layers import Observer, check_network, observers_in
from sporec.compression.quant._quantizer import Pair, QuantizationAwareTraining, refuse_unchanged
from sporec.ops._quantization import updated_range
from sporec_dialects.tensors import FLOATS, Array

__all__ = ["calibrate"]

_DEFAULTS: dict[str, Any] = {
    "quant_dtype": QuantDtype.INT8,
    "per_channel": (True, False),
    "symmetric": (True, False),
    "narrow_range": (True, False),
}


def calibrate(
    network: nn.Cell,
    batches: Batches,
    *,
    num_inputs: int | None = None,
    quant_dtype: Pair[QuantDtype] | None = None,
    per_channel: Pair[bool] | None = None,
    symmetric: Pair[bool] | None = None,
    narrow_range: Pair[bool] | None = None,
) -> nn.Cell:
    """Quantizes the network in place, within the ranges that it has in float on the batches.

    It is left in evaluation mode. By default weights are per channel, symmetric and narrow, and
    activations are none of these. Layers that are quantized already get new ranges.

    A batch's first `num_inputs` columns are used: by default, as many as `construct` needs.
    """
    check_network(network, "calibrate")
    given = zip(_DEFAULTS, (quant_dtype, per_channel, symmetric, narrow_range), strict=True)
    settings: dict[str, Any] = {name: value for name, value in given if value is not None}
    scheme = QuantizationAwareTraining(bn_fold=False, **_DEFAULTS | settings)._scheme
    with undone_on_failure(network):
        if not convert(network, scheme, "calibrate") and (settings or not observers_in(network)):
            refuse_unchanged(network, "calibrate")
        samples = inputs_of(network, batches, num_inputs, "calibrate")
        ranges = _measured(network.set_train(False), samples)
    for observer, (low, high) in ranges.items():
        if (low == observer.min_init).all() and (high == observer.max_init).all():
            high = np.nextafter(high, np.inf)  # or it would seem to have seen no data
        observer.minq.set_data(low)
        observer.maxq.set_data(high)
    return network


class _Extremes:
    """A forward hook of an observer, which keeps the widest range of its input."""

    def __init__(self, observer: Observer) -> None:
        self.ends = tuple(Parameter(np.zeros(observer.minq.shape, np.float32)) for _ in range(2))
        self.calls = Parameter(np.int32(0))  # counted by the graph, which may skip a branch

    @public("calibrate", assigns=True)
    def widen(self, observer: Observer, args: tuple[Tensor], result: Any) -> None:
        ops.assign(self.calls, self.calls + 1)
        if is_tensor(x := args[0]) and x._type.dtype in FLOATS:
            axes = (min(observer.channel_axis, x.ndim - 1),) if observer.per_channel else ()
            low, high = self.ends
            new_low, new_high = updated_range(x, (low, high), axes, 0)
            ops.assign(low, ops.minimum(low, new_low))
            ops.assign(high, ops.maximum(high, new_high))


def _measured(network: nn.Cell, samples: Iterable[Any]) -> dict[Observer, tuple[Array, Array]]:
    paths = {observer: path for path, observer in observers_in(network).items()}
    extremes = {observer: _Extremes(observer) for observer in paths}
    were_enabled = {observer: observer.enabled for observer in paths}

    @jit(dynamic=1)
    def run(*inputs: Any) -> None:
        network(*inputs)

    for observer in paths:
        observer.enabled = False
    with hooked({observer: each.widen for observer, each in extremes.items()}):
        for inputs in samples:
            run(*inputs)
    for observer, was_enabled in were_enabled.items():
        observer.enabled = was_enabled

    ranges = {}
    for observer, path in paths.items():
        low, high = (end.asnumpy() for end in extremes[observer].ends)
        if not np.isfinite([low, high]).all():
            raise ValueError(f"{current_site('calibrate')} found NaN or an infinity at {path!r}")
        if extremes[observer].calls.asnumpy():
            ranges[observer] = low, high
    if missed := [path for o, path in paths.items() if o.enabled and o not in ranges]:
        warn(f"calibrate never reached these observers, which keep their ranges: {missed}")
    return ranges
