"""Saving and loading checkpoints, in either format."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np

from sporec import _lazy
from sporec._advice import warn
from sporec._parallel.replicas import gathered
from sporec._parallel.slices import Placement
from sporec._public import public
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec.nn.cell import Cell
from sporec.ops._arguments import refuse
from sporec.train import _ckpt, _safetensors, _writing
from sporec.train._parameters import load_param_into_net, parameters_by_name
from sporec_dialects.tensors import Array
from sporec_runtime import _files

__all__ = ["ckpt_to_safetensors", "load_checkpoint", "safetensors_to_ckpt", "save_checkpoint"]

_T = TypeVar("_T")
Format = Literal["ckpt", "safetensors"]
FileName = str | os.PathLike[str]
Prefixes = str | Sequence[str] | None

_FORMATS: dict[str, Any] = {"ckpt": _ckpt, "safetensors": _safetensors}


@public("save_checkpoint")
def save_checkpoint(
    save_obj: Cell | list[Any] | Mapping[str, Any],
    ckpt_file_name: FileName,
    integrated_save: bool = True,
    async_save: bool | Literal["process", "thread"] = False,
    append_dict: Mapping[str, Any] | None = None,
    enc_key: bytes | None = None,
    enc_mode: str = "AES-GCM",
    choice_func: Callable[[str], bool] | None = None,
    crc_check: bool = False,
    format: Format = "ckpt",
) -> None:
    """Saves a Cell, a dict, or a list of Parameters or of `{"name": ..., "data": ...}`.

    With `integrated_save`, sliced parameters are saved whole, so every rank must make the call.
    Otherwise a rank saves its own slices.
    """
    refuse("save_checkpoint", enc_key=enc_key is not None)
    path = Path(ckpt_file_name)
    if not path.is_dir() and not path.name.endswith(format):
        path = path.with_name(f"{path.name}.{format}")
    if path.is_dir():
        raise IsADirectoryError(f"cannot save a checkpoint as {path}, which is a folder")
    if not isinstance(append_dict, Mapping | None):
        raise TypeError(f"'append_dict' must be a dict, got a {type(append_dict).__name__}")
    chosen = [item for item in _items(save_obj) if not choice_func or choice_func(item[0])]
    placements = {name: x._placement for name, x in chosen if getattr(x, "_placement", None)}
    for at, (name, x) in enumerate(chosen):
        if name in placements and (integrated_save or not x.sliced):
            chosen[at] = name, gathered(x) if x.sliced else x
            placements[name] = Placement.of_whole(placements[name].shape)
    values = {
        name: _stored(name, value, format, is_kept=bool(async_save))
        for name, value in [*chosen, *(append_dict or {}).items()]
    }
    write = partial(_FORMATS[format].write, values=values, with_checksum=crc_check)
    if format == "ckpt":
        write = partial(write, placements=placements)
    elif any(placement.is_split for placement in placements.values()):
        raise ValueError("a rank's slices can be saved only as .ckpt, or with 'integrated_save'")
    _writing.run_in_order(partial(_files.replace, path.resolve(), write), bool(async_save))


def _items(saved: object) -> Iterator[tuple[str, Any]]:
    if isinstance(saved, Cell):
        saved = parameters_by_name(saved)
    if isinstance(saved, Mapping):
        yield from saved.items()
        return
    if not isinstance(saved, list | tuple):
        raise TypeError(f"'save_obj' must be a Cell, list or dict, got a {type(saved).__name__}")
    seen: dict[str, Tensor] = {}
    for item in saved:
        match item:
            case Parameter(name=name) as value:
                pass
            case {"name": name, "data": Tensor() as value}:
                pass
            case _:
                raise TypeError("a list must hold Parameters, or dicts of 'name' and Tensor 'data'")
        if seen.setdefault(name, value) is not value:
            raise ValueError(f"two tensors have the name {name!r}")
        yield name, value


def _stored(name: object, value: Any, format: Format, is_kept: bool) -> Array | str:
    if not isinstance(name, str):
        raise TypeError(f"a checkpoint's names are strings, got {name!r}")
    if isinstance(value, str) and format == "ckpt":
        return value
    if not isinstance(value, Tensor | int | float | np.ndarray | np.generic):
        raise TypeError(f"a .{format} file cannot hold {name!r}, a {type(value).__name__}")
    tensor = value if isinstance(value, Tensor) else Tensor(value)
    return tensor.asnumpy() if is_kept else _lazy.value_of(tensor)


@public("load_checkpoint")
def load_checkpoint(
    ckpt_file_name: FileName,
    net: Cell | None = None,
    strict_load: bool = False,
    filter_prefix: Prefixes = None,
    dec_key: bytes | None = None,
    dec_mode: str = "AES-GCM",
    specify_prefix: Prefixes = None,
    choice_func: Callable[[str], bool] | None = None,
    crc_check: bool = False,
    remove_redundancy: bool = False,
    format: Format = "ckpt",
) -> dict[str, Any]:
    """The file's Parameters and strings by name, which are also loaded into `net`.

    A checksum is verified whenever the file has one. `crc_check` warns if it has none.
    """
    refuse("load_checkpoint", dec_key=dec_key is not None, remove_redundancy=remove_redundancy)
    path = Path(ckpt_file_name)
    is_chosen = _chooser(specify_prefix, filter_prefix, choice_func)
    values, is_verified, placements = _read(path, format)
    if crc_check and not is_verified:
        warn(f"{path} has no checksum: it was saved without crc_check, or is cut short")
    loaded: dict[str, Any] = {}
    for name in list(filter(is_chosen, values)):
        value = values.pop(name)  # so that only one tensor at a time is in memory twice
        loaded[name] = value if isinstance(value, str) else Parameter(value, name)
        if name in placements and placements[name].is_split:
            loaded[name]._placement = placements[name]
    if not loaded:
        raise ValueError(f"nothing in {path} is left to load")
    if net is not None:
        load_param_into_net(net, loaded, strict_load)
    return loaded


def _chooser(
    wanted: Prefixes, unwanted: Prefixes, choice_func: Callable[[str], bool] | None
) -> Callable[[str], bool]:
    if wanted is None and unwanted is None:
        return choice_func or (lambda name: True)
    if choice_func:
        warn("'specify_prefix' and 'filter_prefix' take the place of 'choice_func'")
    kept = ("",) if wanted is None else _prefixes(wanted)
    dropped = () if unwanted is None else _prefixes(unwanted)
    return lambda name: name.startswith(kept) and not name.startswith(dropped)


def _prefixes(given: str | Sequence[str]) -> tuple[str, ...]:
    prefixes = (given,) if isinstance(given, str) else tuple(given)
    if not prefixes or "" in prefixes:
        raise ValueError(f"prefixes cannot be empty, got {given!r}")
    return prefixes


def _read(path: Path, format: Format) -> tuple[dict[str, Array | str], bool, dict[str, Placement]]:
    if format == "ckpt":
        return checked_file(path, format, _ckpt.read)
    values, is_verified = checked_file(path, format, _safetensors.read)
    return dict(values), is_verified, {}


def checked_file(path: Path, format: Format, read: Callable[[Path], _T]) -> _T:
    _writing.finish()
    try:
        if not path.name.endswith(format):
            raise ValueError(f"the name must end in .{format}, as 'format' is {format!r}")
        if not path.is_file():
            raise ValueError("there is no such file")
        if not path.stat().st_size:
            raise ValueError("it is empty")
        return read(path)
    except ValueError as error:
        raise ValueError(f"cannot load {path}: {error!s:.1000}") from None


def _converter(source: Format, target: Format) -> Callable[..., None]:
    @public(f"{source}_to_{target}")
    def convert(
        file_path: FileName,
        save_path: FileName | None = None,
        name_map: Mapping[str, str] | None = None,
        file_name_regex: str | None = None,
        processes_num: int = 1,
    ) -> None:
        """Converts a file, or those in a folder's `rank*` folders, into the folder `save_path`."""
        given = Path(file_path)
        root = given if given.is_dir() else given.parent
        files = sorted(given.glob(f"rank*/*.{source}")) if given.is_dir() else [given]
        files = [file for file in files if re.search(file_name_regex or "", file.name)]
        if not files:
            raise ValueError(f"{given} has no .{source} file to convert")

        def convert_file(file: Path) -> None:
            values = _read(file, source)[0]
            renamed = {(name_map or {}).get(name, name): v for name, v in values.items()}
            if len(renamed) < len(values):
                raise ValueError(f"'name_map' gives two tensors of {file} one name")
            result = Path(save_path or root, file.relative_to(root)).with_suffix(f".{target}")
            result.parent.mkdir(parents=True, exist_ok=True)
            save_checkpoint(renamed, result, format=target)

        with ThreadPoolExecutor(processes_num) as threads:
            list(threads.map(convert_file, files))

    return convert


ckpt_to_safetensors = _converter("ckpt", "safetensors")
safetensors_to_ckpt = _converter("safetensors", "ckpt")
