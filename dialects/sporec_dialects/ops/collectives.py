"""Ops that several ranks run together. The runtime's transport does each, by the op's name."""

import math
from dataclasses import KW_ONLY
from typing import Any

from sporec_dialects.errors import require
from sporec_dialects.graph import Value
from sporec_dialects.mesh import (
    Layout,
    check_mesh_axes,
    parts,
    whole_shape,
)
from sporec_dialects.op import Op, check_axes
from sporec_dialects.ops.reductions import UFUNCS
from sporec_dialects.tensors import I64, Array, Ints, TensorType


class Rank(Op, name="rank"):
    """The number of the process that runs it."""

    def infer(self) -> TensorType:
        return TensorType((), I64)

    def evaluate(self) -> Array:
        raise NotImplementedError("only a process has a rank")


class Collective(Op):
    """A group is the ranks that differ only along `axes` of the mesh, in the order of those axes.

    A derivative is that of the sum of all ranks' outputs.
    """

    _: KW_ONLY
    mesh: Ints
    axes: Ints
    ranks: Ints = ()
    """The processes that make the mesh, unless it is all of them in order."""
    bucket: int = 0
    """Those of one number above 0 travel as one message, while other work goes on."""
    pure = False
    may_be_precomputed = False  # other ranks have other operands

    @property
    def size(self) -> int:
        return parts(self.mesh, self.axes)

    @property
    def _group(self) -> dict[str, Any]:
        return {"mesh": self.mesh, "axes": self.axes, "ranks": self.ranks}

    def evaluate(self, x: Array) -> Array:
        raise NotImplementedError("one rank alone cannot compute a collective")

    def infer(self, x: TensorType) -> TensorType:
        check_mesh_axes(self.mesh, self.axes)
        count = math.prod(self.mesh)
        is_listed = len(set(self.ranks)) == len(self.ranks) == count and min(self.ranks) >= 0
        require(
            is_listed or not self.ranks, f"needs {count} distinct ranks, got {list(self.ranks)}"
        )
        return x

    def _joined(self, x: TensorType, axis: int) -> TensorType:
        check_axes((axis,), x.rank)
        return x._replace(shape=(*x.shape[:axis], x.shape[axis] * self.size, *x.shape[axis + 1 :]))

    def _split(self, x: TensorType, axis: int) -> TensorType:
        check_axes((axis,), x.rank)
        size, rest = divmod(x.shape[axis], self.size)
        require(not rest, f"cannot split axis {axis} of {x} among {self.size} ranks")
        return x._replace(shape=(*x.shape[:axis], size, *x.shape[axis + 1 :]))


class _Reducing(Collective):
    """Combines in the group's order. Half precision accumulates in f32."""

    kind: str

    def infer(self, x: TensorType) -> TensorType:
        require(self.kind in UFUNCS, f"knows {', '.join(UFUNCS)}, got {self.kind!r}")
        return super().infer(x)

    def _everywhere(self, result: Value) -> Value:
        return result

    def _summed(self, x: Value) -> Value:
        raise NotImplementedError

    def jvp(self, position: int, tangent: Value, result: Value) -> Value:
        """As in MindSpore, each of tied extremes takes the whole gradient."""
        if self.kind == "sum":
            return self._summed(tangent)
        (x,), everywhere = result.operands, self._everywhere(result)
        if self.kind != "prod":
            return self._summed(x.equals(everywhere).where(tangent, 0))
        # The others' product, with no division by zero.
        is_zero = x.equals(0)
        nonzero, own = is_zero.where(x.like(1), x), is_zero.cast(I64)
        product = AllReduce("prod", **self._group)(nonzero)
        is_alone = AllReduce("sum", **self._group)(own).equals(own)
        return self._summed(tangent * is_alone.where(product / nonzero, 0))


class AllReduce(_Reducing, name="all_reduce"):
    """Each rank gets its group's operands, combined by `kind`."""

    def _summed(self, x: Value) -> Value:
        return AllReduce("sum", **self._group)(x)

    def adjoint(self, position: int, cotangent: Value, x: Value) -> Value:
        return self._summed(cotangent)


class ReduceScatter(_Reducing, name="reduce_scatter"):
    """Each rank keeps its part of the combined tensor, along `axis`."""

    axis: int

    def infer(self, x: TensorType) -> TensorType:
        return self._split(super().infer(x), self.axis)

    def _everywhere(self, result: Value) -> Value:
        return AllGather(self.axis, **self._group)(result)

    def _summed(self, x: Value) -> Value:
        return ReduceScatter("sum", self.axis, **self._group)(x)

    def adjoint(self, position: int, cotangent: Value, x: Value) -> Value:
        return self._everywhere(cotangent)


class AllGather(Collective, name="all_gather"):
    """Each rank gets its group's operands, joined along `axis`."""

    axis: int

    def infer(self, x: TensorType) -> TensorType:
        return self._joined(super().infer(x), self.axis)

    def adjoint(self, position: int, cotangent: Value, x: Value) -> Value:
        return ReduceScatter("sum", self.axis, **self._group)(cotangent)


class AllToAll(Collective, name="all_to_all"):
    """Rank i gets part i along `split` from every rank, and joins them along `join`."""

    split: int
    join: int

    def infer(self, x: TensorType) -> TensorType:
        return self._joined(self._split(super().infer(x), self.split), self.join)

    def adjoint(self, position: int, cotangent: Value, x: Value) -> Value:
        return AllToAll(self.join, self.split, **self._group)(cotangent)


class BroadcastFrom(Collective, name="broadcast_from"):
    """The operand of the group's member number `root`. As in MindSpore, a gradient stays local."""

    root: int

    def infer(self, x: TensorType) -> TensorType:
        super().infer(x)
        require(0 <= self.root < self.size, f"needs a root below {self.size}, got {self.root}")
        return x

    def jvp(self, position: int, tangent: Value, result: Value) -> Value:
        return tangent


class Exchange(Collective, name="exchange"):
    """From a slice in one layout to a slice in another. A rank receives only what it lacks.

    The whole tensor may be reshaped on the way. `axes` are those of `source`. Only partitioning
    makes these, so the derivative is that of the one tensor that the ranks hold together.
    """

    source: Layout
    target: Layout
    shape: Ints

    @staticmethod
    def on(mesh: Ints, source: Layout, target: Layout, shape: Ints) -> "Exchange":
        return Exchange(source, target, shape, mesh=mesh, axes=tuple(sorted(sum(source, ()))))

    def infer(self, x: TensorType) -> TensorType:
        super().infer(x)
        own = sorted(sum(self.source, ()))
        require(own == list(self.axes), f"needs the source's axes {own}, got {list(self.axes)}")
        check_mesh_axes(self.mesh, sum(self.target, ()))
        ranks = len(self.source), len(self.target)
        require(ranks == (x.rank, len(self.shape)), "needs layouts with an entry for each axis")
        old = whole_shape(self.mesh, x.shape, self.source)
        new = whole_shape(self.mesh, self.shape, self.target)
        require(math.prod(old) == math.prod(new), f"cannot reshape {list(old)} to {list(new)}")
        return x._replace(shape=self.shape)

    def adjoint(self, position: int, cotangent: Value, x: Value) -> Value:
        return Exchange.on(self.mesh, self.target, self.source, x.shape)(cotangent)
