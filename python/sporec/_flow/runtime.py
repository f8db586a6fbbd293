"""What rewritten code calls."""

import builtins
import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sporec import _effects
from sporec._flow.branches import Branch, Decided, choose, truth, unless_jumped
from sporec._flow.frames import Jump, Progress
from sporec._flow.loops import Loop
from sporec._flow.places import Missing
from sporec._scopes import NeedsValues
from sporec._state import state

__all__ = ["Frame", "Loop", "both", "chain", "choose", "either", "negation", "truth", "trying"]


class Frame(Progress):
    """One call of a rewritten function. A jump's method says whether Python's own can do it."""

    def __init__(self) -> None:
        super().__init__(shared=sys._getframe(1).f_code.co_freevars)
        self._error: Any = None

    def branch(self, test: Any, mentions: Callable[..., Any]) -> Branch | Decided:
        holds = truth(test)
        return Decided(holds) if isinstance(holds, bool) else Branch(self, holds, [mentions])

    def rest(self, mentions: Callable[..., Any]) -> Branch | Decided:
        return unless_jumped(self, mentions)

    def returns(self, value: Any) -> bool:
        self.value = value
        if self.depth:
            self.set_jump(None, [Jump.RETURN])
        return not self.depth

    def raises(self, error: Any) -> bool:
        """Under a condition on a tensor, a plain error that nothing may catch waits for the run."""
        kind = error if isinstance(error, type) else type(error)
        arguments = () if error is kind else getattr(error, "args", ())
        is_plain = getattr(builtins, kind.__name__, None) is kind and issubclass(kind, Exception)
        is_plain = is_plain and len(arguments) <= 1 and all(isinstance(x, str) for x in arguments)
        if not self.depth or state.tries or not is_plain:
            self._error = error
            return True
        _effects.perform("raise", arguments, error=kind.__name__)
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
    state.tries += 1
    try:
        yield
    finally:
        state.tries -= 1


def both(first: Any, second: Callable[[], Any]) -> Any:
    return choose(first, second, lambda: first)


def either(first: Any, second: Callable[[], Any]) -> Any:
    return choose(first, lambda: first, second)


def negation(value: Any) -> Any:
    return operator.xor(truth(value), True)


def chain(left: Any, *links: tuple[Callable[[Any, Any], Any], Callable[[], Any]]) -> Any:
    """`a < b < c`, as comparisons and their right operands."""
    (compare, operand), *others = links
    right = operand()
    result = compare(left, right)
    return both(result, lambda: chain(right, *others)) if others else result
