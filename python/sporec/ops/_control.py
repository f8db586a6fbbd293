"""Control flow as ops. Each means what the statement of the same name does."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from sporec import _trees
from sporec._capture import converted
from sporec._flow.branches import choose
from sporec._flow.builtins import SUBSTITUTES
from sporec._flow.loops import Loop, TracedRange
from sporec._flow.merging import OPERATOR
from sporec._flow.progress import Progress
from sporec._flow.runtime import item
from sporec._sites import current_site
from sporec._state import state
from sporec.common.tensor import Tensor
from sporec.ops import _scan
from sporec.ops._primitive import primitive_class
from sporec.ops._shapes import stack
from sporec.ops._spellings import export, primitive
from sporec_dialects import TensorType
from sporec_dialects.tensors import INTEGERS

_Function = Callable[..., Any]


@export()
def switch(cond: Any, true_branch: Any, false_branch: Any) -> Any:
    """One of two values, which may be functions."""
    return choose(cond, lambda: true_branch, lambda: false_branch, OPERATOR)


@export()
def switch_layer(index: int | Tensor, layers: Sequence[Any]) -> Any:
    return item(layers, _integer(index, "switch_layer", "index"))


def while_loop(cond_func: _Function, loop_func: _Function, init_val: Any) -> Any:
    test, step = _callee(cond_func, "WhileLoop"), _callee(loop_func, "WhileLoop")
    value = init_val
    loop = Loop(Progress(), lambda: (value, cond_func, loop_func))
    steps = loop.whilst(lambda: test(value))
    for _ in steps:
        value = step(value)
    return value


def fori_loop(
    lower: int | Tensor,
    upper: int | Tensor,
    loop_func: _Function,
    init_val: Any,
    unroll: bool = True,
) -> Any:
    """Without `unroll`, it is a loop of the graph even between Python bounds."""
    step, value = _callee(loop_func, "ForiLoop"), init_val
    bounds = _integer(lower, "ForiLoop", "lower"), _integer(upper, "ForiLoop", "upper")
    counts = SUBSTITUTES[range](*bounds)
    loop = Loop(Progress(), lambda: (value, loop_func))
    if state.is_tracing and not unroll and isinstance(counts, range) and counts:
        counts = TracedRange(counts.start, counts.stop, 1) if loop._may_compile() else counts
    for count in loop.over(counts, lambda: ()):
        value = step(count, value)
    return value


def scan(
    loop_func: _Function,
    init: Any,
    xs: Sequence[Any] | None,
    length: int | None = None,
    unroll: bool = True,
) -> tuple[Any, list[Any]]:
    """The last carry, and a list of each step's output.

    Without `unroll`, it is a loop of the graph if it carries tensors over items that are alike.
    """
    step, site = _callee(loop_func, "Scan"), current_site("Scan")
    if xs is None:
        xs = [None] * operator.index(_integer(length, "Scan", "length"))
    if not isinstance(xs, tuple | list):
        raise TypeError(f"{site} needs a tuple, a list or None as xs, got a {type(xs).__name__}")
    if length is not None and length != len(xs):
        raise ValueError(f"{site} got a length of {length}, but {len(xs)} items")
    has_constants = bool([*_trees.constants(_layout(init)[0])])
    if state.is_tracing and not unroll and not has_constants and len({*map(_layout, xs)}) == 1:
        return _rolled(step, init, xs)
    carry, outputs = init, []
    for x in xs:
        carry, output = step(carry, x)
        outputs.append(output)
    return carry, outputs


def _tensors(tree: Any) -> tuple[list[Tensor], _trees.Structure]:
    return _trees.flatten(tree, lambda x: isinstance(x, Tensor) and not x._is_number)


def _layout(tree: Any) -> tuple[_trees.Structure, tuple[TensorType, ...]]:
    leaves, structure = _tensors(tree)
    return structure, tuple(x._type for x in leaves)


def _rolled(step: _Function, init: Any, xs: Sequence[Any]) -> tuple[Any, list[Any]]:
    start, carry_form = _tensors(init)
    item_form, output_form = _tensors(xs[0])[1], None

    def flat_step(carried: _scan.Tensors, items: _scan.Tensors) -> tuple[list[Any], list[Any]]:
        nonlocal output_form
        given = map(_trees.unflatten, (carry_form, item_form), (iter(carried), iter(items)))
        carry, output = step(*given)
        if _layout(carry) != _layout(init):
            raise ValueError(f"{current_site('Scan')} needs a step that keeps the carry's types")
        outputs, output_form = _trees.flatten(output, lambda y: isinstance(y, Tensor))
        return _tensors(carry)[0], outputs

    sequences = [stack(each) for each in zip(*(_tensors(x)[0] for x in xs), strict=True)]
    last, stacked = _scan.scan(flat_step, start, sequences, len(xs))
    outputs = [_trees.unflatten(output_form, (y[at] for y in stacked)) for at in range(len(xs))]
    return _trees.unflatten(carry_form, iter(last)), outputs


def _callee(function: object, owner: str) -> Any:
    if not callable(function):
        raise TypeError(f"{current_site(owner)} needs a function, got a {type(function).__name__}")
    return converted(function)


def _integer(value: Any, owner: str, name: str) -> Any:
    is_tensor = isinstance(value, Tensor)
    if not (value.size == 1 and value._type.dtype in INTEGERS if is_tensor else _is_int(value)):
        given = value._type if is_tensor else repr(value)
        raise TypeError(f"{current_site(owner)} needs one integer as {name}, got {given}")
    return value


def _is_int(value: object) -> bool:
    return hasattr(value, "__index__")


_LOOPS: dict[str, _Function] = {"WhileLoop": while_loop, "ForiLoop": fori_loop, "Scan": scan}
for _name, _loop in _LOOPS.items():
    primitive(_name)(primitive_class(_name, _loop))
