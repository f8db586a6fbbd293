"""A function of the `ms` dialect, put back on the tape."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from sporec import _effects, _graph
from sporec._importing import mlir_file
from sporec._importing.graph import Graph, Layers, Parameters, Weight
from sporec._sites import Site
from sporec._terms import Recordable, Term, record
from sporec.common.tensor import Tensor
from sporec_dialects import Function, Node, Value, source_of
from sporec_dialects.attributes import from_attribute
from sporec_dialects.bodies import with_watches
from sporec_dialects.errors import is_on_host
from sporec_dialects.mlir import ir
from sporec_dialects.op import Region
from sporec_dialects.tensors import FLOATS
from sporec_passes.autodiff import is_expanded
from sporec_passes.modules import stage_of
from sporec_passes.quant.lower import has_fake_quant
from sporec_runtime import _outputs


def read(path: Path) -> Graph:
    with mlir_file.opened(path) as module:
        if (stage := stage_of(module)) not in ("ms", "simplified"):
            raise ValueError(
                f"it is at the stage {stage!r}, but a model needs 'ms' or 'simplified'"
            )
        if any(name in module.operation.attributes for name in ("ms.parallel", "ms.ranks")):
            raise ValueError("it is shared among several devices, but a model needs to be whole")
        return _MlirGraph(path, module)


class _MlirGraph(Graph):
    """Keeps nothing of MLIR, whose context ends with the reading."""

    def __init__(self, path: Path, module: ir.Module) -> None:
        function, attributes = mlir_file.main_of(module), module.operation.attributes
        is_expanded(function)  # which refuses calls of other functions
        mlir_file.refuse_python_calls(function)
        types, names = function.argument_types, function.parameters
        self._names, self._updates = names, function.updates
        self._steps = _steps(with_watches(function), path)
        self._nesting = mlir_file.outputs_of(module, len(function.results) - len(function.updates))
        arrays = mlir_file.weights_of(path, module, types, names)
        frozen = attributes.get(mlir_file.FROZEN, ir.ArrayAttr.get([]))
        frozen = set(from_attribute(frozen, tuple[str, ...]))
        self.path = path
        self.inputs = mlir_file.inputs_of(types, names)
        self.outputs = [f"output{at}" for at in range(len(_outputs.positions(self._nesting)))]
        self.weights = {
            name: Weight(x, name not in frozen and x.dtype in FLOATS) for name, x in arrays.items()
        }
        self.is_quantized = mlir_file.INTEGER in attributes and has_fake_quant(function)

    def run(self, inputs: Sequence[Tensor], parameters: Parameters, layers: Layers) -> Any:
        named: Mapping[str, Tensor] = {**parameters, _effects.TOKEN_NAME: _effects.TOKEN}
        given = iter(inputs)
        arguments = [
            named[self._names[at]] if at in self._names else next(given)
            for at in range(len(self._steps.arguments))
        ]
        terms = record(self._steps, [x._read() for x in arguments])
        for result, at in self._updates.items():
            if at in self._names:
                _effects.pass_on({arguments[at]: terms[result]})
            else:
                arguments[at]._assign(Tensor._of(terms[result]))  # an input may be a view
        results = [Tensor._of(x) for at, x in enumerate(terms) if at not in self._updates]
        return _outputs.arrange(self._nesting, results)


def _steps(function: Function, path: Path) -> _graph.Graph:
    arguments = [Term(type_) for type_ in function.argument_types]
    terms: dict[Value, Term] = dict(zip(function.arguments, arguments, strict=True))
    for node in function.nodes():
        made = record(_op(node, path), [terms[x] for x in node.operands], site=_site(node, path))
        terms.update(zip(node.results, made, strict=True))
    return _graph.Slice([terms[x] for x in function.results], arguments).graph({}, {})


def _op(node: Node, path: Path) -> Recordable:
    if not isinstance(op := node.op, Region):
        return op
    bodies = tuple(_steps(body, path) for body in op.bodies)
    others = tuple(getattr(op, field.name) for field in fields(op))[len(bodies) :]
    return _graph.Nested(type(op), bodies, others, tuple(x.type for x in node.results))


def _site(node: Node, path: Path) -> Site:
    location = node.location
    file, line, _ = source_of(location) or (str(path), 0, 0)
    name = location.name_str if isinstance(location, ir.NameLoc) else node.op.name
    return Site(file, line, name, is_on_host(location))
