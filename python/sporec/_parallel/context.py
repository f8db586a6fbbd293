"""The settings of `set_auto_parallel_context`."""

import copy
import difflib
import os
import re
from typing import Any, NamedTuple

from sporec import _lacking
from sporec._advice import warn
from sporec_dialects.mesh import MAX_DEVICES
from sporec_passes.parallel.settings import BUCKET_BYTES, SEARCHES, Settings


class ParallelMode:
    STAND_ALONE, DATA_PARALLEL, HYBRID_PARALLEL = "stand_alone", "data_parallel", "hybrid_parallel"
    SEMI_AUTO_PARALLEL, AUTO_PARALLEL = "semi_auto_parallel", "auto_parallel"
    MODE_LIST = (STAND_ALONE, DATA_PARALLEL, HYBRID_PARALLEL, SEMI_AUTO_PARALLEL, AUTO_PARALLEL)


class Job(NamedTuple):
    """What a graph is partitioned for."""

    settings: Settings
    rank: int
    inputs: tuple[tuple[int, ...], ...] | None  # the slices of each, if the user lists them
    load_file: str
    save_file: str
    is_launched: bool
    memory: str


_DEFAULTS: dict[str, Any] = {
    "parallel_mode": ParallelMode.STAND_ALONE,
    "device_num": 1,
    "global_rank": 0,
    "search_mode": SEARCHES[0],
    "gradients_mean": False,
    "loss_repeated_mean": True,
    "parameter_broadcast": False,
    "full_batch": False,
    "dataset_strategy": "data_parallel",
    "enable_parallel_optimizer": False,
    "optimizer_weight_shard_size": -1,
    "parallel_optimizer_config": {},
    "all_reduce_fusion_config": [],
    "comm_fusion": {},
    "strategy_ckpt_load_file": "",
    "strategy_ckpt_save_file": "",
    "pipeline_stages": 1,
    "grad_accumulation_step": 1,
    # These steer how MindSpore moves data, and can change no result here.
    "gradient_fp32_sync": True,
    "force_fp32_communication": False,
    "enable_alltoall": False,
    "communi_parallel_mode": "all_group_parallel",
    "optimizer_weight_shard_aggregated_save": False,
}
_SCALING = ("gradients_mean", "loss_repeated_mean")
_EARLIER_NAMES = {
    "mirror_mean": "gradients_mean",
    "cast_before_mirror": "gradient_fp32_sync",
    "auto_parallel_search_mode": "search_mode",
}
_CHOICES = {
    "parallel_mode": ParallelMode.MODE_LIST,
    "search_mode": SEARCHES[:3],
    "device_num": range(1, MAX_DEVICES + 1),
    "global_rank": range(MAX_DEVICES),
}
_KEYS = {
    "parallel_optimizer_config": {
        *("parallel_optimizer_threshold", "optimizer_weight_shard_size"),
        *("gradient_accumulation_shard", "optimizer_level"),
    },
    "comm_fusion": {"openstate", "allreduce", "allgather", "reducescatter"},
    "strategy_ckpt_config": {"load_file", "save_file", "only_trainable_params"},
}

_values = copy.deepcopy(_DEFAULTS)
_launch: dict[str, int] = {}  # what `init` found
_memory = "1024GB"

job: Job | None = None
"""Set in the modes that partition graphs."""
is_distributed = False
broadcasts_parameters = False


def _spelled_out(key: str, value: Any) -> dict[str, Any]:
    """Some settings are other names for one, or stand for several."""
    if key in _KEYS:
        if not isinstance(value, dict):
            raise TypeError(f"the parallel setting {key!r} must be a dict, got {value!r}")
        for unknown in value.keys() - _KEYS[key]:
            raise ValueError(
                f"{key} has no key {unknown!r}: it has {', '.join(sorted(_KEYS[key]))}"
            )
    match key, value:
        case "sharding_propagation", _:
            return {"search_mode": key} if value else {}
        case "strategy_ckpt_config", _:
            return {f"strategy_ckpt_{k}": v for k, v in value.items() if k.endswith("_file")}
        case "full_batch", bool():
            return {key: value, "dataset_strategy": key if value else "data_parallel"}
        case "dataset_strategy", _:
            return {key: value, "full_batch": value == "full_batch"}
        case "parallel_optimizer_config", {"optimizer_weight_shard_size": size}:
            return {key: value, "optimizer_weight_shard_size": size}
        case "comm_fusion", {"allreduce": {"mode": "index", "config": ends}}:
            return {key: value, "all_reduce_fusion_config": ends}
    return {_EARLIER_NAMES.get(key, key): value}


def _is_counts(value: object) -> bool:
    return isinstance(value, tuple | list) and all(type(n) is int and n > 0 for n in value)


def _checked(key: str, value: Any) -> Any:
    if key not in _DEFAULTS or (
        key in ("pipeline_stages", "grad_accumulation_step") and value != 1
    ):
        alike = difflib.get_close_matches(key, _DEFAULTS.keys() - {key}, 1, 0.85)
        hint = "".join(f" (did you mean {name}?)" for name in alike)
        raise NotImplementedError(_lacking.lacks(f"the parallel setting {key}={value!r}{hint}"))
    if key == "dataset_strategy":
        if isinstance(value, tuple | list) and all(map(_is_counts, value)):
            return tuple(map(tuple, value))
        if value not in ("data_parallel", "full_batch"):
            wanted = "'data_parallel', 'full_batch' or the slices of each input"
            raise ValueError(f"dataset_strategy must be {wanted}, got {value!r}")
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(value, kind := type(_DEFAULTS[key])) and not (
        kind is bool and value in (0, 1)
    ):
        raise TypeError(f"the parallel setting {key!r} must be a {kind.__name__}, got {value!r}")
    if value not in (choices := _CHOICES.get(key, [value])):
        shown = f"from {choices[0]} to {choices[-1]}" if kind is int else f"one of {choices}"
        raise ValueError(f"{key} must be {shown}, got {value!r}")
    if key == "parallel_optimizer_config":
        size = value.get("parallel_optimizer_threshold", 0)
        if type(size) is not int or size < 0:
            raise ValueError(f"{key} needs a whole number of KiB as its threshold, got {size!r}")
    if key == "all_reduce_fusion_config" and not (_is_counts(value) and value == sorted({*value})):
        raise ValueError(f"{key} must be increasing numbers above 0, got {value!r}")
    return copy.deepcopy(value)


def set_auto_parallel_context(**settings: Any) -> None:
    """Changes all of the settings, or none. docs/parallel.md describes them."""
    given = (pair for item in settings.items() for pair in _spelled_out(*item).items())
    _values.update({key: _checked(key, value) for key, value in given})
    _derive()
    for key in _SCALING:
        if job and _values[key] != _DEFAULTS[key]:
            warn(
                f"{key}={_values[key]} scales no gradient in {_values['parallel_mode']}, as it "
                "would in MindSpore: a partitioned graph has one device's gradients"
            )


def get_auto_parallel_context(attr_key: str) -> Any:
    derived = {
        "sharding_propagation": _values["search_mode"] == "sharding_propagation",
        "strategy_ckpt_config": {
            k: _values[f"strategy_ckpt_{k}"] for k in ("load_file", "save_file")
        },
    }
    known, key = _values | derived, _EARLIER_NAMES.get(attr_key, attr_key)
    if key not in known:
        raise ValueError(_lacking.lacks(f"the parallel setting {attr_key!r}"))
    return copy.deepcopy(known[key])


def reset_auto_parallel_context() -> None:
    """After `init`, `device_num` and `global_rank` go back to those of the launch."""
    _values.update(copy.deepcopy(_DEFAULTS), **_launch)
    _derive()


def note_launch(devices: int, rank: int) -> None:
    """A `device_num` that the user has set stays, and is checked when a graph runs."""
    _launch.update(device_num=devices, global_rank=rank)
    _values.update({key: value for key, value in _launch.items() if _values[key] == _DEFAULTS[key]})
    _derive()


def is_launched() -> bool:
    return bool(_launch)


def limit_memory(size: str) -> None:
    global _memory  # noqa: PLW0603
    _memory = size
    _derive()


def memory_limit(job: Job) -> int:
    return size_in_bytes(job.memory)


def size_in_bytes(size: str) -> int:
    if not (match := re.fullmatch(r"(\d+\.?\d*|\.\d+)([KMG])B", size)):
        raise ValueError(f"max_device_memory must be a size such as '3.5GB', got {size!r}")
    return round(float(match[1]) * 1024 ** (1 + "KMG".index(match[2])))


def reduces_gradients() -> bool:
    """Whether each rank computes gradients of its own, which a training step must add up."""
    return _values["parallel_mode"] in (ParallelMode.DATA_PARALLEL, ParallelMode.HYBRID_PARALLEL)


def bucket_rule() -> tuple[tuple[int, ...], int]:
    """The last gradient of each bucket, and otherwise the most bytes of one."""
    match _values["comm_fusion"]:
        case {"openstate": False}:
            return (), 0
        case {"allreduce": {"mode": "size", "config": int(size) | float(size)}}:
            return (), round(size * 2**20)
    return tuple(_values["all_reduce_fusion_config"]), BUCKET_BYTES


def _derive() -> None:
    global job, is_distributed, broadcasts_parameters  # noqa: PLW0603
    mode, replicas = _values["parallel_mode"], _values["optimizer_weight_shard_size"]
    is_distributed = max(_values["device_num"], _launch.get("device_num", 1)) > 1
    broadcasts_parameters = (
        is_distributed and reduces_gradients() and _values["parameter_broadcast"]
    )
    ends, bucket_bytes = bucket_rule()
    settings = Settings(
        _values["device_num"],
        _values["search_mode"] if mode == ParallelMode.AUTO_PARALLEL else "data_parallel",
        full_batch=bool(_values["full_batch"]),
        parallel_optimizer=bool(_values["enable_parallel_optimizer"]),
        smallest_spread=_values["parallel_optimizer_config"].get("parallel_optimizer_threshold", 64)
        << 10,
        most_spread=replicas if replicas > 0 else MAX_DEVICES,
        bucket_ends=ends,
        bucket_bytes=bucket_bytes,
    )
    inputs = None if isinstance(_values["dataset_strategy"], str) else _values["dataset_strategy"]
    files = _values["strategy_ckpt_load_file"], _values["strategy_ckpt_save_file"]
    job = None
    if mode in (ParallelMode.SEMI_AUTO_PARALLEL, ParallelMode.AUTO_PARALLEL):
        job = Job(settings, _values["global_rank"], inputs, *files, is_launched(), _memory)
