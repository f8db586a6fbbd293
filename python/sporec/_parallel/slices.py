"""A rank's slice of a parameter, and data that is made only once its slice is known."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from sporec._state import serials
from sporec._terms import Term
from sporec_dialects import TensorType
from sporec_dialects.mesh import Layout, parts, slice_shape, slices_of, whole
from sporec_dialects.tensors import Array, Ints
from sporec_runtime._collectives import Box, box_of


class Placement(NamedTuple):
    mesh: Ints
    layout: Layout
    shape: Ints  # of the whole
    rank: int

    @staticmethod
    def of_whole(shape: Ints) -> "Placement":
        return Placement((), whole(len(shape)), shape, 0)

    @property
    def devices(self) -> int:
        return math.prod(self.mesh)

    @property
    def is_split(self) -> bool:
        return self.slice_shape != self.shape

    @property
    def slice_shape(self) -> Ints:
        return slice_shape(self.mesh, self.shape, self.layout)

    @property
    def box(self) -> Box:
        return box_of(self.mesh, self.layout, self.shape, self.rank)

    def __str__(self) -> str:
        slices = list(slices_of(self.mesh, self.layout))
        return f"the slice of rank {self.rank} of {self.devices} under the strategy {slices}"

    def as_device_matrix(self) -> tuple[list[int], list[Any]]:
        """MindSpore's form. It counts axes from the right, and has a tuple where several cut."""
        runs: list[Ints] = []
        for axis in range(len(self.mesh)):
            follows = any((axis - 1, axis) in pairwise(axes) for axes in self.layout)
            is_idle = {axis - 1, axis}.isdisjoint(sum(self.layout, ()))
            runs.append((*runs.pop(), axis) if runs and (follows or is_idle) else (axis,))
        numbers = {run[0]: len(runs) - 1 - at for at, run in enumerate(runs)}
        cuts = [tuple(numbers[a] for a in axes if a in numbers) or (-1,) for axes in self.layout]
        return [parts(self.mesh, run) for run in runs], [c if c[1:] else c[0] for c in cuts]


def whole_box(shape: Ints) -> Box:
    return tuple(slice(0, size) for size in shape)


class Deferred(Term):
    """Data that `make` gives, for any box of it, when it is first read. `make` can be pickled."""

    __slots__ = ("_array", "make")

    def __init__(self, type_: TensorType, make: Callable[[Box], Array]) -> None:
        super().__init__(type_)
        self.make: Callable[[Box], Array] | None = make
        self.version = next(serials)

    @property
    def array(self) -> Any:
        if self.make:
            self._array, self.make = self.make(whole_box(self.type.shape)), None
        return self._array

    @array.setter
    def array(self, array: Any) -> None:
        self._array = array


def part_of(term: Term, box: Box) -> Term:
    """A copy of that box of some data, which stays deferred if the data is."""
    if not (isinstance(term, Deferred) and (make := term.make)):
        return Term.of(np.array(term.data[box], order="C"))
    shape = tuple(side.stop - side.start for side in box)
    return Deferred(term.type._replace(shape=shape), partial(_within, make, box))


def _within(make: Callable[[Box], Array], box: Box, inner: Box) -> Array:
    pairs = zip(box, inner, strict=True)
    return make(tuple(slice(a.start + b.start, a.start + b.stop) for a, b in pairs))


def filled(value: Any, type_: TensorType) -> Term:
    """With a value that broadcasts to it."""
    make = partial(_repeated, np.asarray(value, type_.dtype), type_.shape)
    return Deferred(type_, make) if type_.shape else Term.of(np.array(value, type_.dtype))


def _repeated(value: Array, shape: Ints, box: Box) -> Array:
    return np.broadcast_to(value, shape)[box].copy()


def is_deferred(term: Term) -> bool:
    return isinstance(term, Deferred) and term.make is not None
