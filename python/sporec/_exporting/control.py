"""The rules of branches and loops."""

from collections.abc import Callable, Sequence

from sporec._exporting.layouts import Laid
from sporec._exporting.lowering import Lowering, Rules
from sporec._exporting.vocabulary import Body, InexpressibleError, Var
from sporec_dialects import TensorType, Value, ops
from sporec_dialects.bodies import split, types_of
from sporec_dialects.ops.fake_quant import clamped
from sporec_dialects.ops.loops import scan_as_while


def _body(
    lowering: Lowering, types: Sequence[TensorType], build: Callable[[list[Laid]], list[Laid]]
) -> Body:
    arguments = [Var(lowering.builder, type_) for type_ in types]
    return lowering.builder.body(
        arguments, lambda: [x.whole() for x in build([*map(Laid.of, arguments)])]
    )


def _branch(lowering: Lowering, op: ops.If, condition: Value, *captured: Value) -> list[Laid]:
    outer = [lowering[x] for x in captured]
    then = _body(lowering, [], lambda _: lowering.call(op.then, outer))
    otherwise = _body(lowering, [], lambda _: lowering.call(op.otherwise, outer))
    inputs, types = [lowering[condition].whole()], op.then.result_types
    return [*map(Laid.of, lowering.builder.append("If", inputs, types, [then, otherwise]))]


def _loop(lowering: Lowering, op: ops.While, *operands: Value) -> list[Laid]:
    carried, outer = split([lowering[x] for x in operands], op.carried_count)
    inputs, types = [x.whole() for x in carried], op.body.result_types
    body = _body(lowering, types, lambda own: lowering.call(op.body, own + outer))
    return [*map(Laid.of, lowering.builder.append("While", inputs, types, [body]))]


def _scan(lowering: Lowering, op: ops.Scan, count: Value, *operands: Value) -> list[Laid]:
    """The step's body takes its turn and the carried values. It stacks what else that gives."""
    carried, sliced, outer = split([lowering[x] for x in operands], op.carried, op.sliced)
    inputs = [x.whole() for x in (lowering[count], *carried)]
    sequences = [x.whole() for x in sliced]

    def turn(own: list[Laid]) -> list[Laid]:
        at = inputs[0] - 1 - own[0].var if op.backward else own[0].var
        elements = [Laid.of(x.step("Gather", x.shape[1:], at, axis=0)) for x in sequences]
        return lowering.call(op.body, own[1:] + elements + outer)

    body = _body(lowering, [x.type for x in inputs], turn)
    types = op.result_types(count.type, *types_of(operands))
    last, made = split(lowering.builder.append("Scan", inputs, types, [body]), op.carried)
    if op.length != ops.DYNAMIC:  # a reader could not infer the length otherwise
        made = [x.step("Reshape", x.shape) for x in made]
    made = [x.step("Flip", x.shape, axes=(0,)) if op.backward else x for x in made]
    return [*map(Laid.of, last + made)]


def _as_loop(lowering: Lowering, op: ops.Scan, *operands: Value) -> Sequence[Value]:
    """It must know the sequences' length. A clamped index needs no guard in a lookup."""
    if op.length == ops.DYNAMIC and (op.sliced or op.body.results[op.carried :]):
        raise InexpressibleError
    last = op.length - 1
    return scan_as_while(op, operands, op.length, op.body.inline, lambda at: clamped(at, 0, last))


RULES: Rules = {ops.If: [_branch], ops.While: [_loop], ops.Scan: [_scan, _as_loop]}
