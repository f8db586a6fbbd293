"""Values whose transposes and broadcasts are put off until a step needs them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from sporec._exporting.vocabulary import Var
from sporec_dialects.tensors import Ints

Frame = tuple[int | None, ...]
"""The axis of a value that each axis of a tensor holds. One of size 1 may hold none."""


class Laid(NamedTuple):
    """A value of `shape`, which repeats `var` along the axes that it lacks or has once."""

    var: Var
    frame: Frame
    shape: Ints

    @staticmethod
    def of(var: Var, order: Sequence[int] | None = None) -> "Laid":
        order = range(var.type.rank) if order is None else order
        return Laid(var, tuple(order), tuple(var.shape[order.index(a)] for a in sorted(order)))

    @property
    def held(self) -> dict[int, int]:
        """The sizes of the axes that it really has, in their order."""
        pairs = zip(self.frame, self.var.shape, strict=True)
        return {axis: size for axis, size in pairs if axis is not None and size != 1}

    @property
    def order(self) -> Ints:
        """All axes, in an order that needs no transpose."""
        named, every = [axis for axis in self.frame if axis is not None], range(len(self.shape))
        if named == sorted(named):
            return tuple(every)
        return (*(axis for axis in every if axis not in named), *named)

    def relabelled(self, axes: dict[int, int], shape: Ints) -> "Laid":
        frame = tuple(None if axis is None else axes.get(axis) for axis in self.frame)
        return Laid(self.var, frame, shape)

    def arranged(self, frame: Sequence[int | None]) -> Var:
        """With those axes, each of size 1 if the value repeats along it."""
        held, var = self.held, self.var
        sizes = [1 if axis is None else held.get(axis, 1) for axis in frame]
        if [*held] == [axis for axis in frame if axis in held]:
            return var.reshape(sizes)
        if var.type.rank != len(frame):
            var = var.reshape([1] * (len(frame) - len(held)) + [*held.values()])
        places = dict(zip(held, (at for at, n in enumerate(var.shape) if n != 1), strict=True))
        ones = (at for at, size in enumerate(var.shape) if size == 1)
        return var.transpose(tuple(places[a] if a in places else next(ones) for a in frame))

    def whole(self, order: Sequence[int] | None = None) -> Var:
        """With every element, and its axes in that order, or else in their own."""
        order = range(len(self.shape)) if order is None else order
        var, shape = self.arranged(order), tuple(self.shape[axis] for axis in order)
        return var if var.shape == shape else var.step("Expand", shape)


def combined(formula: Callable[..., Var], operands: Sequence[Laid]) -> Laid:
    """An elementwise formula, in the layout of its largest operand that is computed."""
    leader = max(operands, key=lambda x: (len(x.held), x.var.data is None, x.var.type.rank))
    needed = {axis for x in operands for axis in x.held}
    frame: Frame = leader.frame if needed <= {*leader.frame} else leader.order

    def aligned(x: Laid) -> Var:
        last = frame[max(len(frame) - x.var.type.rank, 0) :]
        return x.arranged(last if x.held.keys() <= {*last} else frame)

    result = formula(*map(aligned, operands))
    return Laid(result, frame[len(frame) - result.type.rank :], leader.shape)
