"""The settings of quantization-aware training, in MindSpore's two spellings."""

import enum
from collections.abc import Sequence
from typing import Any, TypeAlias, TypeVar

from sporec import nn
from sporec._sites import current_site
from sporec.common.dtype import QuantDtype
from sporec.compression.quant._conversion import Scheme, convert
from sporec.compression.quant._layers import Observer, check_network, observers_in
from sporec_dialects.ops.fake_quant import FEWEST_BITS, MOST_BITS

__all__ = [
    "OptimizeOption",
    "QuantizationAwareTraining",
    "convert_quant_network",
    "create_quant_config",
]

_T = TypeVar("_T")
Pair: TypeAlias = _T | Sequence[_T]
"""For the weights and for the activations, or one value for both."""


class OptimizeOption(enum.Enum):
    QAT = "QAT"

    def __str__(self) -> str:
        return self.name


def _checked(value: Any, name: str, kind: type, caller: str) -> Any:
    site = current_site(caller)
    if not isinstance(value, kind) or (kind is int and isinstance(value, bool)):
        raise TypeError(f"{site} needs {kind.__name__} for {name!r}, got {value!r}")
    if isinstance(value, int) and value < 0:
        raise ValueError(f"{site} needs {name!r} of at least 0, got {value}")
    if isinstance(value, QuantDtype) and value.num_bits < FEWEST_BITS:
        raise ValueError(f"{site} needs {FEWEST_BITS} to {MOST_BITS} bits, got {value}")
    return value


def _pair(given: Any, name: str, kind: type, caller: str) -> tuple[Any, Any]:
    values = given if isinstance(given, tuple | list) else [given]
    if len(values) not in (1, 2):
        raise ValueError(
            f"{current_site(caller)} needs {name!r} for (weights, activations), got {given!r}"
        )
    return _checked(values[0], name, kind, caller), _checked(values[-1], name, kind, caller)


def observer_settings(caller: str, **given: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those of the weights' observers, and those of the activations'."""
    kinds = {"quant_delay": int, "quant_dtype": QuantDtype}
    pairs = {
        name: _pair(value, name, kinds.get(name, bool), caller) for name, value in given.items()
    }
    weights, activations = ({name: pair[at] for name, pair in pairs.items()} for at in (0, 1))
    if activations["per_channel"]:
        raise ValueError(
            f"{current_site(caller)} needs 'per_channel' to be False for the activations, as in "
            "(True, False): an integer layer's input has one range"
        )
    return weights, activations


def create_quant_config(
    quant_observer: Any = (Observer, Observer),
    quant_delay: Pair[int] = (0, 0),
    quant_dtype: Pair[QuantDtype] = (QuantDtype.INT8, QuantDtype.INT8),
    per_channel: Pair[bool] = (False, False),
    symmetric: Pair[bool] = (False, False),
    narrow_range: Pair[bool] = (False, False),
) -> nn.QuantConfig:
    """The `quant_config` of quantized cells that a network makes itself."""
    settings = observer_settings(
        "create_quant_config",
        quant_delay=quant_delay,
        quant_dtype=quant_dtype,
        per_channel=per_channel,
        symmetric=symmetric,
        narrow_range=narrow_range,
    )
    kinds = _pair(quant_observer, "quant_observer", object, "create_quant_config")
    if not all(hasattr(kind, "partial_init") for kind in kinds):
        site = current_site("create_quant_config")
        raise TypeError(f"{site} needs classes of observers, got {quant_observer!r}")
    return nn.QuantConfig(
        *(kind.partial_init(**own) for kind, own in zip(kinds, settings, strict=True))
    )


class QuantizationAwareTraining:
    """Converts networks so that training sees the rounding of their weights and activations.

    An activation's range starts at that of the first batch, and keeps `ema_decay` of itself at
    each later one.
    """

    def __init__(
        self,
        bn_fold: bool = True,
        freeze_bn: int = 10000000,
        quant_delay: Pair[int] = (0, 0),
        quant_dtype: Pair[QuantDtype] = (QuantDtype.INT8, QuantDtype.INT8),
        per_channel: Pair[bool] = (False, False),
        symmetric: Pair[bool] = (False, False),
        narrow_range: Pair[bool] = (False, False),
        optimize_option: Pair[OptimizeOption] = OptimizeOption.QAT,
        one_conv_fold: bool = True,
        *,
        ema_decay: float = 0.9,
    ) -> None:
        caller = type(self).__name__
        weights, activations = observer_settings(
            caller,
            quant_delay=quant_delay,
            quant_dtype=quant_dtype,
            per_channel=per_channel,
            symmetric=symmetric,
            narrow_range=narrow_range,
        )
        _pair(optimize_option, "optimize_option", OptimizeOption, caller)
        _checked(freeze_bn, "freeze_bn", int, caller)
        if not isinstance(ema_decay, int | float) or not 0 <= ema_decay <= 1:
            raise ValueError(f"{current_site(caller)} needs 'ema_decay' in [0, 1], got {ema_decay}")
        has_one_conv = _checked(one_conv_fold, "one_conv_fold", bool, caller)
        folding = nn.Conv2dBnFoldQuantOneConv if has_one_conv else nn.Conv2dBnFoldQuant
        self._scheme = Scheme(
            Observer.partial_init(**weights),
            activations | {"ema": True, "ema_decay": ema_decay},
            folding if _checked(bn_fold, "bn_fold", bool, caller) else None,
            freeze_bn,
        )

    def quantize(self, network: nn.Cell) -> nn.Cell:
        """Converts the network in place. Its parameters stay the same objects, with their names."""
        check_network(network, "quantize")
        if not convert(network, self._scheme, "quantize"):
            refuse_unchanged(network, "quantize")
        return network


def refuse_unchanged(network: nn.Cell, caller: str) -> None:
    why = "it is quantized already" if observers_in(network) else "it has no float Conv2d or Dense"
    raise ValueError(
        f"{current_site(caller)} finds nothing to convert in {type(network).__name__}: {why}"
    )


def convert_quant_network(
    network: nn.Cell,
    bn_fold: bool = False,
    freeze_bn: int = 0,
    quant_delay: Pair[int] = (0, 0),
    num_bits: Pair[int] = (8, 8),
    per_channel: Pair[bool] = (False, False),
    symmetric: Pair[bool] = (False, False),
    narrow_range: Pair[bool] = (False, False),
) -> nn.Cell:
    """MindSpore 0.6's converter, which folds BatchNorm with two convolutions."""
    widths = _pair(num_bits, "num_bits", int, "convert_quant_network")
    if not all(FEWEST_BITS <= bits <= MOST_BITS for bits in widths):
        site = current_site("convert_quant_network")
        raise ValueError(f"{site} needs {FEWEST_BITS} to {MOST_BITS} bits, got {num_bits}")
    dtypes = [QuantDtype[f"INT{bits}"] for bits in widths]
    grids = dtypes, per_channel, symmetric, narrow_range
    quantizer = QuantizationAwareTraining(
        bn_fold, freeze_bn, quant_delay, *grids, one_conv_fold=False
    )
    return quantizer.quantize(network)
