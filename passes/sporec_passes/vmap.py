"""Expands `ms.vmap`: each op between the examples and the outputs gets an axis of examples."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sporec_dialects import Function, IRError, Literal, Node, OpError, Value, ops
from sporec_dialects.bodies import marked, picked, with_watches
from sporec_dialects.examples import repeated
from sporec_dialects.graph import closed, nodes_behind
from sporec_dialects.mlir import ir
from sporec_dialects.op import Region
from sporec_dialects.ops.scan import is_dynamic
from sporec_dialects.tensors import I64
from sporec_passes.flow import Flow, nodes_between
from sporec_passes.vmap_notation import by_notation

Stacks = Mapping[Value, Value]
"""For a value that stands for one example, the values of all."""


class Batches(Flow):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def body(self, body: Function, takes: Sequence[bool], gives: Sequence[bool]) -> Function:
        inner = [Value(x.type) for x in body.arguments]
        stacks = {x: _stack_for(x, self.size) for x in picked(inner, marked(takes))}
        results = self.outputs(body.inline(inner), stacks, gives)
        return Function(body.name, [stacks.get(x, x) for x in inner], results)

    def outputs(
        self, outputs: Sequence[Value], stacks: Stacks, gives: Sequence[bool]
    ) -> list[Value]:
        """The outputs of all examples. Those that `gives` leaves out must depend on none."""
        nodes, touched = [], set(stacks)
        for node in nodes_between(stacks, outputs):
            if not touched.isdisjoint(node.operands):
                if isinstance(node.op, ops.Example):
                    raise IRError(node.location, "an inner 'ms.vmap' must end before the outer")
                nodes.append(node)
                touched.update(node.results)
        mapped, new = self.reached(nodes, stacks), dict(stacks)
        if any(node.operands[0] in mapped and _has_sequences(node) for node in nodes):
            # Sequences of different lengths make no batch, and no body can give them.
            ends = [y for y in dict.fromkeys(outputs) if y in touched]
            for y, stack in zip(ends, self._one_by_one(nodes, ends, new, mapped), strict=True):
                new[y] = stack if y in mapped else _first(stack)
        else:
            for node in nodes:
                with node.location:
                    new.update(zip(node.results, self._node(node, new, mapped), strict=True))
        return [
            repeated(new.get(y, y), self.size) if flag and y not in mapped else new.get(y, y)
            for y, flag in zip(outputs, gives, strict=True)
        ]

    def _node(self, node: Node, new: Stacks, mapped: set[Value]) -> Sequence[Value]:
        op, operands = node.op, [new.get(x, x) for x in node.operands]
        flags = [x in mapped for x in node.operands]
        if not any(flags):
            return node.copy(operands)
        if isinstance(op, Region):
            results = op.map_over(self, operands, flags, [y in mapped for y in node.results])
        else:
            results = op.batched(self.size, operands, flags) or by_notation(
                node, self.size, operands, flags
            )
        return results or self._one_by_one([node], node.results, new, mapped)

    def _one_by_one(
        self, nodes: Sequence[Node], outputs: Sequence[Value], new: Stacks, mapped: set[Value]
    ) -> Sequence[Value]:
        """The nodes as the body of a scan over the examples."""
        inside = set(nodes)
        # A dynamic sequence cannot enter a body, so the scan that makes it moves in too.
        sequences = [x for node in nodes for x in node.operands if is_dynamic(x)]
        inside.update(nodes_behind(sequences, lambda x: not is_dynamic(x)))
        nodes = sorted(inside, key=lambda node: node.serial)
        read = [*(x for node in nodes for x in node.operands), *outputs]
        free = [x for x in dict.fromkeys(read) if x.node not in inside]
        sliced, captured = [x for x in free if x in mapped], [x for x in free if x not in mapped]
        body = closed("body", sliced + captured, nodes, outputs)
        scan = ops.Scan(body, 0, len(sliced), self.size)
        count = ops.Constant(Literal.splat(self.size, I64))()
        return scan.results(count, *(new.get(x, x) for x in sliced + captured))


def _stack_for(x: Value, size: int) -> Value:
    """A new argument that holds an x for each example."""
    return Value(x.type._replace(shape=(size, *x.shape)).checked())


def _has_sequences(node: Node) -> bool:
    return any(map(is_dynamic, (*node.operands, *node.results)))


def _first(stack: Value) -> Value:
    rank, shape = stack.type.rank, stack.shape[1:]
    return ops.Slice((0,) * rank, (1,) * rank, (1, *shape))(stack).reshape(*shape)


def expand_vmap(node: Node, operands: Sequence[Value]) -> list[Value]:
    op = node.op
    assert isinstance(op, ops.Vmap)
    outputs, examples = operands[: op.outputs], operands[op.outputs :]
    if any(
        not isinstance(x.op, ops.Example) or x.operands[0].shape[0] != op.size for x in examples
    ):
        raise IRError(node.location, f"an example must be an 'ms.example' of {op.size} elements")
    if not op.size:
        return [result.like(0) for result in node.results]
    stacks = {example: example.operands[0] for example in examples}
    try:
        return Batches(op.size).outputs(outputs, stacks, [True] * op.outputs)
    except OpError as error:  # one more axis can pass the limits of a tensor
        raise IRError(node.location, f"'{op.name}' {error}") from None


def with_examples(function: Function, positions: Sequence[int], size: int) -> Function:
    """The function for `size` examples, along a new first axis of those arguments and results."""
    if shared := sorted({*function.updates.values()} - {*positions}):
        message = f"'{function.name}' updates argument {shared[0]}, which must therefore be mapped"
        raise IRError(ir.Location.current, message)
    try:
        stacks = {x: _stack_for(x, size) for x in picked(function.arguments, positions)}
        examples = {x: ops.Example()(stack) for x, stack in stacks.items()}
        outputs = with_watches(function).inline([examples.get(x, x) for x in function.arguments])
        results = ops.Vmap(len(outputs), size).results(*outputs, *examples.values())
    except OpError as error:
        raise IRError(ir.Location.current, f"'{function.name}' {error}") from None
    arguments = [stacks.get(x, x) for x in function.arguments]
    return replace(function, arguments=arguments, results=results)
