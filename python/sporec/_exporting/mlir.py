"""A network as a module of the `ms` dialect, with its weights in a file beside it."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from sporec import _effects
from sporec._exporting.source import Source
from sporec._importing import mlir_file
from sporec.common.parameter import Parameter
from sporec.train import _safetensors
from sporec_dialects import new_context, write_function
from sporec_dialects.attributes import to_attribute
from sporec_dialects.mlir import ir
from sporec_passes import set_integer
from sporec_runtime import _files, _outputs


def write(
    net: Callable[..., Any], inputs: Sequence[Any], path: Path, is_integer: bool = False
) -> None:
    """With `is_integer`, the module asks that its fake-quant be compiled to integers."""
    source, weights_path = Source(net, inputs, "MLIR"), Path(f"{path}.safetensors")
    stored = {at: x for at, x in source.tensors.items() if x is not _effects.TOKEN}
    weights = {source.names[at]: source.arrays[at] for at in stored}
    trained = {
        source.names[at] for at, x in stored.items() if isinstance(x, Parameter) and x.requires_grad
    }
    with new_context(), ir.Location.unknown():
        function, nesting = source.function(), source.nesting
        mlir_file.refuse_python_calls(function)
        module = ir.Module.create()
        attributes = module.operation.attributes
        attributes[mlir_file.OUTPUTS] = to_attribute(json.dumps(_outputs.to_json(nesting)), str)
        if weights:
            attributes[mlir_file.WEIGHTS] = to_attribute(weights_path.name, str)
        if frozen := tuple(name for name in weights if name not in trained):
            attributes[mlir_file.FROZEN] = to_attribute(frozen, tuple[str, ...])
        if is_integer:
            set_integer(module)
        with ir.InsertionPoint(module.body):
            write_function(function)
        text = module.operation.get_asm(enable_debug_info=True, use_local_scope=True)

    def write_both(partial: Path) -> None:
        """Neither file is replaced until both are written."""
        partial.write_text(text + "\n", "utf-8")
        if weights:
            _files.replace(weights_path, lambda to: _safetensors.write(to, weights, True))

    _files.replace(path, write_both)
