"""Loops: unrolled while Python can decide, and from there on the body of a `While`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from types import GeneratorType
from typing import Any

from sporec._flow.branches import choose, truth, unless_jumped
from sporec._flow.frames import Jump, Lost, Merger, Progress, built, distinct_slots, terms_of
from sporec._flow.joins import slots_in
from sporec._flow.places import Missing, Place
from sporec._graph import Slice, record_nested
from sporec._numbers import number_of, scalar_term
from sporec._scopes import NeedsValues, tracing_scope
from sporec._sites import current_site
from sporec._state import state
from sporec._terms import Term
from sporec.common.tensor import Tensor
from sporec_dialects import TensorType, ops
from sporec_dialects.tensors import BOOL

MOST_STEPS = 100_000  # of one loop that is unrolled
_LONG_RANGE = 32  # steps, beyond which a range that a tensor may end is not unrolled


class TracedRange:
    """A `range` with a bound that is known only at run time."""

    def __init__(self, start: Any, stop: Any, step: int) -> None:
        self.start, self.stop, self.step = start, stop, step

    def __getattr__(self, name: str) -> Any:
        return getattr(self._range(), name)

    def __iter__(self) -> Iterator[int]:
        return iter(self._range())

    def __len__(self) -> int:
        return len(self._range())

    def __getitem__(self, at: Any) -> Any:
        return self._range()[at]

    def _range(self) -> range:
        return range(self.start, self.stop, self.step)


class Loop:
    """The rewritten loop iterates over `over` or `whilst`, and then calls `end`."""

    def __init__(self, progress: Progress, mentions: Callable[..., Any]) -> None:
        self._progress, self._mentions = progress, mentions
        self._depth = progress.depth
        self._steps = 0
        self.is_complete: Any = True

    def breaks(self) -> bool:
        """Whether Python's own `break` can do it."""
        self._progress.set_jump(None, [Jump.BREAK])
        return self._progress.depth == self._depth

    def continues(self) -> bool:
        self._progress.set_jump(None, [Jump.CONTINUE])
        return self._progress.depth == self._depth

    def end(self) -> None:
        if Jump.BREAK in self._progress.jumps:
            self.is_complete = self._progress.jump != Jump.BREAK.value
            self._land(Jump.BREAK)

    def _land(self, jump: Jump) -> None:
        progress = self._progress
        if jump in progress.jumps:
            others = progress.jump * (progress.jump != jump.value)
            progress.set_jump(others, progress.jumps - {jump} | {Jump.NONE})

    def _unrolled(self) -> None:
        self._land(Jump.CONTINUE)
        self._steps += 1
        if self._steps > MOST_STEPS and state.is_tracing:
            raise RuntimeError(
                f"{current_site('a loop')} on Python values is unrolled, and has passed the limit "
                f"of {MOST_STEPS:,} steps. Count with a Tensor or `mutable` to compile it as a loop"
            )

    def over(self, iterable: Iterable[Any]) -> Iterator[Any]:
        progress = self._progress
        if isinstance(iterable, TracedRange):
            yield from self._counted(iterable)
            return
        for item in iterable:
            is_open = Jump.NONE in progress.jumps and len(progress.jumps) > 1
            if is_open and isinstance(iterable, range) and iterable[self._steps + _LONG_RANGE :]:
                yield from self._counted(TracedRange(item, iterable.stop, iterable.step))
                return
            step = unless_jumped(progress, self._mentions)
            step.then()
            yield item
            self._unrolled()
            step.otherwise()
            step.merge()
            if Jump.NONE not in progress.jumps:
                return
            if len(progress.jumps) > 1 and not isinstance(iterable, _FINITE) and self._steps > 1000:
                raise NeedsValues("only a tensor ends this loop over an iterator (use `while`)")
            if len(progress.jumps) > 1 and isinstance(iterable, GeneratorType):
                raise NeedsValues("a tensor decides how far a generator runs")

    def _counted(self, bounds: TracedRange) -> Iterator[Any]:
        counter = [bounds.start]

        def goes_on() -> Any:
            has_more = counter[0] < bounds.stop if bounds.step > 0 else counter[0] > bounds.stop
            return (self._progress.jump == Jump.NONE.value) & has_more

        for _ in self._compiled(goes_on(), goes_on, [Place("the counter", counter)]):
            item = counter[0]
            counter[0] = item + bounds.step
            yield item

    def whilst(self, test: Callable[[], Any]) -> Iterator[None]:
        progress = self._progress

        def condition() -> Any:
            # Even on a constant, a tensor's loop is compiled: its count has no bound.
            value = test()
            is_traced = isinstance(value, Tensor) and state.is_tracing
            return number_of(value, BOOL) if is_traced else truth(value)

        def goes_on() -> Any:
            is_running = Jump.NONE in progress.jumps and progress.jump == Jump.NONE.value
            return choose(is_running, condition, lambda: False)

        while (holds := goes_on()) is True:
            yield None
            self._unrolled()
        if holds is not False:
            yield from self._compiled(holds, goes_on, [])

    def _compiled(
        self, holds: Any, goes_on: Callable[[], Any], own: Sequence[Place]
    ) -> Iterator[None]:
        """Traces the step again and again, until it changes nothing that is not carried."""
        merger = Merger(self._progress, [self._mentions], "a loop")
        merger.places += own
        before = merger.path()
        templates, written = before.values, list[Tensor]()
        while True:
            body = merger.open()
            types = [TensorType((), BOOL), *(t._type for t in written)]
            types += [slot.type for slot in distinct_slots(templates)]
            arguments = [Term(type_, scope=body) for type_ in types]
            body.written = dict(zip(written, arguments[1:], strict=False))
            _, _, *held = built(templates, arguments[1 + len(written) :])
            merger.restore([None, Missing.UNUSED, *held], [Jump.NONE])
            del held
            yield None
            self._land(Jump.CONTINUE)
            again = scalar_term(goes_on(), BOOL)
            after = merger.close(body)
            tried, templates = templates, merger.join(body.start, templates, after.values)
            if len(body.written) == len(written) and _layout(tried) == _layout(templates):
                break
            written = list(body.written)

        with body.entered():
            results = [again, *body.written.values(), *terms_of(templates, after.values)]
        first = [scalar_term(holds, BOOL), *(tensor._read() for tensor in written)]
        first += terms_of(templates, before.values)
        terms = record_nested(ops.While, [Slice(results, arguments, body.start)], first, len(first))
        for term in terms:
            term.scope = term.scope or tracing_scope()  # not worth computing while tracing
        for tensor, term in zip(written, terms[1:], strict=False):
            tensor._write(term)
        jumps = before.jumps | after.jumps
        merger.restore(built(templates, terms[1 + len(written) :]), jumps)


_FINITE = (list, tuple, dict, set, range, str, Tensor)


def _layout(templates: Sequence[Any]) -> list[Any]:
    """What must stay the same from one step to the next."""
    numbers = {slot: number for number, slot in enumerate(distinct_slots(templates))}
    return [
        isinstance(template, Lost)
        or [(numbers[s], s.type, s.is_number) for s in slots_in(template)]
        for template in templates
    ]
