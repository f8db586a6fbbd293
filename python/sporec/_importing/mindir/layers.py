"""Finds the nodes that can be our own layers, which quantization then converts."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from sporec import nn
from sporec._importing import layers
from sporec._importing.graph import Parameters
from sporec._importing.mindir.enums import decoded
from sporec._importing.mindir.model import Function, Model, Node
from sporec._importing.mindir.operators import settings_of
from sporec._importing.mindir.uses import Uses
from sporec._importing.mindir.values import Declared
from sporec.ops._windows import Window
from sporec_dialects.tensors import FLOATS

Maker = Callable[[Parameters], nn.Cell]

_GEOMETRY = "kernel_size", "stride", "pad_mode", "pad", "dilation"
_EXT_SETTINGS = "stride", "padding", "dilation", "groups"


def claim_layers(model: Model, uses: Uses) -> dict[str, Maker]:
    """Replaces each run of nodes that is a layer by one node that calls it."""
    searches = (_Search(model, function, uses) for function in model.functions.values())
    return {name: make for search in searches for name, make in search.claimed().items()}


class _Search:
    """What passes between a layer's nodes is read by nothing else."""

    def __init__(self, model: Model, function: Function, uses: Uses) -> None:
        self._model, self._function, self._uses = model, function, uses
        self._reads = Counter(function.reads())
        self._readers = {name: node for node in function.nodes for name in node.inputs}
        self._chain: list[Node] = []

    def claimed(self) -> dict[str, Maker]:
        makers, absorbed = {}, set[Node]()
        for node in self._function.nodes:
            self._chain = [node]
            if node.operator in _FINDERS and (make := _FINDERS[node.operator](self, node)):
                node.layer = f"{'conv' if 'Conv' in node.operator else 'dense'}{node.number}"
                node.inputs, node.output = node.inputs[:1], self._chain[-1].output
                makers[node.layer] = make
                absorbed.update(self._chain[1:])
        self._function.nodes = [node for node in self._function.nodes if node not in absorbed]
        return makers

    def _weight(self, name: str, rank: int, size: int | None = None) -> str:
        """Its name as a parameter, or "" if it is no such weight."""
        if not (own := self._uses.steady_weight(name)):
            return ""
        array = self._model.arrays[own]
        fits = array.ndim == rank and array.size and size in (None, len(array))
        return own if fits and array.dtype in FLOATS else ""

    def _constants(self, node: Node, first: int, *names: str) -> list[Any]:
        """Its settings, which are its inputs from the `first` on, or else its attributes."""
        if node.has_setting_inputs:
            values = [self._model.constants.get(x, ...) for x in node.inputs[first:]]
        else:
            values = [*map(settings_of(node, [*names]).get, names)]
        return [decoded(name, x) for name, x in zip(names, values, strict=False)]

    def _next(self, last: Node, operator: str) -> Node | None:
        node = self._readers.get(last.output) if self._reads[last.output] == 1 else None
        is_next = node and node.operator == operator and node.inputs[0] == last.output
        return node if is_next and node and len(node.inputs) > 1 else None

    def _added_bias(self, size: int) -> str:
        node = self._next(self._chain[-1], "BiasAdd")
        if not node or self._constants(node, 2, "data_format") not in (["NCHW"], [None]):
            return ""
        if bias := self._weight(node.inputs[1], 1, size):
            self._chain.append(node)
        return bias

    def _given_bias(self, node: Node, size: int) -> str | None:
        """None if it is an input that a layer cannot have."""
        if len(node.inputs) < 3 or self._model.constants.get(node.inputs[2], ...) is None:
            return ""
        return self._weight(node.inputs[2], 1, size) or None

    def dense(self, node: Node) -> Maker | None:
        if len(node.inputs) < 2 or not (weight := self._weight(node.inputs[1], 2)):
            return None
        size, bias = len(self._model.arrays[weight]), None
        if node.operator == "Dense":
            bias = self._given_bias(node, size)
        elif self._constants(node, 2, "transpose_a", "transpose_b") == [False, True]:
            bias = self._added_bias(size)
        if bias is None:
            return None
        return lambda given: layers.dense(given[weight], given.get(bias))

    def conv2d(self, node: Node) -> Maker | None:
        if len(node.inputs) < 2 or not (weight := self._weight(node.inputs[1], 4)):
            return None
        if isinstance(node.declared, Declared) and len(node.declared.shape) == 3:
            return None  # one image without a batch, which our layer does not take
        size, _, *sizes = self._model.arrays[weight].shape
        geometry: list[Any]
        if node.operator == "Conv2DExt":
            stride, padding, dilation, group = self._constants(node, 3, *_EXT_SETTINGS)
            bias, geometry = self._given_bias(node, size), [sizes, stride, "pad", padding, dilation]
        else:
            names = *_GEOMETRY, "group", "data_format", "out_channel", "mode"
            *geometry, group, layout, _, _ = self._constants(node, 2, *names)
            bias = self._added_bias(size) if layout == "NCHW" else None
        if bias is None or any(x is None or x is ... for x in (*geometry, group)):
            return None
        if not isinstance(group, int) or group < 1 or size % group:
            return None
        window, norm = Window.of(2, *geometry), self._batch_norm(size)

        def make(given: Parameters) -> nn.Cell:
            conv = layers.conv2d(given[weight], given.get(bias), window, group)
            return layers.in_sequence(conv, norm(given)) if norm else conv

        return make if window.sizes == tuple(sizes) else None

    def _batch_norm(self, size: int) -> Maker | None:
        """One for inference. Beside its convolution, it can be folded into that."""
        node = self._next(self._chain[-1], "BatchNorm")
        if not node or not (item := self._next(node, "TupleGetItem")):
            return None
        weights = [self._weight(name, 1, size) for name in node.inputs[1:5]]
        settings = self._constants(node, 5, "is_training", "epsilon", "momentum", "data_format")
        is_first = self._model.constants.get(item.inputs[1]) == 0
        match settings:
            case [False, float(epsilon), float(momentum), "NCHW"] if is_first and all(weights):
                self._chain += [node, item]
                return lambda given: layers.batch_norm(
                    [given[x] for x in weights], epsilon, momentum
                )
        return None


_FINDERS = {
    **dict.fromkeys(("MatMul", "Dense"), _Search.dense),
    **dict.fromkeys(("Conv2D", "Conv2DExt"), _Search.conv2d),
}
