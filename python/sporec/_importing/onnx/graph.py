"""A model as a Cell runs it: which of its tensors are weights, and which of its nodes layers."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sporec._importing.graph import Graph, Layers, Parameters, Weight, refuse_operators
from sporec._importing.onnx import model
from sporec._importing.onnx.layers import claim_layers
from sporec._importing.onnx.model import Body, Node, Reader
from sporec._importing.onnx.operators.sources import constant_array
from sporec._importing.onnx.pairs import merge_pairs
from sporec._importing.onnx.running import Library, run_model
from sporec.common.tensor import Tensor
from sporec_dialects.tensors import FLOATS


class OnnxGraph(Graph):
    def __init__(self, path: Path) -> None:
        proto, reader = model.parsed(path), Reader(path)
        functions = {(x.domain, x.name, x.overload): x for x in proto.functions}
        self._library = library = Library(path, model.opsets_of(proto), functions)
        self._body = body = reader.graph(proto.graph)
        bodies = [body, *map(reader.function, functions.values())]
        refuse_operators(name for each in bodies for name in library.lacking(each))
        for each in bodies:
            each.check_order()
        declared = (x for x in proto.graph.input if x.name in body.inputs)
        self.path, self.inputs, self.outputs = path, [*map(model.input_of, declared)], body.outputs
        initializers = _take_constants(body)
        self.is_quantized = merge_pairs(body, initializers)
        self.weights = _take_weights(body, initializers, library)
        self._makers = claim_layers(body, self.weights)

    def layers(self, parameters: Parameters) -> Layers:
        return {name: make(parameters) for name, make in self._makers.items()}

    def run(self, inputs: Sequence[Tensor], parameters: Parameters, layers: Layers) -> Any:
        given = {**parameters, **dict(zip(self._body.inputs, inputs, strict=True))}
        results = run_model(self._library, self._body, given, layers)
        return results[0] if len(results) == 1 else tuple(results)


def _take_constants(body: Body) -> set[str]:
    """Makes constants of the nodes that only name one. Returns the initializers among them all.

    PyTorch writes equal weights once, and the others as its Identity. They must train apart.
    """
    initializers, kept = {*body.constants}, list[Node]()
    for node in body.nodes:
        counts = len(node.inputs), len(node.outputs)
        if (node.full_name, counts) == ("Constant", (0, 1)):
            body.constants[node.outputs[0]] = constant_array(**node.attributes)
        elif (node.full_name, counts) == ("Identity", (1, 1)) and node.inputs[0] in initializers:
            body.constants[node.outputs[0]] = body.constants[node.inputs[0]]
            initializers.add(node.outputs[0])
        else:
            kept.append(node)
    body.nodes = kept
    return initializers


def _take_weights(body: Body, initializers: set[str], library: Library) -> dict[str, Weight]:
    """The float initializers that are read, but for scalars and those that decide a shape."""
    is_fixed = defaultdict[str, bool](bool)
    for node in body.all_nodes():
        rule = library.rule_for(node)
        for at, name in enumerate(node.inputs):
            is_fixed[name] |= bool(rule and rule.is_fixed(at))
    names = (initializers & is_fixed.keys()) - _deciding(body, library)
    weights = {
        name: Weight(x, not is_fixed[name])
        for name, x in body.constants.items()
        if name in names and x.dtype in FLOATS and x.ndim and x.size
    }
    body.constants = {name: x for name, x in body.constants.items() if name not in weights}
    return weights


def _deciding(body: Body, library: Library) -> set[str]:
    """The values that are needed while tracing, and those that alone compute them."""
    nodes = [x for x in body.all_nodes() if x.full_name not in ("Shape", "Size")]
    varying, deciding = {*body.inputs}, set[str]()
    for node in nodes:
        if node.bodies or varying.intersection(node.inputs):
            varying.update(node.outputs)
    for node in reversed(nodes):
        rule, is_needed = library.rule_for(node), any(x in deciding for x in node.outputs if x)
        for at, name in enumerate(node.inputs):
            if name not in varying and (is_needed or (rule and rule.needs_value(at))):
                deciding.add(name)
    return deciding
