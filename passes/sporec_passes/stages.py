"""A kernel that runs several others, one tile of each after another.

Its function is theirs, joined. An `ms.stage` marks each of their results.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sporec_dialects import Function, TensorType, Value, ops
from sporec_dialects.graph import closed, nodes_behind
from sporec_dialects.index import Variable
from sporec_passes.arena import Arena, aligned
from sporec_passes.kernel import Kernel, Window


class Stage(NamedTuple):
    kernel: Kernel
    values: Sequence[Value]  # that its buffers hold


def is_staged(function: Function) -> bool:
    return isinstance(function.results[0].op, ops.Stage)


def split(function: Function) -> Iterator[tuple[ops.Stage, Function, list[Value], list[Value]]]:
    """Each stage in order: its mark, its own function, and the values that it reads and writes."""
    marked: dict[ops.Stage, list[Value]] = {}
    for node in function.nodes():
        if isinstance(node.op, ops.Stage):
            marked.setdefault(node.op, []).append(node.result)
    for op in sorted(marked, key=lambda op: op.number):
        outputs = [value.operands[0] for value in marked[op]]
        nodes = nodes_behind(outputs, lambda value: isinstance(value.op, ops.Stage))
        inside = set(nodes)
        read = [*(x for node in nodes for x in node.operands), *outputs]
        inputs = [*dict.fromkeys(x for x in read if x.node not in inside)]
        yield op, closed("stage", inputs, nodes, outputs), inputs, marked[op]


def stages_of(function: Function) -> tuple[list[Variable], list[Stage]]:
    """The digits of a tile's number, and the stages. Only tiles of the inner values are kept."""
    parts = list(split(function))
    grid = [Variable(size) for size in parts[0][0].sizes]
    windows: dict[Value, Window] = {}
    stages = []
    for op, body, inputs, outputs in parts:
        digits = list(zip(grid, op.axes, strict=True))
        for at, value in enumerate(outputs, len(inputs)):
            if value not in function.results:
                windows[value] = [
                    (s, digit.extent) for digit, s in Kernel(body, digits).tile_of(at)
                ]
        values = [*inputs, *outputs]
        own = {at: windows[value] for at, value in enumerate(values) if value in windows}
        stages.append(Stage(Kernel(body, digits, own), values))
    return grid, stages


def inner_values(function: Function, stages: Sequence[Stage]) -> list[list[Value]]:
    """For each stage, those of its buffers that only pass between stages."""
    outer = {*function.arguments, *function.results}
    return [[x for x in stage.values if x not in outer] for stage in stages]


def tile_places(
    inner: Sequence[Sequence[Value]], tiles: int
) -> tuple[dict[Value, tuple[int, TensorType]], int]:
    """Where in scratch each inner value's tile starts, and the bytes that they take together."""
    last = {value: at for at, values in enumerate(inner) for value in values}
    arena, places = Arena(), dict[Value, tuple[int, TensorType]]()
    for at, values in enumerate(inner):
        for value in values:
            if value not in places:
                tile = TensorType((value.type.size // tiles,), value.dtype)
                places[value] = arena.allocate(tile.nbytes, at, last[value]), tile
    return places, aligned(max((at + tile.nbytes for at, tile in places.values()), default=0))
