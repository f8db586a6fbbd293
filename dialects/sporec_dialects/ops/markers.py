"""Ops that give their operand back, and tell a pass something."""

from collections.abc import Sequence
from dataclasses import replace

from sporec_dialects.graph import Value
from sporec_dialects.index import Indices
from sporec_dialects.mesh import Layout, check_slices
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
    """Its operand, through which no derivative passes."""

    def varies_with(self, position: int) -> bool:
        return False

    def decompose(self, x: Value) -> Value:
        return x


class Shard(_Identity, Composite, name="shard"):
    """Asks that an operand or result of a user's op be cut into that many `slices` on each axis.

    The marks of one call share a `number`, and the ops between them follow them. A result may
    have no `slices`. A `layout` also says which mesh axes make the cuts.
    """

    number: int
    slices: Ints
    is_result: bool = False
    is_one_op: bool = False  # all its operands must then fit one mesh, unlike those of a Cell
    layout: Layout = ()

    def infer(self, x: TensorType) -> TensorType:
        if self.slices or not self.is_result:
            check_slices(x.shape, self.slices)
        return x

    def decompose(self, x: Value) -> Value:
        return x

    def batched(
        self, size: int, operands: Sequence[Value], mapped: Sequence[bool]
    ) -> Sequence[Value]:
        slices = (1, *self.slices) if self.slices or not self.is_result else ()
        return [replace(self, slices=slices, layout=self.layout and ((), *self.layout))(*operands)]


class Watch(_Identity, Steering, name="watch"):
    """A variable for `Grad`, distinct from every other use of the same tensor."""

    pure = False

    def plain(self, x: Value) -> Sequence[Value]:
        return [x]


class WatchRows(Watch, name="watch_rows"):
    """Follows a lookup. The table's gradient is then that of these rows, and not a dense one."""


class Afresh(_Identity, View, name="afresh"):
    """What is computed from the result is never merged with the same work on the operand.

    As a view, it lasts until kernels are formed and costs nothing in them.
    """

    pure = False

    def source(self, index: Indices, x: TensorType) -> Indices:
        return index


class Materialize(_Identity, name="materialize"):
    """Makes a view real: the result is stored, row-major."""

    may_be_precomputed = False  # kernels rely on its layout: a matmul reads the padding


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
