"""Calls among a model's functions, which become the branches and loops of our graph.

A file has no loops, only functions that end in a call of one another. So a function gives what is
to be called next, and a return is a call too. A cycle of such calls is a loop, whose step runs
until it would call the cycle's head again, or anything outside the cycle.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from sporec._capture import Guards
from sporec._flow.branches import choose, truth
from sporec._flow.loops import MOST_STEPS, Loop
from sporec._flow.merging import OPERATOR
from sporec._flow.places import Missing
from sporec._flow.progress import Progress
from sporec._numbers import number_of
from sporec._state import state
from sporec.common.tensor import Tensor
from sporec.ops._regions import in_range

DEEPEST = 100  # calls that wait for a result
_RETURN = "<return>"


class Closure(NamedTuple):
    function: str
    arguments: tuple[Any, ...] = ()


class Choice(NamedTuple):
    condition: Any
    then: "Callee"
    otherwise: "Callee"


Callee = Closure | Choice
Stops = tuple[str, ...]
Outcome = tuple[Any, tuple[Any, ...]]
"""The position of the stop that was reached, and for each stop its arguments, if it may be that."""

RAISED = Missing.UNUSED  # the result of a path that raises when the graph runs


def returning(value: Any) -> Closure:
    return Closure(_RETURN, (value,))


def bound(callee: Callee, *arguments: Any) -> Callee:
    if isinstance(callee, Closure):
        return Closure(callee.function, callee.arguments + arguments)
    if not isinstance(callee, Choice):
        raise TypeError(f"needs a function to call, got a {type(callee).__name__}")
    return Choice(callee.condition, *(bound(x, *arguments) for x in callee[1:]))


def switch(condition: Any, then: Any, otherwise: Any) -> Any:
    holds = truth(condition) if state.is_tracing else bool(condition)
    if isinstance(holds, bool) or not isinstance(then, Callee):
        return choose(holds, lambda: then, lambda: otherwise, OPERATOR)
    return Choice(holds, then, otherwise)


def switch_layer(index: Any, options: Sequence[Callee]) -> Any:
    if not isinstance(index, Tensor):
        return options[index]
    return _among(number_of(in_range(index, len(options))), list(enumerate(options)))


def _among(index: Any, options: Sequence[tuple[int, Callee]]) -> Any:
    """The options have rising numbers, and the index is one of those."""
    if not (half := len(options) // 2):
        return options[0][1]
    halves = _among(index, options[:half]), _among(index, options[half:])
    return switch(index < options[half][0], *halves)


class Calls:
    """`run` runs one function up to its last call. `mentions` has the functions that each names."""

    def __init__(
        self, run: Callable[[Closure], Callee], mentions: Mapping[str, Collection[str]]
    ) -> None:
        self._run, self._mentions = run, mentions
        self._depth = self._count = 0
        if guards := Guards.current():  # or each branch would save and restore the whole model
            guards.mark(self, "the model")

    def result(self, callee: Callee) -> Any:
        if self._depth >= DEEPEST:
            raise ValueError(f"its functions call each other more than {DEEPEST} deep")
        self._depth += 1
        try:
            _, (returned,) = self._until(callee, (_RETURN,))
        finally:
            self._depth -= 1
        return returned if returned is RAISED else returned[0]

    def _until(self, callee: Callee, stops: Stops) -> Outcome:
        while True:
            if isinstance(callee, Choice):
                if not (joins := self._joins(callee, stops)):
                    return self._either(callee, stops)
                callee = _resumed(self._either(callee, stops + joins), stops + joins)
            elif callee.function == _RETURN and callee.arguments[0] is RAISED:
                return RAISED, (RAISED,) * len(stops)
            elif callee.function in stops:
                return _stopped(callee, stops)
            else:
                exits = self._exits(callee.function, stops) if state.is_tracing else None
                callee = self._step(callee) if exits is None else self._loop(callee, exits)

    def _either(self, choice: Choice, stops: Stops) -> Outcome:
        condition, then, otherwise = choice
        arms = (lambda: self._until(then, stops)), (lambda: self._until(otherwise, stops))
        outcome: Outcome = choose(condition, *arms, OPERATOR)
        return outcome

    def _joins(self, choice: Choice, stops: Stops) -> Stops:
        """Where the arms meet. Traced in each arm, what follows would double at each branch."""
        then, otherwise = (reached(_named(arm), self._mentions, stops) for arm in choice[1:])
        first = _named(choice).difference(stops)
        if len(first) > 1 and first <= then & otherwise:  # neither arm would take a step
            return ()
        entered = first.union(*(self._mentions[name] for name in then ^ otherwise))
        return tuple(sorted(entered & then & otherwise))

    def _step(self, callee: Closure) -> Callee:
        self._count += 1
        if self._count > MOST_STEPS and state.is_tracing:
            raise ValueError(f"unrolling it has passed the limit of {MOST_STEPS:,} calls")
        return self._run(callee)

    def _loop(self, head: Closure, exits: Stops) -> Callee:
        stops = head.function, _RETURN, *exits
        outcome = _stopped(head, stops)
        loop = Loop(Progress(), lambda: outcome)
        steps = loop.whilst(lambda: outcome[0] == 0)
        for _ in steps:
            outcome = self._until(self._step(Closure(head.function, outcome[1][0])), stops)
        return _resumed((outcome[0], (RAISED, *outcome[1][1:])), stops)

    def _exits(self, head: str, stops: Stops) -> Stops | None:
        """What the cycle through the head may go on to. None if there is no such cycle."""
        ahead = reached(self._mentions[head], self._mentions, stops)
        if head not in ahead:
            return None
        callers: dict[str, list[str]] = {name: [] for name in ahead}
        for caller in ahead:
            for name in ahead.intersection(self._mentions[caller]):
                callers[name].append(caller)
        cycle = reached([head], callers)
        return tuple(sorted({y for x in cycle for y in self._mentions[x]} - cycle))


def _stopped(callee: Closure, stops: Stops) -> Outcome:
    arguments = (callee.arguments if x == callee.function else Missing.UNUSED for x in stops)
    return stops.index(callee.function), tuple(arguments)


def _resumed(outcome: Outcome, stops: Stops) -> Callee:
    """The call of whichever stop was reached."""
    position, arguments = outcome
    ends = [(at, Closure(stops[at], x)) for at, x in enumerate(arguments) if x is not RAISED]
    chosen: Callee = _among(position, ends) if ends else returning(RAISED)
    return chosen


def _named(callee: Callee) -> set[str]:
    if isinstance(callee, Closure):
        return {callee.function}
    return _named(callee.then) | _named(callee.otherwise)


def reached(
    first: Iterable[str], edges: Mapping[str, Collection[str]], stops: Stops = ()
) -> set[str]:
    found, pending = set[str](), list(first)
    while pending:
        if (name := pending.pop()) not in found and name not in stops:
            found.add(name)
            pending += edges[name]
    return found
