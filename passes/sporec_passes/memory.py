"""Gives every result of a launch a buffer, and reads the runtime's plan off that."""

import bisect
import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from sporec_dialects import Function, Node, Value, ops, source_of
from sporec_passes.kernel import Kernel
from sporec_passes.target import Target
from sporec_runtime import plan
from sporec_runtime.plan import ALIGNMENT, Buffer, Space


def _aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def _launches(function: Function) -> list[tuple[Node, ops.Launch]]:
    return [(node, node.op) for node in function.nodes() if isinstance(node.op, ops.Launch)]


def _returned(function: Function) -> list[Value]:
    return [v for position, v in enumerate(function.results) if position not in function.updates]


class _Arena:
    """First fit among the live spans, so that recently used memory is used again."""

    def __init__(self) -> None:
        self._spans: list[tuple[int, int, int]] = []  # start, end, the last step that needs it

    def allocate(self, size: int, now: int, until: int) -> int:
        self._spans = [span for span in self._spans if span[2] >= now]
        start = 0
        for taken, end, _ in self._spans:
            if taken - start >= size:
                break
            start = max(start, end)
        bisect.insort(self._spans, (start, start + _aligned(size), until))
        return start


def assign_buffers(function: Function, kernels: Mapping[str, Function]) -> Function:
    launches = _launches(function)
    kernel = functools.cache(lambda name: Kernel(kernels[name]))
    last_read = {x: step for step, (node, _) in enumerate(launches) for x in node.operands}
    last_read |= dict.fromkeys(function.results, len(launches))
    in_every_run = {x for node, launch in launches if not launch.setup for x in node.operands}
    returned = {value: position for position, value in enumerate(_returned(function))}
    updates = {function.results[result]: at for result, at in function.updates.items()}
    arena, prepared = _Arena(), 0
    planned = {}
    for step, (node, launch) in enumerate(launches):
        buffers = []
        for position, value in enumerate(node.results):
            old = function.arguments[updates[value]] if value in updates else None
            if value in returned:
                buffers.append(("result", returned[value]))
            elif (
                old
                and last_read.get(old, -1) <= step
                and (
                    old not in node.operands
                    or kernel(launch.callee).may_overwrite(node.operands.index(old), position)
                )
            ):
                buffers.append(("argument", updates[value]))
            elif launch.setup and value in in_every_run:
                buffers.append(("prepared", prepared))
                prepared += _aligned(value.type.nbytes)
            else:
                buffers.append(("arena", arena.allocate(value.type.nbytes, step, last_read[value])))
        planned[node] = replace(launch, buffers=tuple(buffers))

    def rule(node: Node, operands: list[Value]) -> Sequence[Value]:
        return Node(planned.get(node, node.op), operands, [v.type for v in node.results]).results

    return function.rebuild(rule)


def make_plan(function: Function, kernels: Sequence[plan.Kernel], target: Target) -> plan.Plan:
    numbers = {kernel.symbol: number for number, kernel in enumerate(kernels)}
    where = {x: Buffer(Space.ARGUMENT, i) for i, x in enumerate(function.arguments)}
    constants: list[bytes] = []
    setup: list[plan.Task] = []
    tasks: list[plan.Task] = []
    for node in function.nodes():
        if isinstance(node.op, ops.Constant):
            where[node.result] = Buffer(Space.CONSTANT, len(constants))
            constants.append(node.op.value.array().tobytes())
        elif isinstance(node.op, ops.Launch):
            for value, (space, at) in zip(node.results, node.op.buffers, strict=True):
                where[value] = Buffer(Space[space.upper()], at)
            buffers = tuple(where[value] for value in (*node.operands, *node.results))
            source = ":".join(map(str, (source_of(node.location) or ())[:2]))
            launch = plan.Launch(numbers[node.op.callee], buffers, source)
            (setup if node.op.setup else tasks).append(launch)
    for result, argument in function.updates.items():
        value = function.results[result]
        if where[value].space is Space.ARENA:
            tasks.append(
                plan.Copy(where[value], Buffer(Space.ARGUMENT, argument), value.type.nbytes)
            )

    def specs(values: Sequence[Value]) -> tuple[plan.TensorSpec, ...]:
        return tuple(plan.TensorSpec(value.shape, value.dtype.name) for value in values)

    def extent(space: Space) -> int:
        ends = (b.at + value.type.nbytes for value, b in where.items() if b.space is space)
        return _aligned(max(ends, default=0))

    return plan.Plan(
        architecture=target.architecture,
        features=target.features,
        kernels=tuple(kernels),
        arguments=specs(function.arguments),
        parameters=tuple(sorted(function.parameters)),
        updated=tuple(sorted(function.updates.values())),
        results=specs(_returned(function)),
        constants=tuple(constants),
        arena_bytes=extent(Space.ARENA),
        prepared_bytes=extent(Space.PREPARED),
        setup=tuple(setup),
        tasks=tuple(tasks),
    )
