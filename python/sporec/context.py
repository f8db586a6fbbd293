"""Settings for the whole process."""

import copy
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from sporec import _lacking
from sporec._parallel.context import (
    ParallelMode,
    get_auto_parallel_context,
    reset_auto_parallel_context,
    set_auto_parallel_context,
)
from sporec._parallel.context import limit_memory as _limit_memory
from sporec._parallel.context import size_in_bytes as _size_in_bytes
from sporec._servers.context import get_ps_context, reset_ps_context, set_ps_context
from sporec_runtime import gpu as _gpu

__all__ = ["COMPATIBLE", "GRAPH_MODE", "LAX", "PYNATIVE_MODE", "STRICT", "ParallelMode"]
__all__ += ["get_auto_parallel_context", "reset_auto_parallel_context", "set_auto_parallel_context"]
__all__ += ["get_context", "set_context", "set_deterministic", "set_device", "set_recursion_limit"]
__all__ += ["get_ps_context", "reset_ps_context", "set_ps_context"]
__getattr__ = _lacking.in_module(__name__)

GRAPH_MODE = 0
PYNATIVE_MODE = 1
STRICT, COMPATIBLE, LAX = range(3)

_TF32 = ("matmul_allow_tf32", "conv_allow_tf32")
_ALGORITHMS = ("conv_fprop_algo", "conv_dgrad_algo", "conv_wgrad_algo")
_CONFIGS = ("gpu_config", "ascend_config")
_KEEPING = ("force_fp32", "must_keep_origin_dtype")
_REDUCING = ("allow_fp32_to_fp16", "force_fp16", "allow_mix_precision", "allow_mix_precision_fp16")


class _Setting(NamedTuple):
    default: Any
    accepts: Callable[[Any], bool]
    expected: str


def _one_of(*values: Any) -> _Setting:
    return _Setting(values[0], values.__contains__, " or ".join(map(repr, values)))


def _is_jit_config(config: dict[str, Any]) -> bool:
    known = config.keys() <= {"jit_level", "infer_boost"}
    return known and all(_SETTINGS[key].accepts(value) for key, value in config.items())


def _tf32_flags(config: dict[str, Any]) -> list[bool]:
    """Only a GPU reads them. The algorithms are cuDNN's, which change only a sum's order."""
    for key, value in config.items():
        if key not in _ALGORITHMS and not (key in _TF32 and value in (False, True)):
            raise ValueError(
                f"gpu_config takes the bools {' and '.join(_TF32)}, got {key}={value!r}"
            )
    return [bool(config.get(key)) for key in _TF32]


def _reduces_precision(settings: dict[str, Any] | None = None) -> bool:
    """Whether an Ascend may multiply f32 in f16."""
    settings = settings or _settings
    mode = settings["ascend_config"].get("precision_mode", _REDUCING[0])
    if mode not in _KEEPING + _REDUCING:
        known = ", ".join(_REDUCING + _KEEPING)
        raise ValueError(f"sporec does not support precision_mode={mode!r}: it has {known}")
    return bool(settings["enable_reduce_precision"]) and mode in _REDUCING


def _any(default: Any) -> _Setting:
    return _Setting(default, lambda value: True, "")


_SETTINGS: dict[str, _Setting] = {
    "mode": _one_of(PYNATIVE_MODE, GRAPH_MODE),
    "device_target": _one_of("CPU", "GPU", "Ascend"),
    "device_id": _Setting(0, lambda n: n >= 0, "0 or more"),
    "gpu_config": _any({}),
    "print_file_path": _any(""),
    "check_bprop": _one_of(False, True),
    "grad_for_scalar": _one_of(False, True),
    "save_graphs": _one_of(False, True, 2, 3),
    "save_graphs_path": _any("."),
    "max_device_memory": _any("1024GB"),  # of a device, or each CPU that shares a graph
    "enable_reduce_precision": _any(True),
    "ascend_config": _any({}),
    # The rest steer MindSpore's own compiler and allocator, and can change no result here.
    "jit_syntax_level": _one_of(LAX, STRICT, COMPATIBLE),
    "deterministic": _one_of("OFF", "ON"),
    "debug_level": _any(0),
    "graph_kernel_flags": _any(""),
    "runtime_num_threads": _any(30),
    "inter_op_parallel_num": _any(0),
    "op_timeout": _any(900),
    "variable_memory_max_size": _any("0GB"),
    "disable_format_transform": _any(False),
    "max_call_depth": _Setting(1000, lambda n: isinstance(n, int) and n > 0, "a positive int"),
    "jit_config": _Setting({}, _is_jit_config, "a dict of jit_level and infer_boost"),
    "jit_level": _one_of("O0", "O1", "O2"),
    "exec_order": _one_of("bfs", "dfs"),
    "infer_boost": _one_of("off", "on"),
    "enable_sparse": _one_of(False, True),
    "support_binary": _one_of(False, True),
    "auto_tune_mode": _any("NO_TUNE"),
    "enable_graph_kernel": _one_of(False, True),
    "enable_compile_cache": _one_of(False, True),
    "compile_cache_path": _any(""),
    "memory_optimize_level": _one_of("O0", "O1"),
    "mempool_block_size": _any("1GB"),
    "pynative_synchronize": _one_of(False, True),
    "reserve_class_name_in_scope": _one_of(True, False),
}
_print_file = ""  # the absolute `print_file_path`, apart so that a graph can be guarded on it
_grad_for_scalar = False  # apart for the same reason
_device = ""  # the `device_target`, unless that is the CPU; apart, since every call reads it
_device_id: int | None = None  # until one is chosen, a rank takes the card of its own number
_settings = {key: copy.copy(setting.default) for key, setting in _SETTINGS.items()}


def set_context(**settings: Any) -> None:
    """Changes all of the settings, or none."""
    global _print_file, _grad_for_scalar, _device, _device_id  # noqa: PLW0603
    for key, value in settings.items():
        _check_key(key)
        kind = type(_SETTINGS[key].default)
        if not isinstance(value, int if kind is bool else kind):
            raise TypeError(f"the setting {key!r} must be of type {kind.__name__}, got {value!r}")
        if not _SETTINGS[key].accepts(value):
            expected = _SETTINGS[key].expected
            raise ValueError(f"sporec does not support {key}={value!r}: it must be {expected}")
    path = settings.get("print_file_path")
    if path and (Path(path).is_dir() or not Path(path).parent.is_dir()):
        raise ValueError(f"print_file_path must be a file in an existing folder, got {path!r}")
    for key in settings.keys() & _CONFIGS:  # as in MindSpore, what is left out keeps its value
        settings[key] = _settings[key] | settings[key]
    new = _settings | settings
    limit = _gpu_limit(new)
    if new["device_target"] == "GPU":
        _tf32_flags(new["gpu_config"])
    if new["device_target"] == "Ascend":
        _reduces_precision(new)
    if any(
        new[key] != _settings[key]
        for key in ("device_target", "enable_reduce_precision", *_CONFIGS)
    ):
        _finish_waiting_ops()
    if path is not None:
        _print_file = path and str(Path(path).absolute())
    _settings.update(settings)
    if "max_device_memory" in settings:
        _limit_memory(settings["max_device_memory"])
    _grad_for_scalar, _device = new["grad_for_scalar"], new["device_target"].removeprefix("CPU")
    _device_id = settings.get("device_id", _device_id)
    _gpu.select(_device_id)
    _gpu.limit_memory(limit)


def _gpu_limit(settings: dict[str, Any]) -> int | None:
    try:
        return _size_in_bytes(settings["max_device_memory"])
    except ValueError:
        if settings["device_target"] != "CPU":
            raise
        return None  # on the CPU it is an error only for a partitioned graph


def _finish_waiting_ops() -> None:
    """An eager op runs with the target and precision under which it was called."""
    from sporec import _lazy  # which reads these settings

    _lazy.flush_if_outermost()


def get_context(attr_key: str) -> Any:
    _check_key(attr_key)
    return _settings[attr_key]


def set_device(device_target: str, device_id: int | None = None) -> None:
    set_context(
        device_target=device_target, **{} if device_id is None else {"device_id": device_id}
    )


def _check_device(device: str) -> None:
    if not re.fullmatch(r"(CPU|GPU|Ascend)(:\d+)?", str(device)):
        known = "'CPU', 'GPU' and 'Ascend'"
        raise ValueError(f"sporec does not support the device {device!r}: it has {known}")


def set_deterministic(deterministic: bool) -> None:
    """Results are repeatable either way."""
    set_context(deterministic="ON" if deterministic else "OFF")


def set_recursion_limit(recursion_limit: int = 1000) -> None:
    set_context(max_call_depth=recursion_limit)


def _check_key(key: str) -> None:
    if key not in _settings:
        raise ValueError(f"the context has no setting {key!r}: it has {', '.join(_settings)}")
