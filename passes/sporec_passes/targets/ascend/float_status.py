"""Finds overflow by the device's flag, in place of reading every gradient.

Any infinity in a kernel raises the flag, such as that of a mask. So the values are still read when
it is raised, and the answer is always theirs.
"""

import functools
import math
from collections.abc import Sequence

from sporec_dialects import Function, Node, Value, ops
from sporec_dialects.ascend import tasks as t
from sporec_dialects.ascend.tasks import AI_CORE, STATUS, Buffer, Task, TaskList
from sporec_dialects.bodies import traced, types_of
from sporec_dialects.errors import is_on_host
from sporec_dialects.tensors import F16, F32
from sporec_passes.layout import unarranged
from sporec_passes.targets.ascend.catalogue import Catalogue

QUERY = "float_status"
"""The function of a host call that stands for `ascend.overflowed` until tasks are made."""


def with_status_queries(function: Function) -> Function:
    return _queried(function.map_bodies(_queried))


def _tested(node: Node) -> Value | None:
    """The x of `isfinite(x).all()`."""
    is_all = isinstance(node.op, ops.Reduce) and node.op.kind == "min"
    if not (is_all or isinstance(node.op, ops.Reshape)) or node.result.shape:
        return None
    (test,) = node.operands
    if test.op != ops.Compare("lt") or test.operands[0].op != ops.Abs():
        return None
    (x,), limit = test.operands[0].operands, test.operands[1]
    is_watched = x.dtype in (F16, F32) and x.type.size and not is_on_host(node.location)
    return x if is_watched and limit.is_splat_of(math.inf) else None


def _queried(body: Function) -> Function:
    """Each conjunction of such tests gets one query. Its parts are forgotten, unless used too."""
    tested: dict[Value, list[Value]] = {}

    def rule(node: Node, operands: list[Value]) -> Sequence[Value]:
        copy = node.copy(operands)
        assert copy[0].node
        parts = [x for x in operands if not x.is_splat_of(True)]
        if x := _tested(copy[0].node):
            tensors = [unarranged(x)]
        elif node.op == ops.And() and parts and all(map(tested.__contains__, parts)):
            tensors = [*dict.fromkeys(x for part in parts for x in tested[part])]
        else:
            return copy
        tested[answer := _all_finite(tensors) if node.result in used else copy[0]] = tensors
        return [answer]

    nodes = body.nodes()
    used = {*body.results, *(x for node in nodes if node.op != ops.And() for x in node.operands)}
    return body.rebuild(rule) if any(map(_tested, nodes)) else body


def _all_finite(tensors: list[Value]) -> Value:
    def by_value(given: list[Value]) -> list[Value]:
        tests = (ops.Abs()(x) < math.inf for x in given)
        flags = (ops.Reduce("min", tuple(range(x.type.rank)))(x) for x in tests)
        return [functools.reduce(ops.And(), flags)]

    (status,) = ops.HostCall(QUERY, "", (STATUS,)).results(*tensors)
    is_raised, types = (
        ops.Compare("le")(status.sum([0]).like(1), status.sum([0])),
        types_of(tensors),
    )
    branch = ops.If(traced(types, by_value), traced(types, lambda _: [is_raised.like(True)]))
    return branch.results(is_raised, *tensors)[0]


def with_status_tasks(model: TaskList, catalogue: Catalogue) -> TaskList:
    """The flag is cleared before the first kernel that makes a tensor of the query."""

    def rule(tasks: list[Task]) -> list[Task]:
        done: list[Task] = []
        for task in tasks:
            if isinstance(task.op, t.Overflowed):
                with task.location:
                    _expand(task, done, catalogue)
            else:
                done.append(task)
        return done

    return model.rewritten(rule)


def _expand(query: Task, done: list[Task], catalogue: Catalogue) -> None:
    """A tensor that no AI Core wrote since the last query passes through one, to be seen."""
    makers: dict[Buffer, int] = {}
    for at, task in enumerate(done):
        inner = [*t.walk([task])]
        if any(isinstance(each.op, t.GetStatus) for each in inner):
            makers.clear()
        for x in (x for each in inner for x in each.outputs):
            makers.pop(x, None)
        if isinstance(task.op, t.Kernel) and task.op.unit == AI_CORE:
            makers.update(dict.fromkeys(task.outputs, at))
    first = min((makers[x] for x in query.inputs if x in makers), default=len(done))
    status, (result,) = Buffer("arena", STATUS), query.outputs
    done[first:first] = [Task(t.AllocStatus(), [], [status]), Task(t.ClearStatus(), [status])]
    done += [
        catalogue.task("Identity", ops.Materialize(), x, Buffer("arena", x.type, format=x.format))
        for x in query.inputs
        if x not in makers
    ]
    done.append(Task(t.GetStatus(), [status], [status, Buffer("arena", STATUS)]))
    done.append(Task(t.Memcpy(), [status], [result]))
