"""A graph that is traced whole, as on one device, and then shared among the ranks."""

import itertools
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from sporec import _backends, _lazy
from sporec._cache import RecentCache
from sporec._devices import Device
from sporec._graph import Graph, graphs_in
from sporec._parallel import replicas, strategy_files
from sporec._parallel.context import Job, memory_limit
from sporec._parallel.slices import Placement
from sporec._scopes import NeedsValues
from sporec._sites import Site, current_site
from sporec._state import Partitioning, state
from sporec._tracing import InputType, Recording
from sporec.common.parameter import Parameter
from sporec_dialects import ShapeError, TensorType, ops
from sporec_dialects.mesh import Layout, by_batch, layout_for, whole, whole_shape
from sporec_dialects.tensors import Array
from sporec_passes import Compiled, patterns

_compiled: RecentCache[object, Compiled] = RecentCache(16)


def not_whole(reason: NeedsValues) -> RuntimeError:
    return RuntimeError(f"{reason}, but only a whole graph can be partitioned")


class HandWritten(Exception):
    """The graph has a collective that is meant for each rank's own values."""

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._site = site

    def check_local(self, recording: Recording) -> None:
        """Such a graph runs on each rank as it stands, unless that leaves weights out of step."""
        if any(isinstance(x, Parameter) and (x.requires_grad or x.sliced) for x in recording.older):
            raise RuntimeError(
                f"{self._site} would combine equal copies, since values are already whole in a "
                "graph that is partitioned: leave it out, or use the mode hybrid_parallel"
            ) from None


def _misplaced_collectives(graph: Graph) -> Iterator[Site]:
    """On equal copies, only an extreme is harmless, or a sum of flags that is just compared."""
    readers: dict[int, list[object]] = {number: [None] for number in graph.results}
    for op, operands in graph.ops:
        for number in operands:
            readers.setdefault(number, []).append(op)
    numbers = itertools.accumulate(map(len, graph.types), initial=len(graph.arguments))
    for (op, _), site, number in zip(graph.ops, graph.sites, numbers, strict=False):
        for inner in graphs_in(op):
            yield from _misplaced_collectives(inner)
        is_flag = all(isinstance(each, ops.Compare) for each in readers.get(number, ()))
        is_harmless = isinstance(op, ops.AllReduce) and (is_flag or op.kind in ("max", "min"))
        if isinstance(op, ops.Collective) and not is_harmless:
            yield site


def whole_inputs(inputs: Sequence[Any]) -> tuple[int, ...]:
    """Those that an earlier graph gave whole, such as gradients, are no shares of a batch."""
    return tuple([at for at, x in enumerate(inputs) if getattr(x, "_is_whole", False)])


class Sharing:
    """`record` traces the function for inputs of some types."""

    def __init__(
        self,
        job: Job,
        function: Callable[..., Any],
        types: Sequence[InputType],
        wholes: Sequence[int],
        record: Callable[[Sequence[InputType]], Recording],
    ) -> None:
        self._job, self._mesh, self._site = job, job.settings.mesh, current_site("the graph")
        takes_batch = getattr(getattr(function, "__self__", function), "_takes_batch", True)
        self._inputs = self._input_layouts(types, takes_batch)
        for at in wholes:
            self._inputs[at] = whole(len(self._inputs[at]))
        if job.is_launched:  # and otherwise no rank is fed, so the examples are whole
            types = [
                x._replace(shape=whole_shape(self._mesh, x.shape, layout)) if any(layout) else x  # type: ignore[union-attr]
                for x, layout in zip(types, self._inputs, strict=True)
            ]
        self.recording = self._recorded(record, types)
        self._parameters = {
            at: x
            for at, x in enumerate(self.recording.older, len(types))
            if isinstance(x, Parameter)
        }

    def _recorded(
        self, record: Callable[[Sequence[InputType]], Recording], types: Sequence[InputType]
    ) -> Recording:
        outer, state.partitioning = state.partitioning, (own := Partitioning(self._mesh))
        try:
            recording = record(types)
        except NeedsValues as reason:
            raise not_whole(reason) from None
        except ShapeError as error:
            if own.collective:
                raise HandWritten(own.collective) from None
            if self._job.is_launched and any(map(any, self._inputs)):
                error.add_note(
                    f"The inputs of all ranks were joined to {', '.join(map(str, types))}. If one "
                    "is no share of a batch, set dataset_strategy or full_batch."
                )
            raise
        finally:
            state.partitioning = outer
        for site in _misplaced_collectives(recording.graph) if own.collective else ():
            raise HandWritten(site)
        return recording

    def _input_layouts(self, types: Sequence[InputType], takes_batch: bool) -> list[Layout]:
        job, mesh = self._job, self._mesh
        shapes = [x.shape if isinstance(x, TensorType) else () for x in types]
        if job.settings.full_batch or not takes_batch:
            return [whole(len(shape)) for shape in shapes]
        if job.inputs is None:
            return [
                by_batch(mesh, len(shape))
                if shape and shape[0] and (job.is_launched or shape[0] % job.settings.devices == 0)
                else whole(len(shape))
                for shape in shapes
            ]
        layouts = [layout_for(mesh, slices) for slices in job.inputs]
        if None in layouts or list(map(len, job.inputs)) != list(map(len, shapes)):
            raise ValueError(
                f"{self._site} cannot lay inputs of {', '.join(map(str, types))} out by the "
                f"dataset_strategy {job.inputs} on {job.settings.devices} devices"
            )
        return [layout or () for layout in layouts]

    def _settled(self, parameter: Parameter, saved: strategy_files.Saved) -> Layout | None:
        if (own := parameter._placement) and (own.mesh, own.rank) == (self._mesh, self._job.rank):
            return own.layout
        if own and own.is_split:
            raise RuntimeError(
                f"{self._site} is for rank {self._job.rank} of {self._job.settings.devices}, but "
                f"{parameter.name} is {own}: use load_distributed_checkpoint on a new network"
            )
        return saved.layout_on(self._mesh, parameter.name, parameter.shape)

    def compile(self, target: Device) -> Compiled:
        """Also cuts each parameter down to this rank's slice. Later graphs keep that layout."""
        job, recording, graph = self._job, self.recording, self.recording.graph
        if job.rank >= job.settings.devices:
            raise ValueError(
                f"global_rank {job.rank} is not below device_num {job.settings.devices}"
            )
        saved = strategy_files.read(job.load_file) if job.load_file else strategy_files.Saved()
        layouts = [*self._inputs, *(whole(x.rank) for x in graph.arguments[len(self._inputs) :])]
        given = dict(enumerate(layouts)) | {
            at: self._settled(parameter, saved) for at, parameter in self._parameters.items()
        }
        spread = {
            at for at, p in self._parameters.items() if p.requires_grad and p.parallel_optimizer
        }
        settings = replace(
            job.settings,
            memory=memory_limit(job),
            never_spread=tuple(sorted({*graph.parameters} - spread)),
            saved=tuple((name, axes) for name, (_, axes) in saved.strategies.items() if axes),
        )
        arguments = {at: layout for at, layout in given.items() if layout is not None}
        results = dict(
            enumerate((layouts[at] for at in recording.written), len(recording.are_numbers))
        )
        key = graph, settings, tuple(arguments.items()), patterns.version(), target
        shared = _backends.Shared(settings, arguments, results)
        compiled = _compiled.get(key, lambda: _backends.compile_graph(graph, shared, target=target))
        assert compiled.report
        for file, line, message in compiled.report.warnings:
            warnings.warn_explicit(message, UserWarning, file, line)
        for at, parameter in self._parameters.items():
            layout = compiled.report.argument_layouts[at]
            parameter._place(Placement(self._mesh, layout, graph.arguments[at].shape, job.rank))
        if job.save_file:
            strategy_files.extend(job.save_file, compiled.report, self._parameters.values())
        return compiled if self._mesh else replace(compiled, identity="")

    def before_run(self, input_at: Callable[[int], Array]) -> None:
        replicas.check_launch(self._job.settings.devices, self._job.rank)
        if not self._mesh:
            return
        recording, layouts = self.recording, enumerate(self._inputs)
        given = [(f"input {at}", input_at(at)) for at, layout in layouts if not any(layout)]
        held = [_lazy.value_of(x) for x in recording.older if not isinstance(x, Parameter)]
        held += [term.data for term in recording.captured]
        given += [(f"a Tensor of shape {list(array.shape)}", array) for array in held]
        replicas.agree(self._mesh, list(self._parameters.values()), given)
