"""`--ms-partition`: the program that every rank runs, on its own slices."""

from collections.abc import Sequence

from sporec_dialects import Function, Node, Value, ops
from sporec_dialects.bodies import types_of
from sporec_dialects.graph import closed, nodes_behind
from sporec_dialects.mesh import Layout, parts, slice_shape
from sporec_dialects.op import Rearrangement, Region
from sporec_passes.autodiff import autodiff
from sporec_passes.parallel.forms import RESULT, Form, Side, Strategy
from sporec_passes.parallel.routes import Redistribute, coordinate
from sporec_passes.parallel.settings import Settings, bucket_numbers
from sporec_passes.parallel.sites import Sites, Use
from sporec_passes.rewriting import rewritten
from sporec_passes.simplify import simplify


def partition(graph: Sites, settings: Settings) -> Function:
    """Derivatives are expanded on the way, since they decide which collectives are needed."""

    def expanded(node: Node, operands: list[Value]) -> Value:
        op = node.op
        return op.as_collectives(*operands) if isinstance(op, Redistribute) else op(*operands)

    function = autodiff(_Partition(graph, settings).function())
    return simplify(rewritten(function, expanded, only_with=Redistribute))


class _Partition:
    """Builds bodies on the values outside them, so that what they capture is moved only once."""

    def __init__(self, graph: Sites, settings: Settings) -> None:
        self._graph, self._mesh = graph, settings.mesh
        self._local: dict[Value, Value] = {}
        self._moved: dict[tuple[Value, Side], Value] = {}
        trained = {graph.weight_of[x]: x for x in graph.differentiated if x in graph.weight_of}
        order = sorted(trained)
        sizes = [trained[at].type.nbytes for at in order]
        numbers = bucket_numbers(sizes, settings.bucket_ends, settings.bucket_bytes)
        self._buckets = dict(zip(order, numbers, strict=True))

    def function(self) -> Function:
        whole = self._graph.function
        arguments = list(map(self._argument, whole.arguments))
        return Function(whole.name, arguments, self._body(whole), whole.parameters, whole.updates)

    def _slice_type(self, value: Value, layout: Layout) -> Value:
        return Value(value.type._replace(shape=slice_shape(self._mesh, value.shape, layout)))

    def _argument(self, value: Value) -> Value:
        self._local[value] = self._slice_type(value, self._graph.layout(value))
        return self._local[value]

    def _body(self, body: Function) -> list[Value]:
        for node in body.nodes():
            first, graph = node.results[0], self._graph
            if not any(first in each for each in (graph.free, graph.shortcuts, graph.outer)):
                with node.location:
                    self._local.update(zip(node.results, self._node(node), strict=True))
        return self._read(body.results, self._graph.read[body])

    def _read(self, values: Sequence[Value], uses: Sequence[Use | None]) -> list[Value]:
        return [self._as(x, use.side()) for x, use in zip(values, uses, strict=True) if use]

    def _as(self, value: Value, side: Side) -> Value:
        graph, mesh = self._graph, self._mesh
        value = graph.outer.get(value, value)
        if form := graph.free.get(value):
            assert value.node
            strategy = form.following(mesh, form.unsplit, RESULT, side.layout)
            own = form.side(strategy, RESULT)
            return Redistribute(mesh, own, side)(
                self._on_slices(value.node, form, strategy, own.layout)
            )
        if value in graph.shortcuts:
            x = graph.outer.get(value.operands[0], value.operands[0])
            old, shape = graph.layout(x), slice_shape(mesh, value.shape, side.layout)
            exchange = ops.Exchange.on(mesh, old, side.layout, shape)
            moved = exchange(self._as(x, Side(old, ())))
            return Redistribute(mesh, Side(side.layout, ()), side)(moved)
        if ops.DYNAMIC in value.shape:  # a sequence of unknown length is whole wherever it is
            return self._local[value]
        if (value, side) not in self._moved:
            source = graph.made[value]
            bucket = self._buckets.get(graph.weight_of.get(value, -1), 0)
            op = Redistribute(mesh, source.side(), side, source.site.form.combiner, (0, bucket))
            self._moved[value, side] = op(self._local[value])
        return self._moved[value, side]

    def _node(self, node: Node) -> Sequence[Value]:
        graph, op = self._graph, node.op
        if node in graph.of_node and not op.has_many_results:
            site, layout = graph.made[node.result].site, graph.layout(node.result)
            return [self._on_slices(node, site.form, site.strategy or (), layout)]
        operands = self._read(node.operands, graph.read[node])
        if isinstance(op, Region):
            op, captured = self._closed(op)
            operands += captured
        types = [self._slice_type(y, graph.layout(y)).type for y in node.results]
        return Node(op, operands, types).results

    def _on_slices(self, node: Node, form: Form, strategy: Strategy, layout: Layout) -> Value:
        mesh, result, op = self._mesh, node.result, node.op
        operands = self._read(node.operands, self._graph.read[node])
        for factor, position in form.indexed:
            if axes := strategy[factor]:
                start = coordinate(mesh, axes) * (form.sizes[factor] // parts(mesh, axes))
                operands[position] -= start.broadcast((), operands[position].shape)
        type_ = self._slice_type(result, layout).type
        if any(strategy):
            op = op.on_slices(types_of(operands), type_.shape)
        return operands[0] if isinstance(op, ops.Shard) else Node(op, operands, [type_]).result

    def _closed(self, op: Region) -> tuple[Region, list[Value]]:
        """The op with its bodies on slices, and the values that those capture."""
        opened = []
        for body in op.bodies:
            own = [self._argument(x) for x in body.arguments if x not in self._graph.outer]
            start = Node(op, (), ()).serial
            results = self._body(body)
            inside, nodes = set(own), []
            for node in nodes_behind(results, lambda x: not x.node or x.node.serial < start):  # noqa: B023
                may_leave = isinstance(node.op, Rearrangement | Redistribute)
                if not may_leave or not inside.isdisjoint(node.operands):
                    nodes.append(node)
                    inside.update(node.results)
            read = [*(x for node in nodes for x in node.operands), *results]
            opened.append((body.name, own, nodes, results, [x for x in read if x not in inside]))
        captured = list(dict.fromkeys(x for *_, free in opened for x in free))
        bodies = [closed(name, own + captured, nodes, ys) for name, own, nodes, ys, _ in opened]
        return op.with_bodies(*bodies), captured
