"""Sinks the loop over batches: the device fetches each, and decides itself whether to go on."""

from dataclasses import replace

from sporec_dialects import IRError, Literal
from sporec_dialects.ascend import tasks as t
from sporec_dialects.ascend.tasks import INDEX, Buffer, Task, TaskList
from sporec_dialects.mlir import ir
from sporec_passes.targets.ascend.catalogue import Catalogue

_FETCH_SWITCH, _STEP_SWITCH, _FETCH, _STEP = range(4)  # the step's is the next to be made
_FETCHED = 0  # an event


def with_loop_sunk(model: TaskList, catalogue: Catalogue) -> TaskList:
    """A step copies its batch, so that the next can arrive while it runs."""
    inputs = [x for x in model.buffers if x.space == "input"]
    if any(x.is_updated for x in inputs):
        raise IRError(ir.Location.current, "cannot sink a loop whose step updates its batch")
    batch = [Buffer("batch", x.type, x.position) for x in inputs]
    for x in inputs:
        x.space, x.position = "arena", 0
    count, used = Buffer("count", INDEX), {x for task in model.tasks for x in task.inputs}
    limits = count, Buffer("iterations", INDEX)
    zero = Buffer("constant", INDEX, value=Literal.splat(0, INDEX.dtype, ()))
    tasks = [
        Task(t.StreamSwitch(_FETCH), limits, stream=_FETCH_SWITCH),
        Task(t.StreamSwitch(_STEP), limits, stream=_STEP_SWITCH),
        Task(t.GetNext(), [], batch, stream=_FETCH),
        Task(t.Send(_FETCHED), stream=_FETCH),
        Task(t.Recv(_FETCHED)),
        catalogue.task("AssignAdd", lambda x: x + 1, count, count),
        *(
            Task(t.Memcpy(), [x], [own])
            for x, own in zip(batch, inputs, strict=True)
            if own in used
        ),
        Task(t.StreamActive(_FETCH_SWITCH)),
        *model.tasks,
        *(Task(t.Memcpy(), [zero], [x]) for x in used if x.space == "stale"),  # prepare only once
        Task(t.StreamActive(_STEP_SWITCH)),
    ]
    kept = [x for x in model.buffers if x not in inputs]
    return replace(
        model, buffers=batch + kept, tasks=tasks, streams=("switch", "switch", "GetNext")
    )
