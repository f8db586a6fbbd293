"""Checkpoints during training."""

import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from sporec._parallel import context as parallel
from sporec._public import public
from sporec.common.tensor import Tensor
from sporec.nn.cell import Cell
from sporec.ops._arguments import non_negative, refuse
from sporec.ops._collectives import AllReduce
from sporec.train import _writing
from sporec.train._checkpoints import FileName, Format, save_checkpoint
from sporec.train.callback._base import Callback, RunContext, step_in_epoch

__all__ = ["CheckpointConfig", "ModelCheckpoint"]

_POLICY = (
    "save_checkpoint_steps",
    "save_checkpoint_seconds",
    "keep_checkpoint_max",
    "keep_checkpoint_per_n_minutes",
)
_COUNTERS = {"epoch_num": "cur_epoch_num", "step_num": "cur_step_num"}


class CheckpointConfig:
    """When to save and what to keep. Steps take precedence over seconds, and a count over minutes.

    `append_info` lists "epoch_num", "step_num" and one dict of more values to save.
    """

    @public("CheckpointConfig")
    def __init__(
        self,
        save_checkpoint_steps: int | None = 1,
        save_checkpoint_seconds: int | None = 0,
        keep_checkpoint_max: int | None = 5,
        keep_checkpoint_per_n_minutes: int | None = 0,
        integrated_save: bool = True,
        async_save: bool | Literal["process", "thread"] = False,
        saved_network: Cell | None = None,
        append_info: list[Any] | None = None,
        enc_key: bytes | None = None,
        enc_mode: str = "AES-GCM",
        exception_save: bool = False,
        crc_check: bool = False,
        remove_redundancy: bool = False,
        format: Format = "ckpt",
    ) -> None:
        refuse("CheckpointConfig", enc_key=enc_key is not None, remove_redundancy=remove_redundancy)
        steps, seconds = save_checkpoint_steps, save_checkpoint_seconds
        count, minutes = keep_checkpoint_max, keep_checkpoint_per_n_minutes
        given = zip((steps, seconds, count, minutes), _POLICY, strict=True)
        if not sum(non_negative(value or 0, name) for value, name in given):
            raise ValueError(f"one of {_POLICY} must be positive")
        if not isinstance(saved_network, Cell | None):
            raise TypeError(f"'saved_network' must be a Cell, got a {type(saved_network).__name__}")
        self.save_checkpoint_steps = steps
        self.save_checkpoint_seconds = None if steps else seconds
        self.keep_checkpoint_max = count if count or minutes else 1
        self.keep_checkpoint_per_n_minutes = None if count else minutes
        self.integrated_save, self.async_save = integrated_save, async_save
        self.saved_network, self.exception_save = saved_network, exception_save
        self.enc_key, self.enc_mode = enc_key, enc_mode
        self.crc_check, self.format = crc_check, format
        self.append_dict = _appended(append_info) if append_info else None

    def get_checkpoint_policy(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in (*_POLICY, "saved_network")}


def _appended(append_info: list[Any]) -> dict[str, Any]:
    counters = [item for item in append_info if isinstance(item, str)]
    values, *more = [item for item in append_info if not isinstance(item, str)] or [{}]
    if unknown := set(counters) - set(_COUNTERS):
        raise ValueError(f"'append_info' can name {[*_COUNTERS]}, got {sorted(unknown)}")
    if more or not isinstance(values, dict):
        raise TypeError("'append_info' holds names and at most one dict")
    for name, value in values.items():
        if not isinstance(name, str) or not isinstance(value, int | float | str | Tensor):
            raise TypeError(f"'append_info' cannot save {name!r}, a {type(value).__name__}")
    return {name: 0 for name in _COUNTERS if name in counters} | values


class ModelCheckpoint(Callback):
    """Saves `directory/prefix-EPOCH_STEP.ckpt`, and deletes those of its files that are too old.

    `prefix` and `directory` may be functions of the run's state. Such a prefix is the whole name.
    """

    def __init__(
        self,
        prefix: str | Callable[[Any], str] = "CKP",
        directory: FileName | Callable[[Any], FileName] | None = None,
        config: CheckpointConfig | None = None,
    ) -> None:
        if not isinstance(config, CheckpointConfig | None):
            raise TypeError(f"'config' must be a CheckpointConfig, got a {type(config).__name__}")
        self._config = config or CheckpointConfig()
        self._prefix = prefix if callable(prefix) else _checked_prefix(prefix)
        self._directory = directory if callable(directory) else _folder(directory or ".")
        if isinstance(self._prefix, str) and isinstance(self._directory, Path):
            self._prefix = _unused_prefix(self._prefix, self._directory)
        self._kept: dict[Path, float] = {}  # when each was saved, the oldest first
        self._state: Any = None
        self._last_step, self._last_time = 0, time.monotonic()
        self.latest_ckpt_file_name = ""

    def begin(self, run_context: RunContext) -> None:
        self._state = run_context.original_args()
        self._last_step = self._state.get("cur_step_num", 0)

    def step_end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        steps, seconds = self._config.save_checkpoint_steps, self._config.save_checkpoint_seconds
        if (steps and state.cur_step_num >= self._last_step + steps) or (
            seconds and self._as_agreed(time.monotonic() - self._last_time > seconds)
        ):
            self._save(state)

    def _as_agreed(self, is_due: bool) -> bool:
        """Ranks join their slices together, but their clocks differ."""
        if not (parallel.job and parallel.is_distributed and self._config.integrated_save):
            return is_due
        return bool(AllReduce("max")(Tensor(is_due)))

    def end(self, run_context: RunContext) -> None:
        state = run_context.original_args()
        saves = self._config.save_checkpoint_steps or self._config.save_checkpoint_seconds
        if saves and state.cur_step_num != self._last_step:
            self._save(state)
        self._delete_old()

    def __exit__(self, *error: Any) -> None:
        state, self._state = self._state, None
        if any(error) and self._config.exception_save and state and state.cur_step_num:
            self._write(state, "_breakpoint")
            _writing.finish()

    def _save(self, state: Any) -> None:
        self._delete_old()
        path = self._write(state)
        self._last_step, self._last_time = state.cur_step_num, time.monotonic()
        self.latest_ckpt_file_name = str(path)
        if not callable(self._prefix):
            self._kept.pop(path, None)
            self._kept[path] = self._last_time
        if not self._config.async_save:
            self._delete_old()

    def _write(self, state: Any, mark: str = "") -> Path:
        config, directory = self._config, self._directory
        folder = _folder(directory(state) if callable(directory) else directory)
        if callable(self._prefix):
            name = _checked_prefix(self._prefix(state))
        else:
            name = f"{self._prefix}-{state.cur_epoch_num}_{step_in_epoch(state)}"
        path = folder / f"{name}{mark}.{config.format}"
        appended = {
            name: value + state[_COUNTERS[name]] if name in _COUNTERS else value
            for name, value in (config.append_dict or {}).items()
        }
        save_checkpoint(
            state.train_network if config.saved_network is None else config.saved_network,
            path,
            config.integrated_save and not mark,  # a rank that fails is on its own
            config.async_save,
            appended,
            crc_check=config.crc_check,
            format=config.format,
        )
        return path

    def _delete_old(self) -> None:
        """Only once the newest file is whole, so that a failed save loses none."""
        _writing.finish()
        folder = Path(self.latest_ckpt_file_name).parent
        paths = [path for path in self._kept if path.parent == folder]
        if count := self._config.keep_checkpoint_max:
            old = paths[:-count]
        else:
            since = self._last_time - 60 * (self._config.keep_checkpoint_per_n_minutes or 0)
            old = [path for path in paths if self._kept[path] > since][1:-1]
        for path in old:
            path.unlink(missing_ok=True)
            del self._kept[path]


def _checked_prefix(prefix: object) -> str:
    if not isinstance(prefix, str) or "/" in prefix:
        raise ValueError(f"a checkpoint's prefix must be a string without '/', got {prefix!r}")
    return prefix


def _folder(directory: FileName) -> Path:
    folder = Path(directory).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _unused_prefix(prefix: str, folder: Path) -> str:
    """`prefix`, or `prefix_N` after the last run that left files in the folder."""
    pattern = re.compile(rf"{re.escape(prefix)}(?:_(\d+))?-.*\.(?:ckpt|safetensors)")
    matches = (pattern.fullmatch(path.name) for path in folder.iterdir())
    runs = [int(match[1] or 0) for match in matches if match]
    return f"{prefix}_{max(runs) + 1}" if runs else prefix
