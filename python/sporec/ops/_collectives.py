"""Ops that a group of ranks runs together."""

from collections.abc import Sequence
from typing import Any, ClassVar

from sporec import _effects
from sporec._parallel.replicas import check_joined
from sporec._state import state
from sporec._tape import apply, public
from sporec._terms import record
from sporec.common.tensor import Tensor
from sporec.communication.management import GlobalComm, _members, get_rank
from sporec.ops._arguments import axis_of, choice
from sporec.ops._operands import tensor
from sporec.ops._primitive import Primitive
from sporec.ops._spellings import primitive
from sporec_dialects import DTypeError, ShapeError
from sporec_dialects import ops as core

WORLD = GlobalComm.WORLD_COMM_GROUP


@primitive("ReduceOp")
class ReduceOp:
    SUM, MAX, MIN, PROD = "sum", "max", "min", "prod"


def on_group(group: str, bucket: int = 0) -> dict[str, Any]:
    """The attributes of a collective among those ranks."""
    check_joined()
    ranks = _members(group)
    listed = () if ranks == _members(WORLD) else ranks
    return {"mesh": (len(ranks),), "axes": (0,), "ranks": listed, "bucket": bucket}


def together(op: core.Collective, x: Tensor) -> Tensor:
    op.infer(x._type)
    return apply(op, x) if op.size > 1 else Tensor(x)


class _Collective(Primitive):
    """The attribute `fusion` numbers a bucket, whose members are sent as one message."""

    fusion = 0
    _attr_names: tuple[str, ...] = ("group",)
    _kinds: ClassVar = (ReduceOp.SUM, ReduceOp.MAX, ReduceOp.MIN, ReduceOp.PROD)

    def __init__(self, group: str = WORLD) -> None:
        self.group, self.rank_size = group, len(_members(group))

    @property
    def rank(self) -> int:
        return get_rank(self.group)

    def _op(self, x: Tensor, **group: Any) -> core.Collective:
        raise NotImplementedError

    def _run(self, operands: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Other ranks count on this one, so it runs even if nothing here reads the results."""
        group = on_group(self.group, self.fusion)
        results = tuple(together(self._op(tensor(x), **group), x) for x in operands)
        if state.partitioning:  # where every rank runs the same program
            state.partitioning.collective = state.partitioning.collective or state.site
        elif group["mesh"] != (1,):
            keep, token = core.HostCall("keep", "", (_effects.TOKEN._type,)), _effects.TOKEN
            corners = [y.reshape(-1)[:1]._read() for y in results]
            _effects.pass_on({token: record(keep, [token._read(), *corners])[0]})
        return results


class _Reducing(_Collective):
    @public("a reduction over ranks")
    def __init__(self, op: str = ReduceOp.SUM, group: str = WORLD) -> None:
        super().__init__(group)
        choice(op, "op", self._kinds)
        self.add_prim_attr("op", op)


@primitive("AllReduce")
class AllReduce(_Reducing):
    def _op(self, x: Tensor, **group: Any) -> core.Collective:
        return core.AllReduce(self.attrs["op"], **group)

    @public("AllReduce")
    def __call__(self, input_x: Tensor) -> Tensor:
        return self._run([input_x])[0]


@primitive("ReduceScatter")
class ReduceScatter(_Reducing):
    """Each rank keeps its part of the first axis."""

    def _op(self, x: Tensor, **group: Any) -> core.Collective:
        return core.ReduceScatter(self.attrs["op"], 0, **group)

    @public("ReduceScatter")
    def __call__(self, input_x: Tensor) -> Tensor:
        return self._run([input_x])[0]


@primitive("AllGather")
class AllGather(_Collective):
    """Joins the ranks' tensors along the first axis."""

    def _op(self, x: Tensor, **group: Any) -> core.Collective:
        return core.AllGather(0, **group)

    @public("AllGather")
    def __call__(self, input_x: Tensor) -> Tensor:
        return self._run([input_x])[0]


@primitive("AlltoAll")
class AlltoAll(_Collective):
    @public("AlltoAll")
    def __init__(
        self, split_count: int, split_dim: int, concat_dim: int, group: str = WORLD
    ) -> None:
        super().__init__(group)
        if split_count != self.rank_size:
            raise ShapeError(
                f"needs the group's size, {self.rank_size}, as 'split_count', got {split_count}"
            )
        self.split_count, self.split_dim, self.concat_dim = split_count, split_dim, concat_dim

    def _op(self, x: Tensor, **group: Any) -> core.Collective:
        axes = axis_of(self.split_dim, x.ndim), axis_of(self.concat_dim, x.ndim)
        return core.AllToAll(*axes, **group)

    @public("AlltoAll")
    def __call__(self, input_x: Tensor) -> Tensor:
        return self._run([input_x])[0]


@primitive("Broadcast")
class Broadcast(_Collective):
    """Takes and gives a tuple. `root_rank` counts within the group."""

    @public("Broadcast")
    def __init__(self, root_rank: int, group: str = WORLD) -> None:
        super().__init__(group)
        self.root_rank = root_rank

    def _op(self, x: Tensor, **group: Any) -> core.Collective:
        return core.BroadcastFrom(self.root_rank, **group)

    @public("Broadcast")
    def __call__(self, input_x: Any) -> tuple[Tensor, ...]:
        if not isinstance(input_x, tuple | list):
            raise DTypeError(f"needs a tuple of tensors, got a {type(input_x).__name__}")
        return self._run(input_x)


@primitive("Barrier")
class Barrier(AllReduce):
    def __init__(self, group: str = WORLD) -> None:
        super().__init__(group=group)

    @public("Barrier")
    def __call__(self) -> None:  # type: ignore[override]
        self._run([_effects.TOKEN])
