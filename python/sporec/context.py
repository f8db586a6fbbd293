"""Settings for the whole process."""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

__all__ = ["GRAPH_MODE", "PYNATIVE_MODE", "get_context", "set_context", "set_device"]

GRAPH_MODE = 0
PYNATIVE_MODE = 1


class _Setting(NamedTuple):
    default: Any
    accepts: Callable[[Any], bool]
    expected: str


def _one_of(*values: Any) -> _Setting:
    return _Setting(values[0], values.__contains__, " or ".join(map(repr, values)))


def _text(default: str) -> _Setting:
    return _Setting(default, lambda value: isinstance(value, str), "a string")


_JIT_CONFIGS = [{}, *({"jit_level": level} for level in ("O0", "O1", "O2"))]
_SETTINGS = {
    "mode": _one_of(PYNATIVE_MODE, GRAPH_MODE),
    "device_target": _one_of("CPU"),
    "device_id": _one_of(0),
    "print_file_path": _text(""),
    # The rest steer MindSpore's own compiler and allocator, and can change no result here.
    "save_graphs": _one_of(False),
    "save_graphs_path": _text("."),
    "max_call_depth": _Setting(1000, lambda n: isinstance(n, int) and n > 0, "a positive int"),
    "jit_config": _one_of(*_JIT_CONFIGS),
    "enable_graph_kernel": _one_of(False, True),
    "enable_compile_cache": _one_of(False, True),
    "compile_cache_path": _text(""),
    "memory_optimize_level": _one_of("O0", "O1"),
    "max_device_memory": _text("1024GB"),
    "mempool_block_size": _text("1GB"),
    "pynative_synchronize": _one_of(False, True),
    "reserve_class_name_in_scope": _one_of(True, False),
}
_print_file = ""  # the absolute `print_file_path`, apart so that a graph can be guarded on it
_settings = {key: copy.copy(setting.default) for key, setting in _SETTINGS.items()}


def set_context(**settings: Any) -> None:
    """Changes all of the settings, or none. Only `mode` and `print_file_path` have an effect."""
    global _print_file  # noqa: PLW0603
    for key, value in settings.items():
        _check_key(key)
        if not _SETTINGS[key].accepts(value):
            expected = _SETTINGS[key].expected
            raise ValueError(f"sporec does not support {key}={value!r}: it must be {expected}")
    if (path := settings.get("print_file_path")) is not None:
        if path and (Path(path).is_dir() or not Path(path).parent.is_dir()):
            raise ValueError(f"print_file_path must be a file in an existing folder, got {path!r}")
        _print_file = path and str(Path(path).absolute())
    _settings.update(settings)


def get_context(attr_key: str) -> Any:
    _check_key(attr_key)
    return _settings[attr_key]


def set_device(device_target: str, device_id: int | None = None) -> None:
    set_context(device_target=device_target, device_id=device_id or 0)


def _check_key(key: str) -> None:
    if key not in _settings:
        raise ValueError(f"the context has no setting {key!r}: it has {', '.join(_settings)}")
