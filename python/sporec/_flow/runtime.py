"""What rewritten code calls."""

import builtins
import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sporec import _effects
from sporec._flow.branches import Branch, Decided, among, choose, truth, unless_jumped
from sporec._flow.loops import Loop
from sporec._flow.merging import IF, OPERATOR, Merger
from sporec._flow.places import Missing
from sporec._flow.progress import Jump, Progress
from sporec._numbers import Number, number_of
from sporec._scopes import NeedsValues
from sporec._sites import current_site
from sporec._state import state
from sporec._tape import apply
from sporec.common.tensor import Tensor
from sporec_dialects import ops
from sporec_dialects.tensors import BOOL, I64, INTEGERS

__all__ = [
    "Frame",
    "Loop",
    "both",
    "chain",
    "choose",
    "either",
    "item",
    "negation",
    "same",
    "subject",
    "truth",
    "trying",
]

_MOST_OPTIONS = 256  # of a list that a tensor indexes


class Frame(Progress):
    """One call of a rewritten function. A jump's method says whether Python's own can do it."""

    def __init__(self) -> None:
        super().__init__(shared=sys._getframe(1).f_code.co_freevars)
        self._error: Any = None

    def branch(self, test: Any, mentions: Callable[..., Any], *lines: Any) -> Branch | Decided:
        holds = truth(test)
        if isinstance(holds, bool):
            return Decided(holds)
        return Branch(holds, Merger(self, [mentions], IF, list(map(dict, lines))))

    def rest(self, mentions: Callable[..., Any]) -> Branch | Decided:
        return unless_jumped(self, mentions)

    def returns(self, value: Any) -> bool:
        self.value = value
        if self.depth:
            self.set_jump(None, [Jump.RETURN])
            self.returned_at = current_site("return")
        return not self.depth

    def raises(self, error: Any) -> bool:
        """Under a condition on a tensor, a plain error that nothing may catch waits for the run."""
        kind = error if isinstance(error, type) else type(error)
        arguments = () if error is kind else getattr(error, "args", ())
        is_plain = getattr(builtins, kind.__name__, None) is kind and issubclass(kind, Exception)
        is_plain = is_plain and len(arguments) <= 1 and all(isinstance(x, str) for x in arguments)
        if not self.depth or state.notes.tries or not is_plain:
            self._error = error
            return True
        site = current_site("raise")
        _effects.perform("raise", arguments, error=kind.__name__, where=f"{site.file}:{site.line}")
        self.set_jump(None, [Jump.RAISE])
        return False

    def take_error(self) -> Any:
        error, self._error = self._error, None
        return error

    def result(self) -> Any:
        if self.value is Missing.UNUSED:
            raise NeedsValues("every path raises")
        return self.value


@contextmanager
def trying() -> Iterator[None]:
    """Stands within each block that may catch an exception."""
    notes = state.notes
    notes.tries += 1
    try:
        yield
    except NeedsValues as refusal:
        notes.refusal = refusal
        raise
    finally:
        notes.tries -= 1


def both(first: Any, second: Callable[[], Any]) -> Any:
    return choose(first, second, lambda: first, OPERATOR)


def either(first: Any, second: Callable[[], Any]) -> Any:
    return choose(first, lambda: first, second, OPERATOR)


def same(value: Any, constant: bool) -> Any:
    """`value is True`, or `value is False`."""
    if isinstance(value, Number):
        return value._type.dtype == BOOL and value == constant
    return value is constant


def subject(value: Any) -> Any:
    """A `match` looks at a number's class."""
    return value._item() if isinstance(value, Number) else value


def item(base: Any, key: Any) -> Any:
    """`base[key]`, where a tensor may choose from a list."""
    is_index = isinstance(key, Tensor) and key.size == 1 and key._type.dtype in INTEGERS
    kind = base.__class__ if is_index and key._read().scope else object
    if not (issubclass(kind, list | tuple) or getattr(kind, "_holds_cells", False)):
        return base[key]
    items = list(base[:])
    if not 0 < len(items) <= _MOST_OPTIONS:
        return base[key]
    checked = ops.InRange(len(items), str(current_site("indexing")))
    index = number_of(apply(checked, number_of(key, I64)))
    return among(index, items, lambda option: option)


def negation(value: Any) -> Any:
    return operator.xor(truth(value), True)


def chain(left: Any, *links: tuple[Callable[[Any, Any], Any], Callable[[], Any]]) -> Any:
    """`a < b < c`, as comparisons and their right operands."""
    (compare, operand), *others = links
    right = operand()
    result = compare(left, right)
    return both(result, lambda: chain(right, *others)) if others else result
