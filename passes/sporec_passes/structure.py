"""What makes two kernels the same."""

from typing import NamedTuple

from sporec_dialects import Function, Node, Op, TensorType, Value


class Structure(NamedTuple):
    """A function without its name and locations. Values are numbered: arguments, then results."""

    arguments: tuple[TensorType, ...]
    nodes: tuple[tuple[Op, tuple[int, ...], tuple[TensorType, ...]], ...]
    results: tuple[int, ...]
    updates: tuple[tuple[int, int], ...]

    @staticmethod
    def of(function: Function) -> "Structure":
        nodes = function.nodes()
        number = function.numbered(nodes).__getitem__
        return Structure(
            tuple(function.argument_types),
            tuple(
                (node.op, tuple(map(number, node.operands)), tuple(x.type for x in node.results))
                for node in nodes
            ),
            tuple(map(number, function.results)),
            tuple(function.updates.items()),
        )

    def function(self, name: str) -> Function:
        arguments = list(map(Value, self.arguments))
        values = arguments.copy()
        for op, operands, types in self.nodes:
            values += Node(op, [values[i] for i in operands], types).results
        results = [values[i] for i in self.results]
        return Function(name, arguments, results, updates=dict(self.updates))
