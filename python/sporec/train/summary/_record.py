"""Writing summaries to a file."""

import os
import re
import socket
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import quote

import numpy as np

from sporec._advice import warn
from sporec._public import public
from sporec.common.tensor import Tensor
from sporec.nn.cell import Cell
from sporec.ops import _summaries
from sporec.ops._arguments import choice, refuse
from sporec.train.summary._events import FORMS, event

_MINDINSIGHTS = "graph dataset_graph train_lineage eval_lineage custom_lineage_data landscape"


def exports_tensors(export_options: Mapping[str, str | None] | None) -> bool:
    for key, value in (export_options or {}).items():
        if key != "tensor_format" or value not in ("npy", None):
            raise ValueError(f"'export_options' takes tensor_format: 'npy', got {key}: {value!r}")
    return any((export_options or {}).values())


class SummaryRecord:
    """Writes one event file. Each `record` reaches the system at once, so a kill loses none.

    `num_process` changes nothing, as the caller's thread writes.
    """

    @public("SummaryRecord")
    def __init__(
        self,
        log_dir: Any,
        file_prefix: str = "events",
        file_suffix: str = "_MS",
        num_process: int = 32,
        network: Cell | None = None,
        max_file_size: int | None = None,
        raise_exception: bool = False,
        export_options: Mapping[str, str | None] | None = None,
    ) -> None:
        for part in file_prefix, file_suffix:
            if not re.fullmatch(r"[\w.-]*", part):
                raise ValueError(f"a file's prefix or suffix cannot be {part!r}")
        if log_dir == "":
            raise ValueError("'log_dir' must not be empty")
        self._exports = exports_tensors(export_options)
        self._room = np.inf if max_file_size is None or max_file_size < 0 else max_file_size
        self._raises, self._network, self._mode = raise_exception, network, "train"
        self._values: dict[tuple[str, str], Any] = {}
        self._kinds: dict[str, str] = {}  # the first that each name had
        self._is_closed = self._has_failed = False
        # TensorBoard reads the files with "tfevents" in their names, in the order of the names.
        self._start = f"{time.time():.6f}"
        writer = f"{socket.gethostname()}.{os.getpid()}"
        name = f"{file_prefix}.out.tfevents.{self._start}.{writer}{file_suffix}"
        self._path = Path(log_dir).absolute() / name
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.touch(exist_ok=False)
        self._write(event(file_version="brain.Event:2"))
        self._from_ops = _summaries.listeners.add(self)

    def __enter__(self) -> Self:
        if self._is_closed:
            raise ValueError("the SummaryRecord is closed")
        return self

    def __exit__(self, *error: Any) -> None:
        self.close()

    @property
    def log_dir(self) -> str:
        """The event file, as in MindSpore."""
        return str(self._path)

    @public("SummaryRecord.set_mode")
    def set_mode(self, mode: Literal["train", "eval"]) -> None:
        """In "eval", `record` leaves out what the summary ops gave."""
        self._mode = mode

    @public("SummaryRecord.add_value")
    def add_value(self, plugin: str, name: str, value: Any) -> None:
        """Keeps a Tensor for the next `record`, in place of an earlier one of its name and kind."""
        refuse("SummaryRecord.add_value", plugin=plugin in _MINDINSIGHTS.split())
        choice(plugin, "plugin", _summaries.KINDS)
        if not isinstance(value, Tensor):
            raise TypeError(f"{name!r} must be a Tensor, got a {type(value).__name__}")
        _summaries.check(plugin, name, value)
        self._values[plugin, name] = np.array(value.asnumpy())

    def record(
        self,
        step: int,
        train_network: Cell | None = None,
        plugin_filter: Callable[[str], bool] | None = None,
    ) -> bool:
        """Writes the values that came since the last call. False if they could not be written."""
        if isinstance(step, bool) or not isinstance(step, int | np.integer):
            raise TypeError(f"'step' must be an int, got a {type(step).__name__}")
        if self._is_closed:
            warn(f"{self._path} is closed, so step {step} is not recorded")
            return False
        network = train_network if self._network is None else self._network
        if network is not None and "network" not in self._kinds:
            self._values["text", "network"] = repr(network)
        values, self._values = self._values, {}
        if self._mode == "train":
            values |= self._from_ops
            self._from_ops.clear()
        kept = {key: x for key, x in values.items() if not plugin_filter or plugin_filter(key[0])}
        if not kept or self._has_failed:
            return not self._has_failed
        summary = [{"tag": self._tag(*key), **FORMS[key[0]](x)} for key, x in kept.items()]
        tensors = {
            f"{quote(name, safe='')}_{step}.npy": x
            for (kind, name), x in kept.items()
            if kind == "tensor" and self._exports
        }
        return self._write(event(step=step, summary={"value": summary}), **tensors)

    def flush(self) -> None:
        """There is nothing to do, as `record` keeps nothing back."""

    def close(self) -> None:
        self._is_closed = True
        _summaries.listeners.remove(self)

    def _tag(self, kind: str, name: str) -> str:
        """TensorBoard shows only one kind under a tag."""
        return name if self._kinds.setdefault(name, kind) == kind else f"{name}/{kind}"

    def _write(self, data: bytes, /, **tensors: Any) -> bool:
        """After a failure nothing more is written, as readers stop at a record that is torn."""
        try:
            self._room -= len(data)
            if self._room < 0:
                raise OSError("it would pass 'max_file_size'")
            with self._path.open("ab") as file:
                file.write(data)
            for name, x in tensors.items():
                folder = self._path.with_name(f"export_{self._start}") / "tensor"
                folder.mkdir(parents=True, exist_ok=True)
                np.save(folder / name, x)
        except OSError as error:
            self._has_failed = True
            message = f"no more summaries are written to {self._path}: {error}"
            if self._raises:
                raise RuntimeError(message) from None
            warn(message)
        return not self._has_failed
