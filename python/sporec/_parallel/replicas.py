"""Moves parameters between ranks, outside any graph."""

from collections.abc import Iterable

from sporec import _lazy
from sporec._parallel import context
from sporec._sites import current_site
from sporec._terms import Term
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec_dialects.mesh import whole
from sporec_dialects.tensors import Array, Ints
from sporec_runtime._mpi import transport


def check_launch(devices: int, rank: int | None = None) -> None:
    link, site = transport().link, current_site("the graph")
    if link.size != devices:
        raise RuntimeError(
            f"{site} is for {devices} devices (device_num), but {link.size} process(es) were "
            f"launched: run `mpiexec -n {devices} ms-run SCRIPT`, or only compile it"
        )
    if rank not in (None, link.rank):
        raise RuntimeError(
            f"{site} is for rank {rank} (global_rank), but runs on rank {link.rank}: call "
            "communication.init() first, and leave global_rank unset"
        )


def copy_from_first(parameter: Tensor, mesh: Ints, axes: Ints) -> None:
    """Gives it the value that the first rank along those axes has."""
    if axes:
        own, where = [parameter.asnumpy()], getattr(parameter, "name", "")
        (value,) = transport().run_alone(
            "broadcast_from", own, root=0, mesh=mesh, axes=axes, where=where
        )
        parameter._store(Term.of(value))


def broadcast_once(tensors: Iterable[Tensor]) -> None:
    """`parameter_broadcast`: before its first use, each parameter takes rank 0's value."""
    devices = context.get_auto_parallel_context("device_num")
    for x in tensors:
        if isinstance(x, Parameter) and not (
            x._is_agreed or x.layerwise_parallel or x._is_per_rank
        ):
            check_launch(devices)
            copy_from_first(x, (devices,), (0,))
            x._is_agreed = True


def gathered(parameter: Parameter) -> Array:
    """The whole of a parameter that is split. Every rank must ask."""
    assert parameter._placement
    mesh, layout, shape, rank = placement = parameter._placement
    check_launch(placement.devices, rank)
    (value,) = transport().run_alone(
        "exchange",
        [_lazy.value_of(parameter)],
        mesh=mesh,
        axes=sorted(sum(layout, ())),
        source=layout,
        target=whole(len(shape)),
        shape=shape,
        where=f"{current_site('the integrated save')} of {parameter.name}",
    )
    return value
