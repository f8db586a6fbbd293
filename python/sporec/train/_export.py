"""Writing a network to a file that runs without its Python."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from sporec._executable import compile
from sporec._sites import current_site
from sporec.nn import Cell

__all__ = ["export"]

# Whether each `quant_mode` computes in integers.
_QUANT_MODES = {"QUANT": True, "AUTO": True, "MANUAL": True, "NONQUANT": False}


def _write_spx(function: Any, inputs: Sequence[Any], path: Path, is_integer: bool) -> None:
    compile(function, *inputs, integer=is_integer).save(path)


_WRITERS: dict[str, Callable[[Any, Sequence[Any], Path, bool], None]] = {"SPX": _write_spx}


def export(
    net: Cell,
    *inputs: Any,
    file_name: str | os.PathLike[str],
    file_format: str,
    quant_mode: str | None = None,
    mean: float | None = None,
    std_dev: float | None = None,
) -> None:
    """Saves the network's evaluation on inputs of the examples' types, for `sporec_runtime.load`.

    A quantized network computes in integers, unless `quant_mode` is "NONQUANT". `mean` and
    `std_dev` put its first input on the grid `(code - round(mean)) / std_dev`, for codes of 0 to
    255. They are 127.5 if that input has no observer.
    """
    # Most programs quantize nothing, and need not wait for these.
    from sporec.compression.quant import _batches, _input_grid, _layers

    site = current_site("export")
    _layers.check_network(net, "export")
    if file_format not in list(_WRITERS):
        raise ValueError(
            f"{site} cannot write the format {file_format!r}; use file_format='SPX', whose files "
            "sporec_runtime.load runs"
        )
    if quant_mode not in (None, *_QUANT_MODES):
        raise ValueError(
            f"{site} needs one of {[*_QUANT_MODES]} as 'quant_mode', got {quant_mode!r}"
        )
    is_quantized = any(observer.enabled for observer in _layers.observers_in(net).values())
    if not is_quantized and (mean, std_dev) != (None, None):
        raise ValueError(f"{site} takes 'mean' and 'std_dev' only for a quantized network")
    suffix, name = f".{file_format.lower()}", os.fspath(file_name)
    path = Path(name.removesuffix(suffix) + suffix)
    with _batches.evaluating(net):
        function = _input_grid.with_input_grid(net, inputs, mean, std_dev) if is_quantized else net
        is_integer = is_quantized if quant_mode is None else _QUANT_MODES[quant_mode]
        _WRITERS[file_format](function, inputs, path, is_integer)
