"""Ops that give their operand back, and tell a pass something."""

from collections.abc import Sequence

from sporec_dialects.graph import Value
from sporec_dialects.index import Indices
from sporec_dialects.notation import Notation, dimensions
from sporec_dialects.op import Composite, Op, Steering, View, check_counts
from sporec_dialects.tensors import Array, Ints, TensorType


class _Identity(Op):
    def infer(self, x: TensorType) -> TensorType:
        return x

    def evaluate(self, x: Array) -> Array:
        return x

    def notation(self, x: TensorType) -> Notation:
        shared = dimensions(x.shape)
        return Notation((shared,), shared)

    def jvp(self, position: int, tangent: Value, result: Value) -> Value | None:
        return tangent


class StopGradient(_Identity, Composite, name="stop_gradient"):
    def varies_with(self, position: int) -> bool:
        return False

    def decompose(self, x: Value) -> Value:
        return x


class Watch(_Identity, Steering, name="watch"):
    """A variable for `Grad`, distinct from every other use of the same tensor."""

    pure = False

    def plain(self, x: Value) -> Sequence[Value]:
        return [x]


class Afresh(_Identity, View, name="afresh"):
    """What is computed from the result is never merged with the same work on the operand.

    As a view, it lasts until kernels are formed and costs nothing in them.
    """

    pure = False

    def source(self, index: Indices, x: TensorType) -> Indices:
        return index


class Materialize(_Identity, name="materialize"):
    """Makes a view real: the result is stored, row-major."""


class Stage(_Identity, name="stage"):
    """A result of the kernel of that `number`, within one that runs several by tiles.

    A tile's number has digits of these `sizes`, each of which cuts one of that kernel's `axes`.
    """

    number: int
    sizes: Ints
    axes: Ints

    def infer(self, x: TensorType) -> TensorType:
        check_counts(len(self.sizes), 0, axes=self.axes)
        check_counts(len(self.sizes), 2, sizes=self.sizes)
        return x
