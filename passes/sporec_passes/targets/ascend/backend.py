"""The Ascend's passes, in their order."""

from collections.abc import Callable
from functools import partial

from sporec_dialects import Function, IRError, ascend, read_function
from sporec_dialects.ascend import tasks as t
from sporec_dialects.ascend.task_text import MODEL, read_tasks, write_tasks
from sporec_dialects.ascend.tasks import AI_CORE, TaskList
from sporec_dialects.mlir import ir
from sporec_passes.backends import Backend
from sporec_passes.fuse import fuse
from sporec_passes.memory import assign_buffers
from sporec_passes.modules import functions, set_stage, stage_of, write_kernel
from sporec_passes.simplify import merge_duplicates
from sporec_passes.target import AscendTarget
from sporec_passes.targets.ascend import output
from sporec_passes.targets.ascend.catalogue import Catalogue
from sporec_passes.targets.ascend.cleaning import with_atomic_cleans
from sporec_passes.targets.ascend.collectives import with_hccl_tasks
from sporec_passes.targets.ascend.float_status import with_status_queries, with_status_tasks
from sporec_passes.targets.ascend.formats import cancelled
from sporec_passes.targets.ascend.host import with_host_copies
from sporec_passes.targets.ascend.kernels import BLOCKS, SUFFIX, lower_kernel
from sporec_passes.targets.ascend.labels import with_labels
from sporec_passes.targets.ascend.memory import with_offsets
from sporec_passes.targets.ascend.scans import without_scans
from sporec_passes.targets.ascend.selection import selected
from sporec_passes.targets.ascend.sinking import with_loop_sunk
from sporec_passes.targets.ascend.streams import with_streams
from sporec_passes.targets.ascend.tasks import task_list
from sporec_passes.targets.ascend.units import AscendUnits
from sporec_runtime.ascend.listing import listing
from sporec_runtime.ascend.model import Model, TaskListError
from sporec_runtime.ascend.verifier import verify
from sporec_runtime.plan import Plan


class AscendBackend(Backend):
    target: AscendTarget

    def __init__(self, target: AscendTarget) -> None:
        super().__init__(target)
        ascend.load()

    def rewrites(self) -> dict[str, Callable[[Function], Function]]:
        def select(function: Function) -> Function:
            function = without_scans(with_status_queries(function), self.target.loop_steps)
            return selected(function, self.target)

        return {"selected": select, "formatted": cancelled}

    def launches(self, function: Function) -> tuple[Function, list[Function]]:
        function, kernels = fuse(merge_duplicates(function), AscendUnits())
        named = {kernel.name: kernel for kernel in kernels}
        return assign_buffers(function, named, numbered=True), kernels

    def _steps(self, catalogue: Catalogue) -> dict[str, Callable[[TaskList], TaskList]]:
        target = self.target
        return {
            "tasks": lambda model: model,
            "float-status": partial(with_status_tasks, catalogue=catalogue),
            "hccl": with_hccl_tasks,
            "host-copies": with_host_copies,
            "atomic-clean": with_atomic_cleans,
            "labels": with_labels,
            "loop-sink": lambda model: (
                with_loop_sunk(model, catalogue) if target.is_sunk else model
            ),
            "streams": with_streams,
            "memory": partial(with_offsets, most_bytes=target.memory_bytes),
        }

    def plan(self, launches: Function, kernels: list[Function]) -> Plan:
        model = task_list(launches, catalogue := Catalogue(kernels))
        for step in self._steps(catalogue).values():
            model = step(model)
        return output.plan_of(model, catalogue.kernels, self.target)

    def lower(self, module: ir.Module, stage: str) -> None:
        steps = self._steps(catalogue := _catalogue(module))
        stages, known = ["fused", *steps, "ascend"], {*catalogue.kernels}
        if stage_of(module) not in stages:
            raise IRError(module.operation.location, f"knows no stage {stage_of(module)!r}")
        if not (due := stages[stages.index(stage_of(module)) + 1 : stages.index(stage) + 1]):
            return
        for old in [*functions(module, private=False), *_models(module)]:
            with old.location, ir.InsertionPoint(old):
                is_list = old.operation.name == MODEL
                model = read_tasks(old) if is_list else task_list(read_function(old), catalogue)
                for name in filter(steps.__contains__, due):
                    model = steps[name](model)
                for name in (name for name in catalogue.kernels if name not in known):
                    write_kernel(catalogue.kernels[name])
                known = {*catalogue.kernels}
                write_tasks(model)
            old.erase()
        if stage == "ascend":
            self._lower_kernels(module, catalogue)
        set_stage(module, stage)

    def _lower_kernels(self, module: ir.Module, catalogue: Catalogue) -> None:
        """Each stays too, as it says what its tasks do."""
        models = [(each.location, read_tasks(each)) for each in _models(module)]
        used = (task.op for _, model in models for task in model.tasks)
        names = {op.callee for op in used if isinstance(op, t.Kernel) and op.unit == AI_CORE}
        for old in functions(module, private=True):
            if old.name.value in names:
                with old.location, ir.InsertionPoint(old):
                    lower_kernel(catalogue.kernels[old.name.value], self.target)
        for location, model in models:
            _verified(module, model, location)

    def _only_model(self, module: ir.Module) -> TaskList:
        if len(models := _models(module)) != 1:
            raise IRError(module.operation.location, f"needs one '{MODEL}', got {len(models)}")
        return read_tasks(models[0])

    def plan_of(self, module: ir.Module) -> Plan:
        return output.plan_of(self._only_model(module), _catalogue(module).kernels, self.target)

    def assembly(self, module: ir.Module) -> str:
        return "\n".join(
            listing(_verified(module, read_tasks(x), x.location)) for x in _models(module)
        )


def _models(module: ir.Module) -> list[ir.Operation]:
    return [view.operation for view in module.body.operations if view.operation.name == MODEL]


def _catalogue(module: ir.Module) -> Catalogue:
    kernels = functions(module, private=True)
    return Catalogue(read_function(each) for each in kernels if BLOCKS not in each.attributes)


def _verified(module: ir.Module, model: TaskList, location: ir.Location) -> Model:
    lowered = (each for each in functions(module, private=True) if BLOCKS in each.attributes)
    counts = {x.name.value.removesuffix(SUFFIX): x.attributes[BLOCKS] for x in lowered}
    blocks = {name: x.value for name, x in counts.items() if isinstance(x, ir.IntegerAttr)}
    for op in (task.op for task in model.tasks):
        if isinstance(op, t.Kernel) and op.unit == AI_CORE and op.callee not in blocks:
            raise IRError(location, f"needs '{op.callee}{SUFFIX}', with the integer {BLOCKS}")
    try:
        verify(finished := output.finished(model, blocks))
    except TaskListError as error:
        raise IRError(location, str(error)) from None
    return finished
