"""Control flow as ops. Each means what the statement of the same name does."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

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
from sporec.ops._primitive import primitive_class
from sporec.ops._spellings import export, primitive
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
    """The last carry, and each step's output. These make a Python list, so it always unrolls."""
    step, site = _callee(loop_func, "Scan"), current_site("Scan")
    if xs is None:
        xs = [None] * operator.index(_integer(length, "Scan", "length"))
    if not isinstance(xs, tuple | list):
        raise TypeError(f"{site} needs a tuple, a list or None as xs, got a {type(xs).__name__}")
    if length is not None and length != len(xs):
        raise ValueError(f"{site} got a length of {length}, but {len(xs)} items")
    carry, outputs = init, []
    for x in xs:
        carry, output = step(carry, x)
        outputs.append(output)
    return carry, outputs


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


for _name, _loop in {"WhileLoop": while_loop, "ForiLoop": fori_loop, "Scan": scan}.items():
    primitive(_name)(primitive_class(_name, _loop))
