"""Keeps what the ranks repeat equal, and moves parameters between them, outside any graph."""

import os
from collections.abc import Iterable, Sequence

import numpy as np

from sporec import _lazy
from sporec._parallel import context
from sporec._sites import current_site
from sporec._terms import Term
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec_dialects.mesh import whole
from sporec_dialects.tensors import Array, Ints
from sporec_runtime._mpi import transport

_SAMPLE = np.random.default_rng(0).uniform(0.5, 1.5, 1021)  # weights of the elements compared
_ROUNDING = 1e-4  # machines may differ in their last bits


def check_joined() -> None:
    """Without `init`, each of several processes would train on its own."""
    counts = (os.environ.get(name, "1") for name in ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE"))
    if not context.is_launched() and any(count != "1" for count in counts):
        site = current_site("parallel training")
        raise RuntimeError(f"{site} under mpiexec needs a call of communication.init() first")


def check_launch(devices: int, rank: int | None = None) -> None:
    check_joined()
    size = transport().link.size if context.is_launched() else 1
    if size != devices:
        raise RuntimeError(
            f"{current_site('the graph')} is for {devices} devices (device_num), but {size} "
            f"process(es) were launched: run `mpiexec -n {devices} ms-run SCRIPT`, or only compile"
        )
    if size > 1 and rank not in (None, own := transport().link.rank):
        site = current_site("the graph")
        raise RuntimeError(f"{site} is for rank {rank} (global_rank), but runs on rank {own}")


def _of_all_ranks(values: Array, what: str) -> Array:
    """A row for each rank."""
    mesh, where = (transport().link.size,), str(current_site(what))
    (rows,) = transport().run_alone(
        "all_gather", [values[None]], axis=[0], mesh=mesh, axes=[0], where=where
    )
    return rows


def _copy(parameter: Parameter, mesh: Ints, axes: Ints, root: int) -> None:
    """Gives it the value of that member of the group along those axes."""
    (value,) = transport().run_alone(
        "broadcast_from",
        [parameter.asnumpy()],
        root=root,
        mesh=mesh,
        axes=axes,
        where=parameter.name,
    )
    parameter._store(Term.of(value))


def _summary(array: Array) -> tuple[float, float]:
    """A weighted sum of some elements, and its scale."""
    flat = array.reshape(-1)
    sample = np.nan_to_num(flat[:: (flat.size // len(_SAMPLE)) | 1][: len(_SAMPLE)].astype(float))
    terms = sample.clip(-1e300, 1e300) * _SAMPLE[: len(sample)]
    return terms.sum(), abs(terms).sum()


def agree(mesh: Ints, parameters: Sequence[Parameter], given: Sequence[tuple[str, Array]]) -> None:
    """Before a partitioned graph runs. What is `given` whole must be the same on every rank.

    A parameter that was written outside a graph takes the value of its first replica to have been.
    """
    written = np.array([not parameter._is_agreed for parameter in parameters])
    own = [(written.any(), 0), *(_summary(array) for _, array in given)]
    rows = _of_all_ranks(np.array(own, float), "the graph")
    sums, scales = rows[:, 1:, 0], rows[:, 1:, 1].max(0)
    for rank, at in np.argwhere(abs(sums - sums[0]) > _ROUNDING * scales):
        raise RuntimeError(
            f"{current_site('the graph')} takes {given[at][0]} whole, but ranks 0 and {rank} have "
            "different values for it: give them the same data, or the same seed"
        )
    if not rows[:, 0, 0].any():
        return
    flags = _of_all_ranks(written, "the graph").reshape(*mesh, len(parameters))
    coordinates = np.unravel_index(transport().link.rank, mesh)
    for at, parameter in enumerate(parameters):
        assert parameter._placement
        cutting = sum(parameter._placement.layout, ())
        idle = tuple(axis for axis in range(len(mesh)) if axis not in cutting)
        group = tuple(slice(None) if axis in idle else c for axis, c in enumerate(coordinates))
        if idle and (writers := flags[(*group, at)]).any():
            _copy(parameter, mesh, idle, int(writers.argmax()))
        parameter._is_agreed = True


def broadcast_once(tensors: Iterable[Tensor]) -> None:
    """`parameter_broadcast`: before its first use, each parameter takes rank 0's value."""
    devices = context.get_auto_parallel_context("device_num")
    for x in tensors:
        if isinstance(x, Parameter) and x._awaits_broadcast and not x.layerwise_parallel:
            check_launch(devices)
            _copy(x, (devices,), (0,), root=0)
            x._awaits_broadcast = False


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
