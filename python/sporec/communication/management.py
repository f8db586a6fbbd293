"""Joining the other processes, and naming groups of them."""

import sys
from collections.abc import Sequence
from typing import NamedTuple

from sporec import _lacking
from sporec._capture import depend_on
from sporec._parallel import context
from sporec._sites import current_site
from sporec.context import get_context
from sporec_runtime import _mpi
from sporec_runtime.ascend import ranks as rank_tables

__all__ = """
    GlobalComm HCCL_WORLD_COMM_GROUP MCCL_WORLD_COMM_GROUP NCCL_WORLD_COMM_GROUP bytes_sent
    create_group destroy_group get_group_rank_from_world_rank get_group_size get_local_rank
    get_local_rank_size get_process_group_ranks get_rank get_world_rank_from_group_rank init release
""".split()  # noqa: PLE0605
__getattr__ = _lacking.in_module(__name__)

HCCL_WORLD_COMM_GROUP, NCCL_WORLD_COMM_GROUP = "hccl_world_group", "nccl_world_group"
MCCL_WORLD_COMM_GROUP = "mccl_world_group"
_WORLD = (MCCL_WORLD_COMM_GROUP, HCCL_WORLD_COMM_GROUP, NCCL_WORLD_COMM_GROUP)
_BACKENDS = ("mccl", "hccl", "nccl", "mpi")

_groups: dict[str, tuple[int, ...]] = {}


class _Job(NamedTuple):
    rank: int
    servers: Sequence[str]  # of each rank


_tabled: list[_Job] = []  # the one that a rank table describes, if any


class GlobalComm:
    BACKEND, WORLD_COMM_GROUP, INITED = "mccl", MCCL_WORLD_COMM_GROUP, False


def init(backend_name: str | None = None) -> None:
    """Joins the processes that `mpiexec` started. Every backend's name means MPI.

    For an Ascend, a RANK_TABLE_FILE describes the job. One process alone can then compile a rank.
    """
    if backend_name not in (None, *_BACKENDS):
        kind = RuntimeError if isinstance(backend_name, str) else TypeError
        raise kind(f"{current_site('init')} knows the backends {_BACKENDS}, got {backend_name!r}")
    link = _mpi.transport().link
    is_ascend = get_context("device_target") == "Ascend"
    table = rank_tables.from_environment() if is_ascend else None
    _tabled[:] = [_Job(table.own_rank(link.rank, link.size), table.servers)] if table else []
    context.note_launch(len(_job().servers), _job().rank)
    GlobalComm.INITED = True


def _job() -> _Job:
    return _tabled[0] if _tabled else _Job(_mpi.transport().link.rank, _mpi.hosts())


def release() -> None:
    """Forgets the groups. The processes part when they end."""
    _groups.clear()


def _own_rank() -> int:
    if not context.is_launched():
        raise RuntimeError(f"{current_site('communication')} needs a call of init() first")
    return _job().rank


def _members(group: str) -> tuple[int, ...]:
    """Before `init`, the world has `device_num` ranks, so that a program can be compiled."""
    if not isinstance(group, str):
        raise TypeError(f"{current_site('communication')} needs a group's name, got {group!r}")
    if group in _WORLD:
        devices = context.get_auto_parallel_context("device_num")
        return tuple(range(len(_job().servers) if context.is_launched() else devices))
    depend_on(sys.modules[__name__], "_groups")
    if group not in _groups:
        raise ValueError(
            f"{current_site('communication')} knows no group {group!r}: see create_group"
        )
    return _groups[group]


def create_group(group: str, rank_ids: Sequence[int]) -> None:
    """Only the members need call it. Their order is that of `rank_ids`."""
    site, world = current_site("create_group"), _members(_WORLD[0])
    if not isinstance(group, str) or not isinstance(rank_ids, list | tuple | range):
        raise TypeError(f"{site} needs a name and a list of ranks, got {group!r} and {rank_ids!r}")
    ranks = tuple(map(int, rank_ids))
    if not ranks or len({*ranks} & {*world}) < len(ranks):
        raise ValueError(f"{site} needs distinct ranks below {len(world)}, got {list(ranks)}")
    if group in _WORLD or _groups.setdefault(group, ranks) != ranks:
        raise ValueError(f"{site}: {group!r} already names the ranks {list(_members(group))}")


def destroy_group(group: str) -> None:
    if _members(group) and group in _WORLD:
        raise ValueError(f"{current_site('destroy_group')} cannot destroy the world's group")
    del _groups[group]


def get_process_group_ranks(group: str = _WORLD[0]) -> list[int]:
    _own_rank()
    return list(_members(group))


def get_group_size(group: str = _WORLD[0]) -> int:
    return len(get_process_group_ranks(group))


def get_rank(group: str = _WORLD[0]) -> int:
    return get_group_rank_from_world_rank(_own_rank(), group)


def get_group_rank_from_world_rank(world_rank_id: int, group: str) -> int:
    if world_rank_id not in (ranks := _members(group)):
        site = current_site("communication")
        raise ValueError(
            f"{site}: rank {world_rank_id} is not in {group!r}, which is {list(ranks)}"
        )
    return ranks.index(world_rank_id)


def get_world_rank_from_group_rank(group: str, group_rank_id: int) -> int:
    if group_rank_id not in range(len(ranks := _members(group))):
        site = current_site("communication")
        raise ValueError(
            f"{site}: {group!r} has {len(ranks)} ranks, and none numbered {group_rank_id}"
        )
    return ranks[group_rank_id]


def _neighbours(group: str) -> list[int]:
    """The members on this machine."""
    own, hosts = get_world_rank_from_group_rank(group, get_rank(group)), _job().servers
    return [rank for rank in _members(group) if hosts[rank] == hosts[own]]


def get_local_rank(group: str = _WORLD[0]) -> int:
    return _neighbours(group).index(_own_rank())


def get_local_rank_size(group: str = _WORLD[0]) -> int:
    return len(_neighbours(group))


def bytes_sent() -> int:
    """The bytes that this rank has sent so far, in the collectives of graphs and of eager ops."""
    _own_rank()
    return _mpi.transport().bytes_sent
