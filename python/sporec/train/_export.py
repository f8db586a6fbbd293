"""Writing a network to a file that runs without its Python."""

import contextlib
import importlib
import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from sporec import _declared
from sporec._executable import compile
from sporec._sites import current_site
from sporec.nn import Cell

__all__ = ["export"]

_FORMATS = ("SPX", "ONNX", "MINDIR", "MLIR")
# The others hold the network in the mode that it is in, as MindSpore's MindIR does.
_FOR_EVALUATION = ("SPX", "ONNX")
# Whether each `quant_mode` computes in integers.
_QUANT_MODES = {"QUANT": True, "AUTO": True, "MANUAL": True, "NONQUANT": False}
# What each of MindSpore's other keywords asks for.
_NOT_DONE = {
    "enc_key": "encrypt a model",
    "enc_mode": "encrypt a model",
    "obf_config": "obfuscate a model",
    "dataset": "put a dataset's preprocessing in a model",
    "incremental": "export incrementally",
    "custom_func": "edit a MindIR message",
    "dynamic_axes": "leave a size open, since a model is traced for its examples' shapes",
}
_FOR_ONNX = (
    *("input_names", "output_names", "opset_version"),
    *("export_params", "keep_initializers_as_inputs"),
)


def export(
    net: Cell | Callable[..., Any],
    *inputs: Any,
    file_name: str | os.PathLike[str],
    file_format: str,
    quant_mode: str | None = None,
    mean: float | None = None,
    std_dev: float | None = None,
    **kwargs: Any,
) -> None:
    """Saves a Cell or function for inputs of the examples' types: see docs/exporting.md.

    In "SPX", a quantized network computes in integers, unless `quant_mode` is "NONQUANT". `mean`
    and `std_dev` put its first input on the grid `(code - round(mean)) / std_dev`, for codes of 0
    to 255. In "SPX" they are 127.5 if that input has no observer.
    """
    # Most programs quantize nothing, and need not wait for these.
    from sporec.compression.quant import _batches, _input_grid, _layers

    site = current_site("export")
    if not callable(net) or isinstance(net, type):
        raise TypeError(f"{site} needs a Cell or a function, got {type(net).__name__}")
    _check_options(file_format, quant_mode, kwargs)
    _check_inputs(net, inputs)
    path = _path_for(file_name, file_format)
    observers = _layers.observers_in(net).values() if isinstance(net, Cell) else ()
    is_quantized = any(observer.enabled for observer in observers)
    has_grid = (mean, std_dev) != (None, None)
    if has_grid and not is_quantized:
        raise ValueError(f"{site} takes 'mean' and 'std_dev' only for a quantized network")
    with contextlib.ExitStack() as stack:
        if isinstance(net, Cell) and file_format in _FOR_EVALUATION:
            stack.enter_context(_batches.evaluating(net))
        if isinstance(net, Cell) and (has_grid or (is_quantized and file_format == "SPX")):
            net = _input_grid.with_input_grid(net, inputs, mean, std_dev)
        is_usual = is_quantized or file_format == "ONNX"  # which has operators for any fake-quant
        is_integer = is_usual if quant_mode is None else _QUANT_MODES[quant_mode]
        options = {name: kwargs[name] for name in _FOR_ONNX if name in kwargs}
        _write(net, inputs, path, file_format, is_integer, **options)


def _check_options(file_format: object, quant_mode: Any, others: dict[str, Any]) -> None:
    site = current_site("export")
    if file_format not in _FORMATS:
        known = ", ".join(f"file_format={name!r}" for name in _FORMATS)
        raise ValueError(f"{site} cannot write the format {file_format!r}; use {known}")
    if quant_mode not in (None, *_QUANT_MODES):
        raise ValueError(
            f"{site} needs one of {[*_QUANT_MODES]} as 'quant_mode', got {quant_mode!r}"
        )
    if file_format == "MINDIR" and quant_mode and _QUANT_MODES[quant_mode]:
        raise ValueError(f"{site} writes MindIR in floats, and cannot take {quant_mode=}")
    for name, value in others.items():
        if name in _FOR_ONNX:
            if file_format != "ONNX":
                raise ValueError(f"{site} takes {name!r} only with file_format='ONNX'")
        elif name not in _NOT_DONE:
            raise TypeError(f"{site} got an unexpected keyword argument {name!r}")
        elif value is not None and value is not False and value != {}:
            raise NotImplementedError(f"{site} cannot {_NOT_DONE[name]}; leave out {name!r}")


def _check_inputs(net: object, inputs: Sequence[Any]) -> None:
    site = current_site("export")
    if any(hasattr(x, "create_tuple_iterator") for x in inputs):
        raise NotImplementedError(f"{site} cannot {_NOT_DONE['dataset']}; pass example tensors")
    if _declared.has_open(inputs):
        raise NotImplementedError(f"{site} cannot {_NOT_DONE['dynamic_axes']}; give every size")
    if isinstance(net, Cell) and _declared.has_open(net.get_inputs()):
        message = "writes a model for the examples' shapes, not for all that set_inputs allows"
        warnings.warn(f"{site} {message}", stacklevel=3)


def _path_for(file_name: str | os.PathLike[str], file_format: str) -> Path:
    site, suffix = current_site("export"), f".{file_format.lower()}"
    if not isinstance(file_name, str | os.PathLike):
        raise TypeError(f"{site} needs a path as 'file_name', got {type(file_name).__name__}")
    stem = os.fspath(file_name).removesuffix(suffix)
    if not stem or stem.endswith(os.sep):
        raise ValueError(f"{site} needs a file's name as 'file_name', got {file_name!r}")
    return Path(stem + suffix)


def _write(
    net: Any, inputs: Sequence[Any], path: Path, file_format: str, is_integer: bool, **options: Any
) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if file_format == "SPX":
        compile(net, *inputs, integer=is_integer).save(path)
    else:  # few programs need these modules
        writer = importlib.import_module(f"sporec._exporting.{file_format.lower()}")
        writer.write(net, inputs, path, is_integer, **options)
