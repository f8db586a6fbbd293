"""Loops: unrolled while Python can decide, and from there on the body of a `While`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from types import GeneratorType
from typing import Any

from sporec._flow.branches import choose, unless_jumped
from sporec._flow.joins import Box, Slot
from sporec._flow.merging import LOOP, Lost, Merger, Path, distinct_slots, terms_of
from sporec._flow.places import Missing, Place, places_of
from sporec._flow.progress import Jump, Progress
from sporec._graph import Slice, record_nested
from sporec._numbers import number_of, scalar_term
from sporec._scopes import NeedsValues, is_in_doubt, tracing_scope
from sporec._sites import current_site
from sporec._state import serials, state
from sporec._terms import Term
from sporec.common.tensor import Tensor
from sporec_dialects import TensorType, ops
from sporec_dialects.tensors import BOOL

MOST_STEPS = 100_000  # of one loop that is unrolled
_MOST_GUESSED = 1000  # steps that are unrolled in the hope of an end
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
        self._serial = next(serials)
        self.is_complete: Any = True

    def breaks(self) -> bool:
        """Whether Python's own `break` can do it."""
        self.is_complete = False
        return self._jumps(Jump.BREAK)

    def continues(self) -> bool:
        return self._jumps(Jump.CONTINUE)

    def _jumps(self, jump: Jump) -> bool:
        if self._progress.depth > self._depth:
            self._progress.set_jump(None, [jump])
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
        self.is_complete = True
        self._land(Jump.CONTINUE)
        last, self._serial = self._serial, next(serials)
        self._steps += self._serial > last + 1  # one that recorded nothing costs nothing
        if self._steps > MOST_STEPS and state.is_tracing:
            raise RuntimeError(
                f"{current_site('a loop')} on Python values is unrolled, and has passed the limit "
                f"of {MOST_STEPS:,} steps. Count with a Tensor or `mutable` to compile it as a loop"
            )

    def _may_compile(self) -> bool:
        """Whether a loop that Python could go on unrolling should become one op."""
        if state.unrolls and self._steps > _MOST_GUESSED:
            raise NeedsValues("a loop can be neither compiled nor unrolled")
        if not state.unrolls:
            state.unrolls = None
        return not state.unrolls

    def over(self, iterable: Iterable[Any], mentions: Callable[..., Any]) -> Iterator[Any]:
        """`mentions` has the variables behind the iterable."""
        progress = self._progress
        if isinstance(iterable, TracedRange):
            yield from self._counted(iterable)
            return
        for at, item in enumerate(iterable):
            is_open = len(progress.jumps) > 1
            if (
                is_open
                and isinstance(iterable, range)
                and iterable[at + _LONG_RANGE :]
                and self._may_compile()
            ):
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
            if len(progress.jumps) > 1 and isinstance(iterable, Iterator):
                places_of([mentions], None)  # which refuses an iterator that has a name
                if isinstance(iterable, GeneratorType) or at > _MOST_GUESSED:
                    raise NeedsValues("a tensor decides how far an iterator runs (use `while`)")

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
            value = test()
            # Even on a constant, it is a loop of the graph: its count has no bound.
            is_traced = isinstance(value, Tensor) and state.is_tracing
            if is_traced and (value._read().scope or self._may_compile()):
                return number_of(value, BOOL)
            return bool(value)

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
        merger = Merger(self._progress, [self._mentions], LOOP)
        merger.places += own
        join = before = merger.path()
        written: list[Tensor] = []
        doubts: dict[Tensor, Term] = {}
        start = next(serials)
        while True:
            body = merger.open()
            types = [TensorType((), BOOL), *(t._type for t in written)]
            types += [slot.type for slot in distinct_slots(join)]
            arguments = [Term(type_, scope=body) for type_ in types]
            body.written = dict(zip(written, arguments[1:], strict=False)) | doubts
            merger.restore(
                join._replace(jumps=frozenset({Jump.NONE})), arguments[1 + len(written) :]
            )
            self._progress.value = Missing.UNUSED
            yield None
            self._land(Jump.CONTINUE)
            again = scalar_term(goes_on(), BOOL)
            after = merger.close(body)
            tried, join = join, merger.join(body.start, join, after)
            counts = len(written), len(doubts)
            # What an earlier try made is gone with it.
            changed = {t: new for t, new in body.written.items() if t._born < start}
            doubts |= {tensor: new for tensor, new in changed.items() if is_in_doubt(new)}
            written = [tensor for tensor in changed if tensor not in doubts]
            if counts == (len(written), len(doubts)) and _layout(tried) == _layout(join):
                break

        with body.entered():
            results = [again, *(t._read() for t in written), *terms_of(join, after)]
        first = [scalar_term(holds, BOOL), *(t._read() for t in written), *terms_of(join, before)]
        terms = record_nested(ops.While, [Slice(results, arguments, body.start)], first, len(first))
        for term in terms:
            term.scope = term.scope or tracing_scope()  # not worth computing while tracing
        for tensor, term in [*zip(written, terms[1:], strict=False), *doubts.items()]:
            tensor._write(term)
        merger.restore(join, terms[1 + len(written) :])


def _layout(join: Path) -> list[Any]:
    """What must stay the same from one step to the next."""
    numbers = {slot: number for number, slot in enumerate(distinct_slots(join))}

    def layout(template: Any) -> Any:
        if isinstance(template, Slot):
            return numbers[template], template.type, template.is_number
        if isinstance(template, Box):
            return len(template.keys), list(map(layout, template.items))
        return isinstance(template, Lost)

    return list(map(layout, join.values))
