"""The pass `--ms-lower-fake-quant`.

In integer mode a value is followed as a form: integers, and coefficients that are not yet applied.
Scales, shifts, sums and bounds change only the coefficients. The next fake-quant applies them all
in one `ms.requantize`. Any other reader gets floats, and a remark.
"""

from collections import defaultdict
from collections.abc import Sequence

from sporec_dialects import Function, IRError, Node, Value, ops
from sporec_dialects.op import Region, View
from sporec_dialects.tensors import F32, FLOATS
from sporec_passes.quant.deploying import weight_names
from sporec_passes.quant.forms import Codes, Form, Grid, as_affine
from sporec_passes.quant.products import StaysFloat
from sporec_passes.quant.rules import NO_RANGE, integer_form
from sporec_passes.remarks import Spelled, names_in, place_of
from sporec_passes.rewriting import all_nodes, rewritten
from sporec_passes.simplify import simplify
from sporec_passes.steadiness import steady_values

_MOST_BITS = 8


def has_fake_quant(function: Function) -> bool:
    return any(map(_is_fake_quant, all_nodes(function)))


def has_only_float_products(function: Function) -> bool:
    return {n.result.dtype in FLOATS for n in all_nodes(function) if _is_product(n)} == {True}


def in_floats(function: Function) -> Function:
    def rule(node: Node, operands: list[Value]) -> Value:
        op = node.op
        return op.decompose(*operands) if isinstance(op, ops.FakeQuant) else op(*operands)

    return simplify(rewritten(function, rule))


def in_integers(function: Function) -> tuple[Function, list[Spelled]]:
    """Also a remark for each of the user's ops that stays float."""
    lowering = _Lowering(function)
    lowered = lowering.body(function)
    return simplify(lowered), lowering.remarks(lowered)


class _Lowering:
    """Values are those of the old function, unless they are called new."""

    def __init__(self, function: Function) -> None:
        self._steady = steady_values(function, in_loops=False)
        self._names = weight_names(function)
        self._forms: dict[Value, Form] = {}
        self._new: dict[Value, Value] = {}
        self._readers: defaultdict[Value, list[Node | None]] = defaultdict(list)
        self._floats: dict[Node | None, tuple[Node, str]] = {}  # new nodes: the old one, and why

    def body(self, function: Function) -> Function:
        for node in function.nodes():
            for x in dict.fromkeys(node.operands) if not isinstance(node.op, ops.Compare) else ():
                self._readers[x].append(node)
        for x in function.results:
            self._readers[x].append(None)
        self._new |= {x: x for x in function.arguments}
        return function.rebuild(self._rule)

    def _rule(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        op = node.op
        if isinstance(op, Region):
            results = op.with_bodies(*map(self.body, op.bodies)).results(*operands)
        elif op.has_many_results or node.result.dtype not in FLOATS or not operands:
            results = node.copy(operands)
        else:
            results = (self._lowered(node, operands),)
        self._new.update(zip(node.results, results, strict=True))
        return results

    def _lowered(self, node: Node, operands: list[Value]) -> Value:
        op, value = node.op, node.result
        if isinstance(op, ops.FakeQuant) and op.flaw:
            raise IRError(node.location, f"cannot lower {op.layer or 'a range'}: it {op.flaw}")
        try:
            form = self._form(node, operands)
        except StaysFloat as reason:
            y = op.decompose(*operands) if isinstance(op, ops.FakeQuant) else op(*operands)
            if not isinstance(op, View):  # which computes nothing
                self._note(y, node, f"stays float, since {reason}")
            return y
        y, readers = form.floats(), self._readers[value]
        is_shared = len(readers) > 1 and not all(x and _is_fake_quant(x) for x in readers)
        if is_shared and not isinstance(form, Codes):
            self._note(y, node, "gives floats, since its result has several readers and no range")
        else:
            self._forms[value] = form
        return y

    def _form(self, node: Node, operands: list[Value]) -> Form:
        op, value = node.op, node.result
        if value.dtype != F32:
            raise StaysFloat(f"it is in {value.dtype.name}, not float32")
        if not all(x.type.size for x in (value, *operands)):
            raise StaysFloat("it is empty")
        if isinstance(op, ops.FakeQuant):
            if op.bits > _MOST_BITS:
                raise StaysFloat(f"it has {op.bits} bits")
            return self._codes(node.operands[0], op, *operands[1:])
        forms = [self._forms.get(x) for x in node.operands]
        if not any(forms) and not _is_product(node):
            raise StaysFloat(NO_RANGE)
        return integer_form(op, forms, operands, value.shape)

    def _codes(self, x: Value, op: ops.FakeQuant, minimum: Value, maximum: Value) -> Codes:
        grid, form = Grid.of(op, minimum, maximum, x.type.rank), self._forms.get(x)
        if isinstance(form, Codes) and form.grid.source == grid.source and not op.axes:
            return form
        if form:
            return as_affine(form).codes(grid)
        if x.op and x.op.selects and not op.axes and len(self._readers[x]) == 1:
            # Rounding keeps the order, so it may come first.
            parts = [self._codes(part, op, minimum, maximum).elements for part in x.operands]
            return Codes(x.op(*parts), grid)
        return Codes(op.codes(self._new[x], op.levels(minimum, maximum)), grid)

    def _note(self, new: Value, node: Node, verdict: str) -> None:
        if node.result not in self._steady:
            self._floats.setdefault(new.node, (node, verdict))

    def remarks(self, lowered: Function) -> list[Spelled]:
        """One for each call of a public op: that of its product, or else of its first part."""
        found = [self._floats[node] for node in all_nodes(lowered) if node in self._floats]
        products = {
            node: self._names.get(node.operands[1]) for node, _ in found if _is_product(node)
        }
        covered = {str(node.location) for node in products}
        remarks = []
        for node, verdict in found:
            if node in products or str(node.location) not in covered:
                covered.add(str(node.location))
                subject = next(names_in(node.location), node.op.name)
                layer = products.get(node) or getattr(node.op, "layer", "")
                text = f"{subject}{f' of {layer}' * bool(layer)} {verdict}"
                remarks.append((*place_of(node.location), text))
        return remarks


def _is_product(node: Node) -> bool:
    return isinstance(node.op, ops.Conv | ops.MatMul)


def _is_fake_quant(node: Node) -> bool:
    return isinstance(node.op, ops.FakeQuant)
