"""Cuts a lowered function where its weights have become integers, so that only those are saved."""

from collections.abc import Mapping

from sporec_dialects import Function, Value
from sporec_dialects.graph import closed, nodes_behind
from sporec_dialects.interpreter import interpret
from sporec_dialects.tensors import Array
from sporec_passes.steadiness import steady_values
from sporec_passes.storing import unviewed


def weight_names(function: Function) -> dict[Value, str]:
    """Each value that depends only on constant weights, with the name of the largest."""
    steady = steady_values(function, in_loops=False)
    weights = {function.arguments[at]: name for at, name in function.parameters.items()}
    largest = {x: x for x in weights if x in steady}
    for node in function.nodes():
        sources = [largest[x] for x in node.operands if x in largest]
        if sources and node.results[0] in steady:
            largest |= dict.fromkeys(node.results, max(sources, key=lambda x: x.type.size))
    return {value: weights[weight] for value, weight in largest.items()}


def deployed(function: Function, weights: Mapping[int, Array]) -> tuple[Function, dict[int, Array]]:
    """The function with what it computes from constant weights as its weights, and their values."""
    names, old = weight_names(function), function.arguments

    def is_saved(x: Value) -> bool:
        """A view that repeats elements is made again."""
        return x in names and x.type.size <= unviewed(x).type.size

    nodes = nodes_behind(function.results, is_saved)
    read = [*(x for node in nodes for x in node.operands), *function.results]
    saved, constant = [*dict.fromkeys(filter(is_saved, read))], [x for x in old if x in names]
    arrays = {old[at]: array for at, array in weights.items()}
    made = interpret(Function("weights", constant, saved), [arrays[x] for x in constant])
    arrays.update(zip(saved, made, strict=True))

    new = [*(x for x in old if x not in names), *saved]
    names |= {old[at]: name for at, name in function.parameters.items()}
    cut = closed(function.name, new, nodes, function.results)
    cut.parameters = {at: names[x] for at, x in enumerate(new) if x in names}
    cut.updates = {result: new.index(old[at]) for result, at in function.updates.items()}
    return cut, {at: arrays[new[at]] for at in cut.parameters}
