"""Turns QuantizeLinear and DequantizeLinear into fake-quant, which can be lowered to integers."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sporec._importing.onnx.model import Body, Node
from sporec_dialects.tensors import F32, I8, I32, I64, U8, Array, DType


class _Grid(NamedTuple):
    scale: Array
    zero: Array
    axis: int | None

    def equals(self, other: "_Grid | None") -> bool:
        if other is None or self.axis != other.axis:
            return False
        return np.array_equal(self.scale, other.scale) and np.array_equal(self.zero, other.zero)

    def values(self, codes: Array) -> Array:
        shape = [1] * codes.ndim
        if self.axis is not None:
            shape[self.axis] = -1
        steps = codes.astype(I64) - self.zero.reshape(shape)
        return steps.astype(F32) * self.scale.reshape(shape)

    def rounding(self, node: Node, source: str, is_narrow: bool = False) -> Node:
        zero = self.zero.astype(F32) - np.iinfo(self.zero.dtype).min  # as codes start at 0
        attributes = {"step": self.scale, "zero": zero, "axis": self.axis, "is_narrow": is_narrow}
        return Node("FakeQuant", "sporec", [source], node.outputs, attributes, node.proto)


def _grid_of(node: Node, body: Body, dtype: DType = U8) -> _Grid | None:
    """If its scale and its zero point are constants of float32 and of 8 or 32 bits."""
    names, settings = [name for name in node.inputs[1:] if name], node.attributes
    is_plain = not any(settings.get(x) for x in ("block_size", "output_dtype", "precision"))
    if not (is_plain and names and len(node.outputs) == 1 and {*names} <= body.constants.keys()):
        return None
    scale, *zeros = (body.constants[name] for name in names)
    zero = zeros[0] if zeros else np.zeros(scale.shape, dtype)
    is_usual = scale.dtype == F32 and zero.dtype in (I8, U8, I32) and scale.size == zero.size
    if not (is_usual and scale.ndim <= 1 and np.all((scale > 0) & (scale < np.inf))):
        return None
    if scale.size == 1:
        return _Grid(scale.reshape(()), zero.reshape(()), None)
    return _Grid(scale, zero, settings.get("axis", 1))


def merge_pairs(body: Body, initializers: set[str]) -> bool:
    """Says whether a pair was found. A stored weight's codes become its float values."""
    makers = {name: node for node in body.nodes for name in node.outputs}
    reads = Counter([*body.outputs, *(name for x in body.all_nodes() for name in x.inputs)])
    is_found = False
    for at, node in enumerate(body.nodes):
        if node.full_name != "DequantizeLinear" or not node.inputs:
            continue
        source, maker = node.inputs[0], makers.get(node.inputs[0])
        if source in initializers and reads[source] == 1:
            body.nodes[at] = _of_weight(node, body)
        elif maker and maker.full_name == "QuantizeLinear" and (grid := _grid_of(maker, body)):
            is_pair = grid.zero.dtype != I32 and grid.equals(_grid_of(node, body, grid.zero.dtype))
            if is_pair and (grid.axis is None or maker.inputs[0] in initializers):
                body.nodes[at], is_found = grid.rounding(node, maker.inputs[0]), True
                reads[source] -= 1
    is_spent = (x.full_name == "QuantizeLinear" and not reads[x.outputs[0]] for x in body.nodes)
    body.nodes = [x for x, spent in zip(body.nodes, is_spent, strict=True) if not spent]
    return is_found


def _of_weight(node: Node, body: Body) -> Node:
    codes = body.constants[source := node.inputs[0]]
    if not (grid := _grid_of(node, body, codes.dtype)) or codes.dtype != grid.zero.dtype:
        return node
    if grid.axis is not None and codes.shape[grid.axis :][:1] != grid.scale.shape:
        return node  # whose rule says what is wrong
    body.constants[source] = grid.values(codes)
    if codes.dtype == I32:  # a bias
        return replace(node, operator="Identity", inputs=[source], attributes={})
    is_narrow = codes.dtype == I8 and not grid.zero.any() and bool(np.all(codes > -128))
    return grid.rounding(node, source, is_narrow)
