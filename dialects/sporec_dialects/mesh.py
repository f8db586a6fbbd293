"""Devices as a mesh, and how a tensor lies on it.

A mesh is the sizes of some axes. A rank's digits in those sizes, major first, are its coordinates.
"""

import math
from collections.abc import Iterable

from sporec_dialects.errors import require
from sporec_dialects.tensors import Ints

MAX_DEVICES = 4096

Layout = tuple[Ints, ...]
"""For each dimension, the mesh axes that cut it into equal slices, major first.

Along every other axis the tensor is repeated.
"""


def mesh_of(devices: int) -> Ints:
    """One axis for each prime factor, the largest first."""
    primes, factor = [], 2
    while devices > 1:
        while devices % factor == 0:
            primes.append(factor)
            devices //= factor
        factor += 1
    return tuple(reversed(primes))


def parts(mesh: Ints, axes: Iterable[int]) -> int:
    return math.prod([mesh[axis] for axis in axes])


def slices_of(mesh: Ints, layout: Layout) -> Ints:
    return tuple([parts(mesh, axes) for axes in layout])


def slice_shape(mesh: Ints, shape: Ints, layout: Layout) -> Ints:
    return tuple([size // parts(mesh, axes) for size, axes in zip(shape, layout, strict=True)])


def whole_shape(mesh: Ints, shape: Ints, layout: Layout) -> Ints:
    return tuple([size * parts(mesh, axes) for size, axes in zip(shape, layout, strict=True)])


def whole(rank: int) -> Layout:
    return ((),) * rank


def by_batch(mesh: Ints, rank: int) -> Layout:
    """Rank r holds share r of the first dimension."""
    return (tuple(range(len(mesh))), *whole(rank - 1)) if rank else ()


def axes_for(mesh: Ints, count: int, free: Iterable[int]) -> Ints | None:
    """The first of the free axes that make `count` slices."""
    taken = []
    for axis in free:
        if count % mesh[axis] == 0:
            taken.append(axis)
            count //= mesh[axis]
    return tuple(taken) if count == 1 else None


def layout_for(mesh: Ints, slices: Ints) -> Layout | None:
    """Takes axes in order. None if the counts' product does not divide the devices."""
    free, layout = list(range(len(mesh))), []
    for count in slices:
        if (axes := axes_for(mesh, count, free)) is None:
            return None
        layout.append(axes)
        free = [axis for axis in free if axis not in axes]
    return tuple(layout)


def check_mesh_axes(mesh: Ints, axes: Iterable[int]) -> None:
    axes = list(axes)
    is_possible = min(mesh, default=1) >= 1 and math.prod(mesh) <= MAX_DEVICES
    require(is_possible, f"needs a mesh of 1 to {MAX_DEVICES} devices, got {list(mesh)}")
    require(
        len(set(axes)) == len(axes) and all(0 <= axis < len(mesh) for axis in axes),
        f"needs distinct axes of the mesh {list(mesh)}, got {axes}",
    )


def check_slices(shape: Ints, slices: Ints) -> None:
    shown = f"the shape {list(shape)} by the strategy {list(slices)}"
    require(len(shape) == len(slices), f"cannot split {shown}: it needs {len(shape)} counts")
    for size, count in zip(shape, slices, strict=True):
        require(
            count >= 1 and size % count == 0,
            f"cannot split {shown}: {count} does not divide {size}",
        )


def check_layout(mesh: Ints, shape: Ints, layout: Layout) -> None:
    check_mesh_axes(mesh, (axis for axes in layout for axis in axes))
    check_slices(shape, slices_of(mesh, layout))
