"""The settings that MindSpore's primitives keep in another form than their constructors take."""

from collections.abc import Callable
from typing import Any

Settings = dict[str, Any]

_ALL_AXES = 10000


def _spatial(*names: str) -> Callable[[Settings], Settings]:
    """They have an item for the batch and one for the channels, too."""

    def changes(settings: Settings) -> Settings:
        axes = slice(1, -1) if settings.get("data_format", "").endswith("C") else slice(2, None)
        return {name: settings[name][axes] for name in names}

    return changes


def _max_pool3d(settings: Settings) -> Settings:
    if settings["pad_mode"] in ("calculated", "pad"):
        return {"pad_mode": "pad", "ceil_mode": bool(settings.get("ceil_mode"))}
    return {"pad_list": 0, "ceil_mode": None}


def _adaptive(settings: Settings) -> Settings:
    return {"output_size": [None if n == -1 else n for n in settings["output_size"]]}


# For an operator and its gradient, what gives the settings that change.
_CHANGES: dict[str, Callable[[Settings], Settings]] = {
    **dict.fromkeys(("MaxUnpool2D", "MaxUnpool3D"), _spatial("ksize", "strides", "pads")),
    **dict.fromkeys(("AdaptiveAvgPool2D", "AdaptiveAvgPool3D", "AdaptiveMaxPool2D"), _adaptive),
    "MaxPoolWithArgmax": lambda settings: {x: settings[x][1:3] for x in ("kernel_size", "strides")},
    "MaxPoolWithArgmaxV2": _spatial("pads"),
    "Conv3DTranspose": _spatial("output_padding"),
    "MaxPool3D": _max_pool3d,
    "HistogramFixedWidth": lambda settings: {"dtype": "int32"},
    "Quantile": lambda settings: {"dim": None} if settings["dim"] == _ALL_AXES else {},
    "Renorm": lambda settings: {} if settings["p"] % 1 else {"p": int(settings["p"])},
}


def respelled(operator: str, settings: Settings) -> Settings:
    change = _CHANGES.get(operator.replace("Grad", ""))
    return settings | change(settings) if change and settings else settings
