"""`--ms-reduce-sparse-grad`.

A scatter into zeros is a list of rows, and an op that works row by row keeps it one. Each such op
is built both ways. Readers take the rows where they can, and what nobody reads is dropped.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from sporec_dialects import Function, Node, Value, ops
from sporec_dialects.graph import nodes_behind
from sporec_dialects.mlir import ir
from sporec_dialects.regions import Caller
from sporec_dialects.tensors import BOOL
from sporec_passes.layout import all_bodies, rewritten, unarranged
from sporec_passes.simplify import simplify
from sporec_passes.sparse import remarks
from sporec_passes.sparse.backgrounds import unless_kept
from sporec_passes.sparse.patches import Listed, Patched, Patches, Sparse, keeps_rows
from sporec_passes.sparse.remarks import Finding


@dataclass
class _Program:
    heights: set[int]  # of the weights that it updates
    is_partitioned: bool  # so that all ranks have as many rows
    findings: list[Finding] = field(default_factory=list)

    def lists_rows(self, node: Node) -> bool:
        """Whether it adds rows to a gradient, or marks them in a constant."""
        if not isinstance(op := node.op, ops.Scatter) or op.batch:
            return False
        table, _, updates = node.operands
        if remarks.is_of_a_gradient(node.location):
            return op.kind == "sum"
        if node.result.shape[0] not in self.heights:
            return False
        if op.kind == "sum":
            return table.is_splat_of(0) and table.dtype != BOOL
        return op.kind == "set" and all(x.literal and x.literal.is_splat for x in (table, updates))


def reduce_sparse_gradients(
    function: Function, is_partitioned: bool
) -> tuple[Function, list[Finding]]:
    """Takes a simplified function, and gives that very one if it has no rows to keep."""
    updated = (function.arguments[at] for at in function.updates.values())
    program = _Program({x.shape[0] for x in updated if x.shape}, is_partitioned)
    if not any(program.lists_rows(node) for body in all_bodies(function) for node in body.nodes()):
        return function, []
    body = _Body(program, function, function.updates, remarks.RETURNED)
    reduced = replace(function, results=body.built(function.arguments))
    nodes = (node for body in all_bodies(reduced) for node in body.nodes())
    return simplify(reduced) if any(n.op.gives_rows for n in nodes) else function, program.findings


def without_row_tensors(function: Function) -> Function:
    """With each merge as a sort and sums, which leaves only tensors."""

    def rule(node: Node, operands: list[Value]) -> Value:
        op = node.op
        is_merging = isinstance(op, ops.MergedIndices | ops.MergedValues)
        return op.decompose(*operands) if is_merging and node.result.type.size else op(*operands)  # type: ignore[attr-defined]

    return rewritten(function, rule, only_with=ops.Rows)


class _Body:
    """`updates` are the results that become weights. `leaving` is said of any other."""

    def __init__(
        self, program: _Program, body: Function, updates: Collection[int], leaving: str
    ) -> None:
        self._program, self._body, self._leaving = program, body, leaving
        self._nodes, self._patches = body.nodes(), Patches()
        self._updates = [body.results[at] for at in updates]
        self._dense: dict[Value, Value] = {}
        self._sparse: dict[Value, Sparse] = {}
        self._lookups: dict[Value, ir.Location] = {}
        self._findings: list[tuple[Node | None, Finding]] = []  # with the op that must be needed
        readers = [node for node in self._nodes if not keeps_rows(node.results[0])]
        self._read_whole = {*body.results, *(x for node in readers for x in node.operands)}

    def built(self, arguments: Sequence[Value | tuple[Patched, ir.Location]]) -> list[Value]:
        for old, new in zip(self._body.arguments, arguments, strict=True):
            if isinstance(new, Value):
                self._dense[old] = new
            else:
                self._sparse[old], self._lookups[old] = (indices, rows, background), _ = new
                self._dense[old] = ops.Scatter("set")(background, indices, rows)
        for node in self._nodes:
            with node.location:
                self._node(node)
        results = self._body.results
        for x in results:
            self._put_if_table(x, is_last=True)
            if x in self._sparse:
                self._note(None, x, self._lookups[x], self._leaving)
        results = [self._dense[x] for x in results]
        needed = {None, *nodes_behind(results)}
        self._program.findings += [finding for node, finding in self._findings if node in needed]
        return results

    def _note(self, reader: Node | None, x: Value, cause: ir.Location, text: str) -> None:
        self._findings.append((reader, Finding(self._lookups[x], cause, text)))

    def _node(self, node: Node) -> None:
        if isinstance(node.op, Caller):
            self._dense.update(zip(node.results, self._caller(node, node.op), strict=True))
            return
        outcome = self._on_rows(node)
        if isinstance(outcome, Value):
            self._dense[node.result] = outcome
            return
        for x in node.operands if isinstance(outcome, str) else ():
            self._put_if_table(x)
        results = node.copy([self._dense[x] for x in node.operands])
        self._dense.update(zip(node.results, results, strict=True))
        sparse = [x for x in node.operands if x in self._sparse]
        if isinstance(outcome, str):
            own = [node.location] * self._program.lists_rows(node)
            for lookup in [*(self._lookups[x] for x in sparse), *own]:
                self._findings.append((results[0].node, Finding(lookup, node.location, outcome)))
        elif outcome:
            self._lookups[node.result] = self._lookups[sparse[0]] if sparse else node.location
            if outcome.slots < node.result.shape[0]:
                self._sparse[node.result] = outcome
            else:
                self._note(results[0].node, node.result, node.location, remarks.TOO_MANY)

    def _on_rows(self, node: Node) -> Sparse | Value | str | None:
        """The result as rows, or computed from rows; or else why its operands must be whole."""
        op, patches = node.op, self._patches
        if self._program.lists_rows(node):
            return self._listed(node)
        if isinstance(op, ops.Reduce) and op.axes[:1] == (0,):
            (x,) = node.operands
            if not node.result.shape:  # so the order of the elements does not matter
                op = replace(op, axes=tuple(range((x := unarranged(x)).type.rank)))
            if x in self._sparse and (total := patches.reduced(op, self._sparse[x])):
                return total
        operands = [self._sparse.get(x) or self._dense[x] for x in node.operands]
        match op, operands:
            case _ if all(isinstance(x, Value) for x in operands):
                return None
            case ops.AllReduce(kind="sum"), [Listed() as listed]:
                if not self._program.is_partitioned:
                    return remarks.OWN_COUNTS
                gather = ops.AllGather(0, mesh=op.mesh, axes=op.axes, ranks=op.ranks)
                indices, rows = map(gather, listed.joined())
                return Listed((indices,), (rows,), listed.type)
            case _ if keeps_rows(node.results[0]):
                return patches.applied(op, operands) or remarks.MEETS_DENSE
        return remarks.needs_whole(op)

    def _listed(self, node: Node) -> Sparse | str:
        table, indices, updates = (self._dense[x] for x in node.operands)
        flat = self._patches.flat(indices)
        rows = updates.reshape(*flat.shape, *table.shape[1:])
        if node.op != ops.Scatter("sum"):
            assert updates.literal
            return self._patches.marked(table, flat, rows.like(updates.literal.scalar))
        listed = Listed((flat,), (rows,), table.type)
        if earlier := self._sparse.get(node.operands[0]):
            return self._patches.applied(ops.Add(), [earlier, listed]) or remarks.MEETS_DENSE
        if table.is_splat_of(0):
            return listed
        return remarks.MEETS_DENSE if table.node else remarks.CARRIED

    def _is_table(self, x: Value) -> bool:
        """Whether it is a weight's new value, whose rows are best put into its background."""
        if not isinstance(patch := self._sparse.get(x), Patched):
            return False
        is_kept = self._patches.backgrounds.kept(patch.background)
        return x in self._updates or bool(is_kept and x.shape[0] in self._program.heights)

    def _put_if_table(self, x: Value, is_last: bool = False) -> None:
        """Along with the tables that share its slots, so that one kernel writes them all."""
        if not self._is_table(x):
            return
        own, backgrounds = self._patches.merged(self._sparse[x]), self._patches.backgrounds
        patches = {
            y: patch
            for y, patch in self._sparse.items()
            if isinstance(patch, Patched) and patch.indices is own.indices and y.shape == x.shape
            if y in self._read_whole and self._is_table(y)
        }
        tables = {y: patch.background for y, patch in patches.items()}
        if is_last:  # the state that no gradient reaches may stay as it is, too
            tables |= {y: self._dense[y] for y in self._updates if self._may_stay(y, x)}
        with x.node.location if x.node else ir.Location.current:
            claims = {y: claim for y in tables if (claim := backgrounds.kept(tables[y]))}
            if len(claims) < len(tables):
                self._note(None, x, ir.Location.current, remarks.MOVES_ALL)
            tables |= {y: claim.value for y, claim in claims.items() if claim.is_certain}
            if doubts := {y: claim for y, claim in claims.items() if not claim.is_certain}:
                found = unless_kept([tables[y] for y in doubts], [*doubts.values()])
                tables.update(zip(doubts, found, strict=True))
            rows = (patch.rows for patch in patches.values())
            put = ops.PutRows().results(*map(tables.__getitem__, patches), *rows, own.indices)
        self._dense.update(tables | dict(zip(patches, put, strict=True)))
        for y in patches:
            del self._sparse[y]

    def _may_stay(self, y: Value, like: Value) -> bool:
        is_alike = y.shape == like.shape and y not in self._lookups
        return is_alike and bool(self._patches.backgrounds.kept(self._dense[y]))

    def _caller(self, node: Node, op: Caller) -> Sequence[Value]:
        """A gradient that the bodies capture is passed in as its indices, rows and background."""
        operands: list[Value] = []
        spans, dense = [], []
        for at, x in enumerate(node.operands):
            patch = self._patches.merged(self._sparse[x]) if x in self._sparse else None
            is_captured = at >= op.controls + op.first_captured
            rest = patch and is_captured and self._patches.backgrounds.scalar(patch.background)
            spans.append(len(operands))
            if patch and rest:
                operands += [patch.indices, patch.rows, rest]
            else:
                self._put_if_table(x)
                operands.append(self._dense[x])
                dense.append(x)

        def rebuilt(body: Function) -> Function:
            arguments = [Value(x.type) for x in operands]
            given: list[Value | tuple[Patched, ir.Location]] = []
            for x, inner, at in zip(
                node.operands[op.controls :], body.arguments, spans[op.controls :], strict=True
            ):
                if x in dense:
                    arguments[at] = Value(inner.type)  # which for a sequence is an element's
                    given.append(arguments[at])
                    continue
                indices, rows, rest = arguments[at : at + 3]
                known = operands[at + 2].literal
                background = inner.like(known.scalar) if known else rest.broadcast((), x.shape)
                given.append((Patched(indices, rows, background), self._lookups[x]))
            updates = [at for at, y in enumerate(node.results) if y in self._updates]
            results = _Body(self._program, body, updates, remarks.LEAVES_BODY).built(given)
            return Function(body.name, arguments[op.controls :], results)

        results = op.with_bodies(*map(rebuilt, op.bodies)).results(*operands)
        for x in dense:
            if x in self._sparse:
                self._note(results[0].node, x, node.location, remarks.needs_whole(op))
        return results
