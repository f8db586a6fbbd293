"""Reads the runtime's plan off a function whose values have buffers."""

from collections import Counter
from collections.abc import Sequence

from sporec_dialects import Function, Node, Value, ops
from sporec_dialects.errors import line_of
from sporec_passes.arena import aligned
from sporec_passes.target import AnyTarget
from sporec_runtime import plan
from sporec_runtime.plan import Buffer, Space

_Tasks = tuple[plan.Task, ...]


def make_plan(function: Function, kernels: Sequence[plan.Kernel], target: AnyTarget) -> plan.Plan:
    reader = _Reader(kernels)
    arguments = [Buffer(Space.ARGUMENT, position) for position in range(len(function.arguments))]
    tasks, results = reader.body(function, arguments)
    # A module that was fused by an earlier release leaves these copies unsaid.
    tasks += tuple(
        plan.Copy(results[result], arguments[at], function.results[result].type.nbytes)
        for result, at in function.updates.items()
        if results[result] != arguments[at]
    )
    return plan.Plan(
        architecture=target.architecture,
        features=target.features,
        kernels=tuple(kernels),
        arguments=_specs(function.arguments),
        parameters=tuple(sorted(function.parameters)),
        updated=tuple(sorted(function.updates.values())),
        results=_specs([v for i, v in enumerate(function.results) if i not in function.updates]),
        constants=tuple(reader.constants),
        arena_bytes=aligned(reader.extents[Space.ARENA]),
        prepared_bytes=aligned(reader.extents[Space.PREPARED]),
        setup=tuple(reader.setup),
        tasks=tasks,
        sequences=reader.extents[Space.SEQUENCE],
    )


def _specs(values: Sequence[Value]) -> tuple[plan.TensorSpec, ...]:
    return tuple(plan.TensorSpec(value.shape, value.dtype.name) for value in values)


class _Reader:
    def __init__(self, kernels: Sequence[plan.Kernel]) -> None:
        self._numbers = {kernel.symbol: number for number, kernel in enumerate(kernels)}
        self.constants: dict[bytes, int] = {}
        self.setup: list[plan.Task] = []
        self.extents = Counter[Space]()

    def body(
        self, function: Function, arguments: Sequence[Buffer], sequences: Sequence[Buffer] = ()
    ) -> tuple[_Tasks, list[Buffer]]:
        """Its tasks, and where its results end. The last of them are written to `sequences`."""
        where = dict(zip(function.arguments, arguments, strict=True))
        saved: dict[Value, list[Buffer]] = {}
        for value, sequence in zip(function.results[::-1], sequences[::-1], strict=False):
            saved.setdefault(value, []).append(sequence)

        def writes(values: Sequence[Value]) -> list[plan.Task]:
            return [
                plan.Write(s, where[v], v.type.nbytes) for v in values for s in saved.get(v, ())
            ]

        tasks = writes(function.arguments)
        for node in function.nodes():
            results = self._node(node, [where[x] for x in node.operands], tasks)
            where.update(zip(node.results, results, strict=True))
            if saved:
                tasks += writes(node.results)
        return tuple(tasks), [where[value] for value in function.results]

    def _buffers(self, places: ops.Places, values: Sequence[Value]) -> list[Buffer]:
        buffers = [Buffer(Space[space.upper()], at) for space, at in places]
        for (space, at), value in zip(buffers, values, strict=True):
            size = 1 if space is Space.SEQUENCE else value.type.nbytes
            self.extents[space] = max(self.extents[space], at + size)
        return buffers

    def _node(self, node: Node, operands: list[Buffer], tasks: list[plan.Task]) -> list[Buffer]:
        """Appends the op's tasks, and returns the buffers of its results."""
        match op := node.op:
            case ops.Launch():
                results = self._buffers(op.buffers, node.results)
                source = line_of(node.location)
                launch = plan.Launch(self._numbers[op.callee], (*operands, *results), source)
                (self.setup if op.setup else tasks).append(launch)
            case ops.Constant():
                number = self.constants.setdefault(op.value.array().tobytes(), len(self.constants))
                results = [Buffer(Space.CONSTANT, number)]
            case ops.Copy():
                results = self._buffers(op.buffers, node.results)
                tasks.append(plan.Copy(operands[0], results[0], node.result.type.nbytes))
            case ops.HostCall():
                results = self._buffers(op.buffers, node.results)
                specs = _specs(node.operands), _specs(node.results)
                tasks.append(plan.Call(op.function, op.payload, *specs, (*operands, *results)))
            case ops.If():
                then, results = self.body(op.then, operands[1:])
                tasks.append(
                    plan.Branch(operands[0], then, self.body(op.otherwise, operands[1:])[0])
                )
            case ops.While():
                body, results = self.body(op.body, operands)
                tasks.append(plan.Loop(operands[0], body))
            case ops.Scan():
                results = self._scan(node, op, operands, tasks)
            case _:
                assert isinstance(op, ops.Reshape)
                results = operands
        return results

    def _scan(
        self, node: Node, op: ops.Scan, operands: list[Buffer], tasks: list[plan.Task]
    ) -> list[Buffer]:
        first, end = op.carried, op.carried + op.sliced
        count, *given = operands
        read = op.body.arguments[first:end]
        elements = self._buffers(op.buffers[: op.sliced], read)
        sequences = self._buffers(op.buffers[op.sliced :], node.results[first:])
        tasks += [
            plan.Reserve(sequence, count, element.type.nbytes)
            for sequence, element in zip(sequences, op.body.results[first:], strict=True)
            if sequence.space is Space.SEQUENCE
        ]
        reads = [
            plan.Read(sequence, element, value.type.nbytes)
            for sequence, element, value in zip(given[first:end], elements, read, strict=True)
        ]
        body, _ = self.body(op.body, [*given[:first], *elements, *given[end:]], sequences)
        tasks.append(plan.Repeat(count, (*reads, *body), op.backward))
        return [*given[:first], *sequences]
