"""Takes contractions out of the scans that derivatives make.

A backward scan computes each forward step again, and adds each step's part of a weight's
gradient. Both are matmuls, which can be recorded by the first scan, or done once after the second.
"""

from collections.abc import Sequence
from dataclasses import replace

from sporec_dialects import Function, Node, Value, ops
from sporec_dialects.examples import with_axis_moved
from sporec_dialects.op import Elementwise, Rearrangement
from sporec_passes.rewriting import uses_in

_Contraction = ops.MatMul | ops.Conv
_MOST_RECORDED = 8  # times the size of what a scan carries


def economize_scans(function: Function) -> Function:
    """Leaves what it makes unused to `simplify`."""

    def economized(body: Function) -> Function:
        while shared := _with_a_record(body):
            body = shared
        return body.rebuild(_without_sums)

    has_scans = any(node.op.has_many_results for node in function.nodes())
    return economized(function.map_bodies(economized)) if has_scans else function


def _with_a_record(function: Function) -> Function | None:
    """Has one scan record what a later one computes again; None if there is no such pair."""
    for later in function.nodes():
        if not isinstance(op := later.op, ops.Scan):
            continue
        sequences = later.operands[1 + op.carried : 1 + op.first_captured]
        for earlier in dict.fromkeys(x.node for x in sequences if isinstance(x.op, ops.Scan)):
            if earlier and (repeats := _repeats(earlier, later)):
                return _recorded(function, earlier, later, repeats)
    return None


def _repeats(earlier: Node, later: Node) -> dict[Value, Value]:
    """The costly values of the later body, with their equals in the earlier one."""
    first, second = earlier.op, later.op
    assert isinstance(first, ops.Scan) and isinstance(second, ops.Scan)
    if earlier.operands[0] is not later.operands[0]:
        return {}

    def by_operand(node: Node, op: ops.Scan) -> list[tuple[tuple[Value, bool], Value]]:
        arguments = list(enumerate(op.body.arguments))[op.carried :]
        return [((node.operands[1 + at], at < op.first_captured), x) for at, x in arguments]

    made = zip(earlier.results[first.carried :], first.body.results[first.carried :], strict=True)
    known = dict(by_operand(earlier, first)) | {(sequence, True): x for sequence, x in made}
    equal = {x: known[key] for key, x in by_operand(later, second) if key in known}
    steps = {
        (node.op, *node.operands): node.result
        for node in first.body.nodes()
        if node.op.pure and not node.op.has_many_results
    }
    uses, costly = uses_in(second.body), dict[Value, None]()
    for node in second.body.nodes():
        if twin := steps.get((node.op, *map(equal.get, node.operands))):
            equal[node.result] = twin
            # Biases are added before the record is made, so that they need no reading either.
            sums = [x for x in node.operands if x in costly and uses[x] == 1]
            if isinstance(node.op, _Contraction) or (isinstance(node.op, Elementwise) and sums):
                costly = {x: None for x in [*costly, node.result] if x not in sums}
    most = _MOST_RECORDED * sum(x.type.nbytes for x in first.body.arguments[: first.carried])
    return {x: equal[x] for x in costly if x.type.nbytes <= most}


def _recorded(
    function: Function, earlier: Node, later: Node, repeats: dict[Value, Value]
) -> Function:
    first, second = earlier.op, later.op
    assert isinstance(first, ops.Scan) and isinstance(second, ops.Scan)
    elements, at = {x: Value(x.type) for x in repeats}, second.first_captured
    body = second.body.rebuild(lambda node, xs: elements.get(node.results[0]) or node.copy(xs))
    body = replace(body, arguments=[*body.arguments[:at], *elements.values(), *body.arguments[at:]])
    recording = replace(first.body, results=[*first.body.results, *repeats.values()])
    records: list[Value] = []

    def rule(node: Node, operands: list[Value]) -> Sequence[Value]:
        if node is earlier:
            results = first.with_bodies(recording).results(*operands)
            records.extend(results[len(node.results) :])
            return results[: len(node.results)]
        if node is later:
            op = replace(second, body=body, sliced=second.sliced + len(records))
            return op.results(*operands[: 1 + at], *records, *operands[1 + at :])
        return node.copy(operands)

    return function.rebuild(rule)


def _without_sums(node: Node, operands: list[Value]) -> Sequence[Value]:
    """Computes a carried sum of products after the scan, from the sequences of their factors."""
    op = node.op
    if not isinstance(op, ops.Scan) or op.length < 2:
        return node.copy(operands)
    body, uses = op.body, uses_in(op.body)
    sliced = slice(op.carried, op.first_captured)
    given = dict(zip(body.arguments[sliced], operands[1:][sliced], strict=True))
    made, sums = list(body.results[op.carried :]), {}
    for at, (old, new) in enumerate(zip(body.arguments[: op.carried], body.results, strict=False)):
        if new.op == ops.Add() and new.operands[0] is old and uses[old] == uses[new] == 1:
            views, part = _peeled(new.operands[1])
            if isinstance(part.op, ops.MatMul) or (
                isinstance(part.op, ops.Reduce) and part.op.kind == "sum"
            ):
                bases = {_peeled(x)[1]: None for x in part.operands}
                added = [x for x in bases if x not in given and x not in made]
                if sum(x.type.size for x in added) <= part.type.size:
                    made += added
                    sums[at] = views, part
    if not sums:
        return node.copy(operands)
    carried = [body.arguments[at] if at in sums else body.results[at] for at in range(op.carried)]
    results = list(op.with_bodies(replace(body, results=carried + made)).results(*operands))
    given |= dict(zip(made, results[op.carried :], strict=True))
    for at, (views, part) in sums.items():
        total = _over_steps(part, [_stacked(x, given) for x in part.operands])
        for view in reversed(views):
            total = view(total)
        results[at] = operands[1 + at] + total
    return results[: len(node.results)]


def _peeled(x: Value) -> tuple[list[Rearrangement], Value]:
    views = []
    while isinstance(x.op, Rearrangement):
        views.append(x.op)
        x = x.operands[0]
    return views, x


def _stacked(x: Value, sequences: dict[Value, Value]) -> Value:
    views, base = _peeled(x)
    stack = sequences[base]
    for view in reversed(views):
        (stack,) = view.batched(stack.shape[0], [stack], [True]) or ()
    return stack


def _over_steps(part: Value, stacks: list[Value]) -> Value:
    op = part.op
    if isinstance(op, ops.Reduce):
        return stacks[0].sum([0, *(axis + 1 for axis in op.axes)])
    assert isinstance(op, ops.MatMul)
    lhs, rhs = stacks
    lhs = with_axis_moved(lhs, 0, lhs.type.rank - 1 - op.depth)
    return ops.MatMul(op.batch, op.depth + 1)(lhs, with_axis_moved(rhs, 0, op.batch))
