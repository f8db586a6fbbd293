"""MindSpore's newer way to write an ONNX file."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sporec.train import _export

__all__ = ["export"]


def export(
    net: Callable[..., Any],
    *inputs: Any,
    file_name: str | os.PathLike[str],
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    export_params: bool = True,
    keep_initializers_as_inputs: bool = False,
    dynamic_axes: Mapping[str, Mapping[int, str]] | None = None,
    **kwargs: Any,
) -> None:
    """`sporec.export` with the format "ONNX": see docs/exporting.md."""
    _export.export(
        net,
        *inputs,
        file_name=file_name,
        file_format="ONNX",
        input_names=input_names,
        output_names=output_names,
        export_params=export_params,
        keep_initializers_as_inputs=keep_initializers_as_inputs,
        dynamic_axes=dynamic_axes,
        **kwargs,
    )
