"""What rewritten code calls in place of the builtins that would ask for a tensor's value."""

import operator
import pdb
import sys
from collections.abc import Callable, Iterable
from typing import Any

from sporec import _effects
from sporec._flow.aliases import MaybeParameter
from sporec._flow.branches import choose, truth
from sporec._flow.loops import TracedRange
from sporec._flow.merging import OPERATOR
from sporec._flow.switches import Switch
from sporec._numbers import number_of, sample
from sporec._scopes import NeedsValues
from sporec._state import state
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec_dialects.tensors import BOOL, F64, FLOATS, I64, DType


def _is_traced(value: object) -> bool:
    return isinstance(value, Tensor) and value._read().scope is not None


def _range(*bounds: Any) -> Any:
    are_integers = all(not isinstance(x, Tensor) or x._type.dtype not in FLOATS for x in bounds)
    if not (are_integers and len(bounds) <= 3 and any(map(_is_traced, bounds[:2]))):
        return range(*bounds)
    ends = [number_of(x, I64) if _is_traced(x) else operator.index(x) for x in bounds[:2]]
    start, stop = ends if len(ends) == 2 else (0, *ends)
    return TracedRange(start, stop, range(0, 0, *bounds[2:]).step)


def _print(
    *values: Any,
    sep: str | None = None,
    end: str | None = None,
    file: Any = None,
    flush: Any = False,
) -> None:
    if not state.is_tracing:
        print(*values, sep=sep, end=end, file=file, flush=flush)
        return
    if file not in (None, sys.stdout):
        raise NeedsValues("print writes to a file")
    text: list[str | Tensor] = []
    for value in values:
        is_printed = isinstance(value, Tensor) and not isinstance(value, Parameter)
        text += [" " if sep is None else sep, value if is_printed else str(value)]
    _effects.perform("print", [*text[1:], "\n" if end is None else end])


def _debugger(start: Callable[..., Any]) -> Callable[..., Any]:
    def on_values(*args: Any, **kwargs: Any) -> Any:
        if state.is_tracing:
            raise NeedsValues("a debugger shows values")
        return start(*args, **kwargs)

    return on_values


def _conversion(builtin: type, dtype: DType) -> Callable[..., Any]:
    def convert(*args: Any, **kwargs: Any) -> Any:
        is_traced = len(args) == 1 and not kwargs and _is_traced(args[0])
        return number_of(args[0], dtype) if is_traced else builtin(*args, **kwargs)

    return convert


def _isinstance(value: object, kinds: Any) -> bool:
    if isinstance(value, Switch) or (
        isinstance(value, MaybeParameter)
        and issubclass(Parameter, kinds) != issubclass(Tensor, kinds)
    ):
        raise NeedsValues("a condition on a tensor decides the class of this value")
    return isinstance(sample(value), kinds)


def _type(*args: Any, **kwargs: Any) -> Any:
    return type(*map(sample, args), **kwargs)


def _extreme(builtin: Callable[..., Any], beats: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def better(best: Any, other: Any) -> Any:
        return choose(beats(other, best), lambda: other, lambda: best, OPERATOR)

    def extreme(*args: Any, **kwargs: Any) -> Any:
        items = args[0] if len(args) == 1 and isinstance(args[0], list | tuple) else args
        if kwargs or (len(args) == 1 and items is args) or not any(map(_is_traced, items)):
            return builtin(*args, **kwargs)
        best, *others = items
        for other in others:
            best = better(best, other)
        return best

    return extreme


def _quantifier(decisive: bool) -> Callable[[Iterable[Any]], Any]:
    def quantify(items: Iterable[Any]) -> Any:
        found: Any = False
        for item in items:
            if (holds := truth(item)) is decisive:
                return decisive
            found = found | (holds == decisive)
        return found == decisive

    return quantify


SUBSTITUTES: dict[Any, Any] = {
    range: _range,
    print: _print,
    breakpoint: _debugger(breakpoint),
    pdb.set_trace: _debugger(pdb.set_trace),
    bool: _conversion(bool, BOOL),
    int: _conversion(int, I64),
    float: _conversion(float, F64),
    isinstance: _isinstance,
    type: _type,
    max: _extreme(max, operator.gt),
    min: _extreme(min, operator.lt),
    any: _quantifier(True),
    all: _quantifier(False),
}
