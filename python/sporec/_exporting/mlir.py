"""A network as a module of the `ms` dialect, with its weights in a file beside it."""

import itertools
import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from sporec import _backends, _effects, _files
from sporec._importing import mlir_file
from sporec._parallel import context as parallel
from sporec._tracing import Recording
from sporec._whole import Whole
from sporec.common.parameter import Parameter
from sporec.train import _safetensors
from sporec_dialects import Function, new_context, write_function
from sporec_dialects.dialect import to_attribute
from sporec_dialects.mlir import ir
from sporec_passes import set_integer
from sporec_runtime import _outputs


def write(
    net: Callable[..., Any], inputs: Sequence[Any], path: Path, is_integer: bool = False
) -> None:
    """With `is_integer`, the module asks that its fake-quant be compiled to integers."""
    if parallel.job:
        raise ValueError("MLIR is exported for one device, not in a mode that partitions")
    whole = Whole.of(net, inputs, "export")
    recording, weights_path = whole.traced.recording, path.with_suffix(".safetensors")
    _outputs.arrange(nesting := whole.nesting(), recording.are_numbers)  # refuses other containers
    sources: dict[int, object] = dict(
        enumerate([*recording.older, *recording.captured], len(whole.types))
    )
    names = _unique_names(recording.graph.parameters, sources)
    arrays = dict(zip(sources, whole.traced.weights(), strict=True))
    weights = {names[at]: x for at, x in arrays.items() if sources[at] is not _effects.TOKEN}
    trained = {
        names[at] for at, x in sources.items() if isinstance(x, Parameter) and x.requires_grad
    }
    with new_context(), ir.Location.unknown():
        function = replace(_function(recording), parameters=names)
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


def _function(recording: Recording) -> Function:
    """A write to an input becomes an update, and what only Python kept is left out."""
    function, count = _backends.function_of(recording.graph), len(recording.are_numbers)
    updates = dict(enumerate(recording.written, count)) | function.updates
    results = [*function.results[:count], *(function.results[at] for at in updates)]
    return replace(function, results=results, updates=dict(enumerate(updates.values(), count)))


def _unique_names(names: dict[int, str], sources: dict[int, object]) -> dict[int, str]:
    """The first of several with one name keeps it, and the others are numbered."""
    taken, unique = {_effects.TOKEN_NAME, "__metadata__"}, dict[int, str]()  # safetensors' own
    wanted = {*names.values()}
    for at, name in names.items():
        if name in taken and sources[at] is not _effects.TOKEN:
            numbered = (f"{name}_{number}" for number in itertools.count(1))
            name = next(x for x in numbered if x not in taken and x not in wanted)
        taken.add(name)
        unique[at] = name
    return unique
