"""What each kind of op makes of operands that are integers underneath."""

import functools
import math
from collections.abc import Sequence

from sporec_dialects import Op, Value, ops
from sporec_dialects.op import View
from sporec_dialects.ops.views import pad
from sporec_dialects.tensors import I32, Ints
from sporec_passes.quant.coefficients import compact, number, spread
from sporec_passes.quant.forms import Affine, Codes, Form, as_affine
from sporec_passes.quant.products import StaysFloat, integer_product

NO_RANGE = "its input has no range"
_LONGEST_SUM = 1 << 23  # of codes, in int32

Forms = Sequence[Form | None]


@functools.singledispatch
def integer_form(op: Op, forms: Forms, operands: Sequence[Value], shape: Ints) -> Form:
    """The form of the result, given those of the operands that have one, or `StaysFloat`."""
    if not op.selects:
        raise StaysFloat("it has no integer form")
    codes = [x for x in forms if isinstance(x, Codes) and x.grid.is_per_tensor]
    if len(codes) < len(forms):
        raise StaysFloat("neither its input nor its result has a range for the whole tensor")
    if any(x.grid.source != codes[0].grid.source for x in codes):
        raise StaysFloat("its inputs have different ranges, and its result has none")
    return codes[0].selected(op(*(x.elements for x in codes)))


_selected = integer_form.dispatch(Op)


@integer_form.register
def _(op: View, forms: Forms, operands: Sequence[Value], shape: Ints) -> Form:
    if viewed := forms[0] and forms[0].viewed(op, shape):
        return viewed
    raise StaysFloat(NO_RANGE)


@integer_form.register
def _(op: ops.StopGradient, forms: Forms, operands: Sequence[Value], shape: Ints) -> Form:
    if not forms[0]:
        raise StaysFloat(NO_RANGE)
    return forms[0]


@integer_form.register
def _(op: ops.Conv | ops.MatMul, forms: Forms, operands: Sequence[Value], shape: Ints) -> Form:
    x, w = forms
    if not isinstance(w, Codes):
        raise StaysFloat("its weights have no range of 8 bits or fewer")
    if not isinstance(x, Codes):
        raise StaysFloat(NO_RANGE)
    return integer_product(op, x, w, shape)


def _with_coefficient(forms: Forms, operands: Sequence[Value]) -> tuple[Affine, Value]:
    """Of the two operands of an op that commutes."""
    for form, other in zip(forms, reversed(operands), strict=True):
        if form and (coefficient := compact(other)):
            return as_affine(form), coefficient
    raise StaysFloat("it has no integer form" if all(forms) else "an input has no range")


@integer_form.register
def _(op: ops.Add | ops.Sub, forms: Forms, operands: Sequence[Value], shape: Ints) -> Form:
    a, b = (form and as_affine(form) for form in forms)
    is_difference = isinstance(op, ops.Sub)
    b = -b if b and is_difference else b
    if a and b:
        return a + b
    form, shift = _with_coefficient([a, b], operands)
    return form.shifted(-shift if a and is_difference else shift)


@integer_form.register
def _(op: ops.Mul | ops.Div, forms: Forms, operands: Sequence[Value], shape: Ints) -> Form:
    if isinstance(op, ops.Div) and not compact(operands[1]):
        raise StaysFloat("it has no integer form")
    form, factor = _with_coefficient(forms, operands)
    return form.scaled(op, factor)


@integer_form.register
def _(op: ops.Maximum | ops.Minimum, forms: Forms, operands: Sequence[Value], shape: Ints) -> Form:
    if all(forms):
        return _selected(op, forms, operands, shape)
    form, bound = _with_coefficient(forms, operands)
    return form.bounded(op, bound)


@integer_form.register
def _(op: ops.Relu, forms: Forms, operands: Sequence[Value], shape: Ints) -> Form:
    (x,) = forms
    if isinstance(x, Codes):
        zero = spread(x.grid.zero.cast(x.elements.dtype), shape)
        return x._replace(elements=ops.Maximum()(x.elements, zero))
    if not x:
        raise StaysFloat(NO_RANGE)
    return x.bounded(ops.Maximum(), number(0, len(shape)))


@integer_form.register
def _(op: ops.Select, forms: Forms, operands: Sequence[Value], shape: Ints) -> Form:
    """ReLU6 and the clips choose between a value and a bound, by comparing the two."""
    condition, *choices = operands
    is_order = condition.op in (ops.Compare("lt"), ops.Compare("le"))
    for extremum, order in ((ops.Minimum(), 1), (ops.Maximum(), -1)) if is_order else ():
        if all(map(_is_same, condition.operands, choices[::order])):
            return integer_form(extremum, forms[1:], choices, shape)
    raise StaysFloat("it has no integer form")


def _is_same(a: Value, b: Value) -> bool:
    return a is b or (a.literal is not None and a.literal == b.literal)


@integer_form.register
def _(op: ops.Pad, forms: Forms, operands: Sequence[Value], shape: Ints) -> Form:
    (x,) = forms
    if not isinstance(x, Codes) or not x.grid.is_per_tensor:
        raise StaysFloat(NO_RANGE)
    if op.fill.scalar or any(op.gaps):
        raise StaysFloat("it does not pad the edges with zeros")
    return x.selected(pad(x.elements, op.low, op.high, x.grid.zero_code))


@integer_form.register
def _(op: ops.Reduce, forms: Forms, operands: Sequence[Value], shape: Ints) -> Form:
    (x,), count = forms, math.prod(op.extents(operands[0].type))
    if op.kind != "sum":
        return _selected(op, forms, operands, shape)
    if not isinstance(x, Codes) or not x.grid.is_per_tensor:
        raise StaysFloat(NO_RANGE)
    if count > _LONGEST_SUM:
        raise StaysFloat(f"a sum of {count} codes could overflow int32")
    grid = x.grid.of_rank(len(shape))
    total = op(x.elements.cast(I32)) - spread(grid.zero.cast(I32) * count, shape)
    return Affine.of(total, grid.step)
