"""Settings for the whole process."""

from typing import Any

__all__ = ["GRAPH_MODE", "PYNATIVE_MODE", "get_context", "set_context", "set_device"]

GRAPH_MODE = 0
PYNATIVE_MODE = 1

_settings: dict[str, Any] = {"mode": PYNATIVE_MODE, "device_target": "CPU", "device_id": 0}
_SUPPORTED: dict[str, tuple[Any, ...]] = {
    "mode": (GRAPH_MODE, PYNATIVE_MODE),
    "device_target": ("CPU",),
    "device_id": (0,),
}


def set_context(**settings: Any) -> None:
    """Sets `mode`, `device_target` or `device_id`."""
    for key, value in settings.items():
        _check_key(key)
        if value not in _SUPPORTED[key]:
            supported = " or ".join(map(repr, _SUPPORTED[key]))
            raise ValueError(f"sporec does not support {key}={value!r}: it must be {supported}")
    _settings.update(settings)


def get_context(attr_key: str) -> Any:
    _check_key(attr_key)
    return _settings[attr_key]


def set_device(device_target: str, device_id: int | None = None) -> None:
    set_context(device_target=device_target, device_id=device_id or 0)


def _check_key(key: str) -> None:
    if key not in _settings:
        raise ValueError(f"the context has no setting {key!r}: it has {', '.join(_settings)}")
