"""A model as a Cell runs it: its inputs, which of its weights train, and its layers."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from sporec._importing.graph import Graph, Layers, Parameters, Weight, refuse_operators
from sporec._importing.mindir.inputs import filled, flattened, form_of
from sporec._importing.mindir.layers import claim_layers
from sporec._importing.mindir.model import CALL, Model, parsed
from sporec._importing.mindir.operators import Lacking, compute_of
from sporec._importing.mindir.running import Run
from sporec._importing.mindir.uses import Uses
from sporec._importing.mindir.values import Unreadable, leaves_of
from sporec.common.tensor import Tensor
from sporec_dialects.tensors import FLOATS


class MindirGraph(Graph):
    def __init__(self, path: Path) -> None:
        proto = parsed(path)
        self._model = model = Model(proto, path)
        refuse_operators(_resolve(model))
        self._form = tuple(map(form_of, proto.graph.input))
        self.path, self.inputs = path, [leaf.input for leaf in leaves_of(self._form)]
        self.outputs = [f"output{at}" for at in range(_count_of_outputs(model))]
        self.is_quantized = any(x.operator.startswith("FakeQuantPer") for x in model.nodes())
        uses = Uses(model)
        self.weights = {
            name: Weight(x, x.dtype in FLOATS and name not in uses.state)
            for name, x in model.arrays.items()
        }
        self._makers = claim_layers(model, uses)

    def flattened(self, given: Sequence[Any]) -> list[Any]:
        return flattened(self._form, given)

    def layers(self, parameters: Parameters) -> Layers:
        return {name: make(parameters) for name, make in self._makers.items()}

    def run(self, inputs: Sequence[Tensor], parameters: Parameters, layers: Layers) -> Any:
        return Run(self._model, parameters, layers).result(filled(self._form, iter(inputs)))


def _count_of_outputs(model: Model) -> int:
    """Nested ones count, and None does not."""
    main = model.functions[model.main]
    counts = {name: sum(y is not None for y in leaves_of(x)) for name, x in model.constants.items()}
    for node in main.nodes:
        is_tuple = node.operator in ("MakeTuple", "make_list")
        parts = [counts.get(name, 1) for name in node.inputs]
        counts[node.output] = sum(parts) if is_tuple else len(leaves_of(node.declared))
    return counts.get(main.output, 1)


def _resolve(model: Model) -> Iterator[str]:
    """Gives each node what computes it, and names what there is nothing for."""
    for node in model.nodes():
        try:
            if node.operator != CALL:
                node.compute = compute_of(node, model.constants)
        except Lacking as lacking:
            yield str(lacking)
        for x in leaves_of(tuple(map(model.constants.get, node.inputs))):
            if isinstance(x, Unreadable):
                yield f"{node.operator} of a {x.kind}"
