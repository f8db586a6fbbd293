"""Moves a tensor straight from its layout before a reshape to its layout after it.

Neither may be a layout in the other shape. Two redistributions around the reshape then move more
than the devices lack.
"""

import math
from collections import Counter

import numpy as np

from sporec_dialects import ops
from sporec_dialects.mesh import Layout, parts
from sporec_dialects.tensors import Ints
from sporec_passes.parallel.routes import traffic
from sporec_passes.parallel.sites import Edge, Sites

_MOST_RUNS = 1 << 22  # that it counts through, to compare two layouts


def _strides(mesh: Ints, shape: Ints, layout: Layout) -> dict[int, int]:
    """For each mesh axis, after how many elements of the flat tensor its coordinate changes."""
    return {
        axis: math.prod(shape[dimension:]) // parts(mesh, axes[: at + 1])
        for dimension, axes in enumerate(layout)
        for at, axis in enumerate(axes)
    }


def _overlap(mesh: Ints, old: dict[int, int], new: dict[int, int]) -> float | None:
    """The share of the tensor that a device holds in both layouts, as a mean over devices."""
    moved = [axis for axis in old if old[axis] != new.get(axis, old[axis])]
    strides = [(each[axis], mesh[axis]) for axis in moved for each in (old, new)]
    run = math.gcd(*(stride for stride, _ in strides)) or 1
    period = math.lcm(*(stride * size for stride, size in strides))
    if period // run > _MOST_RUNS:
        return None
    starts, stays = np.arange(0, period, run), np.array(True)
    for axis in moved:
        stays = stays & ((starts // old[axis] - starts // new[axis]) % mesh[axis] == 0)
    return float(stays.mean()) / parts(mesh, old | new)


def _share(mesh: Ints, before: Edge, after: Edge) -> float:
    """What a device receives on the straight way, with the sums at either end."""
    ends = [(before.value.shape, before.source.side()), (after.value.shape, after.target.side())]
    overlap = _overlap(mesh, *(_strides(mesh, shape, side.layout) for shape, side in ends))
    if overlap is None:
        return math.inf
    total = 0.0
    for (shape, source), (_, target) in (ends, ends[::-1])[: 1 + after.is_differentiated]:
        total += traffic(mesh, shape, source, source.layout)[0]
        total += 1 / parts(mesh, sum(target.layout, ())) - overlap
    return total


def add_shortcuts(mesh: Ints, graph: Sites) -> None:
    """For each reshape with one reader, where the straight way moves fewer bytes."""
    readers = Counter(edge.value for edge in graph.edges)
    entering = {edge.target.site: edge for edge in graph.edges}
    for after in graph.edges:
        site, value = after.source.site, after.value
        is_reshape = site.node is value.node and isinstance(value.op, ops.Reshape)
        before = entering.get(site) if is_reshape and readers[value] == 1 else None
        if not before or before.value in graph.shortcuts or not value.type.size:
            continue
        around = before.share_moved(mesh) + after.share_moved(mesh)
        if around and (share := _share(mesh, before, after)) < around * (1 - 1e-9):
            graph.shortcuts[value] = share
