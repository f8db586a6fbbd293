"""Reading a model that needs none of its Python."""

import importlib
import os
from pathlib import Path

from sporec._importing.graph import Graph
from sporec._sites import current_site

__all__ = ["load"]

_FORMATS = ("mindir", "onnx", "mlir")  # each has a module with `read(path)`


def load(file_name: str | os.PathLike[str], **kwargs: object) -> Graph:
    """Reads a `.mindir`, `.onnx` or `.mlir` file, for `nn.GraphCell`.

    Raises ValueError, with the file's name and the cause, for one that cannot be used.
    """
    site = current_site("load")
    if not isinstance(file_name, str | os.PathLike):
        raise ValueError(f"{site} needs a path as 'file_name', got {type(file_name).__name__}")
    for name, value in kwargs.items():
        if value is not None and name != "dec_mode":  # which means nothing without a key
            raise ValueError(f"{site} does not support {name!r}: sporec reads no encrypted model")
    path = Path(file_name)
    if (kind := path.suffix.lower().removeprefix(".")) not in _FORMATS:
        raise ValueError(f"{path}: a model's name must end in .{', .'.join(_FORMATS)}")
    if not path.is_file():
        raise ValueError(f"{path}: there is no such file")
    try:
        graph: Graph = importlib.import_module(f"sporec._importing.{kind}").read(path)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return graph
