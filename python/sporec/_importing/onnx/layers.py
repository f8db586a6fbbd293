"""Finds the nodes that can be our own layers, which quantization then converts."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from sporec._importing import layers
from sporec._importing.graph import Parameters, Weight
from sporec._importing.onnx.model import Body, Node
from sporec._importing.onnx.operators.windows import window_of

Maker = Callable[[Parameters], Any]


def claim_layers(body: Body, weights: dict[str, Weight]) -> dict[str, Maker]:
    """A layer has a weight of its own, which for a dense one is turned to [outputs, inputs]."""
    reads = Counter([*body.outputs, *(name for x in body.all_nodes() for name in x.inputs)])
    makers = {}
    for number, node in enumerate(body.nodes, 1):
        own = [name for name in node.inputs[1:] if name]
        is_own = own and all(name in weights and reads[name] == 1 for name in own)
        if not (is_own and own[0] == node.inputs[1] and len(node.outputs) == 1):
            continue
        weight, bias = own[0], own[1] if len(own) > 1 else ""
        if node.full_name == "Conv":
            make = _conv2d(node, weight, bias, weights)
        else:
            make = _dense(node, weight, bias, weights) if node.full_name in _PRODUCTS else None
        if make:
            node.layer = f"{node.operator.lower()}{number}"
            makers[node.layer] = make
    return makers


_PRODUCTS = "Gemm", "MatMul"


def _conv2d(node: Node, weight: str, bias: str, weights: dict[str, Weight]) -> Maker | None:
    settings, shape = dict(node.attributes), weights[weight].array.shape
    group, sizes = settings.pop("group", 1), settings.pop("kernel_shape", shape[2:])
    if len(shape) != 4 or sizes != shape[2:] or settings.get("auto_pad") == "SAME_LOWER":
        return None
    window = window_of(None, sizes, **settings)
    return lambda given: layers.conv2d(given[weight], given.get(bias), window, group)


def _dense(node: Node, weight: str, bias: str, weights: dict[str, Weight]) -> Maker | None:
    settings, array = {"alpha": 1, "beta": 1, "transA": 0} | node.attributes, weights[weight].array
    array = array if settings.pop("transB", 0) else array.T
    is_plain = array.ndim == 2 and settings == {"alpha": 1, "beta": 1, "transA": 0}
    if not is_plain or (bias and weights[bias].array.shape != array.shape[:1]):
        return None
    weights[weight] = weights[weight]._replace(array=np.ascontiguousarray(array))
    return lambda given: layers.dense(given[weight], given.get(bias))
