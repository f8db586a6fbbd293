"""The settings as options of the two passes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from sporec_dialects import IRError, OpError
from sporec_dialects.mlir import ir
from sporec_passes.parallel.settings import SEARCHES, Settings, settings_of


def _flag(text: str) -> bool:
    return bool(["false", "true"].index(text))


def _count(text: str) -> int:
    if abs(number := int(text)) >= 1 << 63:
        raise ValueError("an attribute has 64 bits")
    return number


def _counts(text: str) -> tuple[int, ...]:
    return tuple(map(_count, text.split(",")))


# Each option's setting, how its text is read, and what it means.
_OPTIONS: dict[str, tuple[str, Callable[[str], Any], str]] = {
    "devices": ("devices", _count, "how many share the function"),
    "search": ("search", str, f"{', '.join(SEARCHES)}; the first by default"),
    "memory": ("memory", _count, "the bytes of each device"),
    "full-batch": (
        "full_batch",
        _flag,
        "each device is given whole inputs, not a share of a batch",
    ),
    "parallel-optimizer": ("parallel_optimizer", _flag, "split weights and state over replicas"),
    "buckets": ("bucket_ends", _counts, "the last gradient of each bucket, from 1, as 20,35"),
}
OPTIONS = {name: meaning for name, (_, _, meaning) in _OPTIONS.items()}
OPTIONS["report"] = "a file for the table of costs, or for the picture if it ends in .svg"


def with_options(module: ir.Module, options: dict[str, str]) -> Settings:
    """The module's own settings, as the options change them."""
    place, changes = module.operation.location, {}
    for name, text in options.items():
        setting, read, meaning = _OPTIONS[name]
        try:
            changes[setting] = read(text)
        except ValueError:
            raise IRError(place, f"cannot read {name}={text} ({meaning})") from None
    if not (old := settings_of(module)) and "devices" not in changes:
        raise IRError(place, "needs the number of devices, as in 'devices=8'")
    try:
        return replace(old or Settings(1), **changes).checked()
    except OpError as error:
        raise IRError(place, str(error)) from None
