"""Takes a function of core ops to steps, by the first rule for each op that the format allows."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from sporec._exporting.formulas import formula_of
from sporec._exporting.layouts import Laid, combined
from sporec._exporting.own_rules import by_own_rule
from sporec._exporting.vocabulary import Builder, InexpressibleError
from sporec_dialects import Function, Literal, Node, Op, Value, ops
from sporec_dialects.errors import line_of
from sporec_dialects.graph import nodes_behind
from sporec_dialects.interpreter import interpret
from sporec_dialects.op import Composite, Elementwise
from sporec_dialects.tensors import Array
from sporec_passes.remarks import names_in
from sporec_passes.rewriting import uses_in

Rule = Callable[..., Any]
"""Takes the lowering, the op and its operands. Gives each result laid out, or as other core ops."""
Rules = Mapping[type[Op], Sequence[Rule]]

REFUSED = "Refused"
"""The kind of step that stands for an op with no rule. Only one that is needed is an error."""


class Lowering:
    """Of one function or body."""

    def __init__(self, builder: Builder, rules: Rules) -> None:
        self.builder, self._rules = builder, rules
        self._laid: dict[Value, Laid] = {}
        self._readers: Counter[Value] = Counter()

    def __getitem__(self, value: Value) -> Laid:
        for node in nodes_behind([value], self._laid.__contains__):
            self._lower(node)
        return self._laid[value]

    def call(self, function: Function, arguments: Sequence[Laid]) -> list[Laid]:
        inner = Lowering(self.builder, self._rules)
        inner._laid.update(zip(function.arguments, arguments, strict=True))
        inner._readers = uses_in(function)
        for node in function.nodes():
            inner._lower(node)
        return [inner[result] for result in function.results]

    def is_read_once(self, value: Value) -> bool:
        return self._readers[value] == 1

    def known(self, values: Sequence[Value]) -> list[Array]:
        """Their arrays, if they depend on weights alone."""
        nodes = nodes_behind(values)
        read = [*values, *(x for node in nodes for x in node.operands)]
        leaves = [x for x in dict.fromkeys(read) if not x.node]
        arrays = [array for x in leaves if (array := self[x].whole().data) is not None]
        has_effects = any(isinstance(n.op, ops.HostCall | ops.Collective) for n in nodes)
        if len(arrays) < len(leaves) or has_effects:
            raise InexpressibleError
        return interpret(Function("known", leaves, values), arrays)

    def _lower(self, node: Node) -> None:
        with node.location:
            made = self._by_first_rule(node)
        for result, new in zip(node.results, made, strict=True):
            self._laid[result] = self[new] if isinstance(new, Value) else new

    def _by_first_rule(self, node: Node) -> Sequence[Laid | Value]:
        op = node.op
        if not op.has_many_results and not isinstance(op, ops.Constant):
            if not node.result.type.size:
                return [node.result.like(0)]
            if not all(x.type.size for x in node.operands) and not isinstance(op, _KEEP_SOME):
                nothing = (Literal.splat(0, x.dtype, x.shape).array() for x in node.operands)
                return [ops.Constant(Literal.of(op.run(*nothing)))()]
        for rule in (*self._rules.get(type(op), ()), _by_formula, _by_lower, _by_decomposition):
            try:
                made = rule(self, op, *node.operands)
            except InexpressibleError as error:
                if problem := str(error):
                    break
            else:
                return [made] if isinstance(made, Laid | Value) else made
        why = ": ".join(filter(None, [line_of(node.location), problem or _problem(node)]))
        inputs, types = [self[x].var for x in node.operands], [x.type for x in node.results]
        return [*map(Laid.of, self.builder.append(REFUSED, inputs, types, why=why))]


_KEEP_SOME = ops.Concat | ops.Scatter | ops.Collective  # with an empty operand


def _by_formula(lowering: Lowering, op: Op, *operands: Value) -> Laid:
    return combined(formula_of(op), [lowering[x] for x in operands])


def _by_lower(lowering: Lowering, op: Op, *operands: Value) -> Laid:
    if not isinstance(op, Elementwise):
        raise InexpressibleError
    return combined(partial(by_own_rule, op), [lowering[x] for x in operands])


def _by_decomposition(lowering: Lowering, op: Op, *operands: Value) -> Value:
    if not isinstance(op, Composite) or op.takes_rows:
        raise InexpressibleError
    return op.decompose(*operands)


def _problem(node: Node) -> str:
    name = next(names_in(node.location), "an op")
    match node.op:
        case ops.HostCall(function="print" | "print_to_file"):
            return "it prints"
        case ops.HostCall(function="raise"):
            return "it raises an error for some values"
        case ops.HostCall():
            return f"{name} calls Python as the model runs"
        case ops.Collective() | ops.Rank():
            return f"{name} needs other processes"
        case ops.Scan():
            return "it records the steps of a loop whose length is not fixed"
    return f"{name} needs {node.op.name} of {', '.join(str(x.type) for x in node.operands)}"
