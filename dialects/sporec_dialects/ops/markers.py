"""Ops that give their operand back, and tell a pass something."""

from sporec_dialects.graph import Value
from sporec_dialects.notation import Notation, dimensions
from sporec_dialects.op import Composite, Op
from sporec_dialects.tensors import Array, TensorType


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
    def jvp(self, position: int, tangent: Value, result: Value) -> None:
        return None

    def decompose(self, x: Value) -> Value:
        return x


class Watch(_Identity, name="watch"):
    """A variable for `Grad`, distinct from every other use of the same tensor."""

    pure = False


class Materialize(_Identity, name="materialize"):
    """Makes a view real: the result is stored, row-major."""
