"""`--ms-reduce-sparse-grad`.

A scatter into zeros is a list of rows, and an op that works row by row keeps it one. Each such op
is built both ways. Readers take the rows where they can, and what nobody reads is dropped.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sporec_dialects import Function, Node, Value, ops
from sporec_dialects.graph import nodes_behind
from sporec_dialects.mlir import ir
from sporec_dialects.regions import Caller
from sporec_dialects.tensors import BF16, BOOL, F16
from sporec_passes.layout import unarranged
from sporec_passes.merging import merge
from sporec_passes.rewriting import all_nodes, rewritten
from sporec_passes.simplify import simplify
from sporec_passes.sparse import remarks
from sporec_passes.sparse.patches import Listed, Patched, Patches, Sparse, keeps_rows
from sporec_passes.sparse.remarks import Finding

# A merged row costs about as much as three dense ones, which only a sparse lookup has asked for.
# It saves less in an update that visits every row anyway.
_ROWS_PER_GATHERED, _ROWS_IF_ALL_MOVE = 3, 8


@dataclass
class _Program:
    heights: set[int]  # of the weights that it updates
    is_partitioned: bool  # so that all ranks have as many rows
    findings: list[Finding] = field(default_factory=list)
    silent: set[ir.Location] = field(default_factory=set)  # scatters that deserve no remark

    def lists_rows(self, node: Node) -> bool:
        """Whether it adds rows to a gradient, or marks them in a constant."""
        if not isinstance(op := node.op, ops.Scatter) or op.batch:
            return False
        table, _, updates = node.operands
        is_sum = op.kind == "sum" and table.dtype not in (BOOL, F16, BF16)  # those round each sum
        if is_sum:
            return table.is_splat_of(0) or remarks.is_of_a_gradient(node.location)
        is_mark = all(x.literal and x.literal.is_splat for x in (table, updates))
        return op.kind == "set" and is_mark and table.shape[0] in self.heights

    def may_be_gradient(self, x: Value, lookup: ir.Location) -> bool:
        """Unlike, say, a sum of segments in the forward pass."""
        return x.shape[0] in self.heights or remarks.is_of_a_gradient(lookup)


def reduce_sparse_gradients(
    function: Function, is_partitioned: bool
) -> tuple[Function, list[Finding]]:
    """Takes a simplified function, and gives that very one if it has no rows to keep."""
    updated = (function.arguments[at] for at in function.updates.values())
    program = _Program({x.shape[0] for x in updated if x.shape}, is_partitioned)
    if not any(map(program.lists_rows, all_nodes(function))):
        return function, []
    given = (
        simplify(_gathered_once(function.map_bodies(_gathered_once)))
        if is_partitioned
        else function
    )
    body = _Body(program, given, given.updates, remarks.RETURNED)
    reduced = replace(given, results=body.built(given.arguments))
    has_rows = any(node.op.gives_rows for node in all_nodes(reduced))
    return simplify(reduced) if has_rows else function, program.findings


def _gathered_once(body: Function) -> Function:
    """So that equal lists of indices are one value. Every rank makes the same merges."""
    return merge(body, lambda op: isinstance(op, ops.AllGather), even_impure=True)


def without_row_tensors(function: Function) -> Function:
    """With each merge as a sort and sums, which leaves only tensors."""

    def rule(node: Node, operands: list[Value]) -> Value:
        op = node.op
        if isinstance(op, ops.MergedIndices | ops.MergedValues) and node.result.type.size:
            return op.decompose(*operands)
        return op(*operands)

    return rewritten(function, rule, only_with=ops.Rows)


class _Captured(NamedTuple):
    """A body's argument that is passed in as rows."""

    patch: Patched
    lookup: ir.Location


class _Dense(NamedTuple):
    """The outcome for an op that needs its operands whole."""

    reason: str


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
        self._lookups: dict[Value, ir.Location] = {}  # of all that has been sparse
        self._findings: list[tuple[Node | None, Finding]] = []  # with the op that must be needed
        readers = [node for node in self._nodes if not keeps_rows(node.results[0])]
        self._read_whole = {*body.results, *(x for node in readers for x in node.operands)}

    def built(self, arguments: Sequence[Value | _Captured]) -> list[Value]:
        for old, new in zip(self._body.arguments, arguments, strict=True):
            if isinstance(new, Value):
                self._dense[old] = new
            else:
                self._sparse[old], self._lookups[old] = new
                indices, rows, background = new.patch
                self._dense[old] = ops.Scatter("set")(background, indices, rows)
        for node in self._nodes:
            with node.location:
                self._node(node)
        for x in self._body.results:
            self._put_if_table(x)
            if x in self._sparse:
                reason = remarks.TOO_MANY if x in self._updates else self._leaving
                self._note(None, self._lookups[x], self._lookups[x], reason)
        self._keep_idle_state()
        results = [self._dense[x] for x in self._body.results]
        needed = {None, *nodes_behind(results)}
        self._program.findings += [finding for node, finding in self._findings if node in needed]
        return results

    def _note(
        self, reader: Node | None, lookup: ir.Location, cause: ir.Location, text: str
    ) -> None:
        if lookup not in self._program.silent:
            self._findings.append((reader, Finding(lookup, cause, text)))

    def _node(self, node: Node) -> None:
        if isinstance(node.op, Caller):
            self._dense.update(zip(node.results, self._caller(node, node.op), strict=True))
            return
        outcome = self._on_rows(node)
        if isinstance(outcome, Value):
            self._dense[node.result] = outcome
            return
        for x in node.operands if isinstance(outcome, _Dense) else ():
            self._put_if_table(x)
        results = node.copy([self._dense[x] for x in node.operands])
        self._dense.update(zip(node.results, results, strict=True))
        lookups = [self._lookups[x] for x in node.operands if x in self._sparse]
        if self._program.lists_rows(node):
            lookups.append(node.location)
            if not self._program.may_be_gradient(node.result, node.location):
                self._program.silent.add(node.location)
        if isinstance(outcome, Listed | Patched):
            is_asked_for = node.result.shape[0] in self._program.heights
            least = (
                1
                if is_asked_for and not remarks.is_of_a_gradient(lookups[0])
                else _ROWS_PER_GATHERED
            )
            if least * outcome.slots < node.result.shape[0]:
                self._sparse[node.result], self._lookups[node.result] = outcome, lookups[0]
                return
            outcome = _Dense(remarks.TOO_MANY)
        if outcome:
            for lookup in lookups:
                self._note(results[0].node, lookup, node.location, outcome.reason)

    def _on_rows(self, node: Node) -> Sparse | Value | _Dense | None:
        """The result as rows, or as computed from rows. None if the op meets none."""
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
                    return _Dense(remarks.OWN_COUNTS)
                gather = ops.AllGather(0, mesh=op.mesh, axes=op.axes, ranks=op.ranks)
                indices, rows = map(gather, listed.joined())
                return Listed((indices,), (rows,), listed.type)
            case _ if keeps_rows(node.results[0]):
                return patches.applied(op, operands) or _Dense(remarks.MEETS_DENSE)
        return _Dense(remarks.needs_whole(op))

    def _listed(self, node: Node) -> Sparse | _Dense:
        table, indices, updates = (self._dense[x] for x in node.operands)
        flat = self._patches.flat(indices)
        rows = updates.reshape(*flat.shape, *table.shape[1:])
        if node.op != ops.Scatter("sum"):
            assert updates.literal
            return self._patches.marked(table, flat, rows.like(updates.literal.scalar))
        listed = Listed((flat,), (rows,), table.type)
        if earlier := self._sparse.get(node.operands[0]):
            return self._patches.applied(ops.Add(), [earlier, listed]) or _Dense(
                remarks.MEETS_DENSE
            )
        if table.is_splat_of(0):
            return listed
        return _Dense(remarks.MEETS_DENSE if table.node else remarks.CARRIED)

    def _is_table(self, x: Value) -> bool:
        """Whether it is a weight's new value, whose rows are best put into its background."""
        if not isinstance(patch := self._sparse.get(x), Patched):
            return False
        if self._patches.backgrounds.kept(patch.background):
            return x.shape[0] in self._program.heights
        return x in self._updates and _ROWS_IF_ALL_MOVE * patch.slots <= x.shape[0]

    def _put_if_table(self, x: Value) -> None:
        """Along with the tables that share its slots, so that one kernel writes them all."""
        if not self._is_table(x):
            return
        own, backgrounds = self._patches.merged(self._sparse[x]), self._patches.backgrounds
        patches = {
            y: patch
            for y, patch in self._sparse.items()
            if isinstance(patch, Patched) and patch.indices is own.indices and y.shape == x.shape
            if y is x or (y in self._read_whole and self._is_table(y))
        }
        with x.node.location if x.node else ir.Location.current:
            if not all(backgrounds.kept(patch.background) for patch in patches.values()):
                self._note(None, self._lookups[x], ir.Location.current, remarks.MOVES_ALL)
            tables = backgrounds.cheapest([patch.background for patch in patches.values()])
            rows = [patch.rows for patch in patches.values()]
            put = ops.PutRows().results(*tables, *rows, own.indices)
        self._dense.update(zip(patches, put, strict=True))
        for y in patches:
            del self._sparse[y]

    def _keep_idle_state(self) -> None:
        """An optimizer's state that no gradient reaches may stay as it is, too."""
        shapes = {x.shape for x in self._lookups}
        for x in self._updates:
            if x.node and x.shape in shapes and x not in self._lookups:
                with x.node.location:
                    (self._dense[x],) = self._patches.backgrounds.cheapest([self._dense[x]])

    def _parts(self, x: Value) -> list[Value]:
        """Its indices, its rows and the scalar in all others, if it has that form."""
        if x not in self._sparse:
            return []
        indices, rows, background = self._patches.merged(self._sparse[x])
        rest = self._patches.backgrounds.scalar(background)
        return [indices, rows, rest] if rest else []

    def _caller(self, node: Node, op: Caller) -> Sequence[Value]:
        """A gradient that the bodies capture is passed in as its parts."""
        first = op.controls + op.first_captured
        parts = [self._parts(x) if at >= first else [] for at, x in enumerate(node.operands)]
        whole = [x for x, own in zip(node.operands, parts, strict=True) if not own]
        for x in whole:
            self._put_if_table(x)
        updates = [at for at, y in enumerate(node.results) if y in self._updates]

        def rebuilt(body: Function) -> Function:
            arguments: list[Value] = []
            given: list[Value | _Captured] = []
            for at, inner in enumerate(body.arguments, op.controls):
                arguments += (own := [Value(x.type) for x in parts[at] or [inner]])
                if not parts[at]:
                    given += own
                    continue
                indices, rows, rest = own
                known = parts[at][-1].literal
                background = inner.like(known.scalar) if known else rest.broadcast((), inner.shape)
                patch = Patched(indices, rows, background)
                given.append(_Captured(patch, self._lookups[node.operands[at]]))
            results = _Body(self._program, body, updates, remarks.LEAVES_BODY).built(given)
            return Function(body.name, arguments, results)

        pairs = zip(node.operands, parts, strict=True)
        operands = [part for x, own in pairs for part in own or [self._dense[x]]]
        results = op.with_bodies(*map(rebuilt, op.bodies)).results(*operands)
        for x in filter(self._sparse.__contains__, whole):
            self._note(results[0].node, self._lookups[x], node.location, remarks.needs_whole(op))
        return results
