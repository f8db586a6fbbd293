"""A condition on a traced tensor: both arms are recorded, as the bodies of an `If`."""

from collections.abc import Callable, Sequence
from typing import Any

from sporec._flow.merging import AFTER_JUMP, IF, OPERATOR, Merger, Path, terms_of
from sporec._flow.places import Missing
from sporec._flow.progress import Jump, Progress
from sporec._graph import Slice, record_nested
from sporec._numbers import Number, number_of
from sporec._scopes import Body, is_in_doubt
from sporec.common.tensor import Tensor
from sporec_dialects import ops
from sporec_dialects.tensors import BOOL


def truth(value: Any) -> bool | Number:
    if isinstance(value, Tensor) and value._read().scope:
        return number_of(value, BOOL)
    return bool(value)


class Decided:
    """A condition on Python values, with the interface of `Branch`."""

    def __init__(self, holds: bool) -> None:
        self._holds = holds

    def then(self) -> bool:
        return self._holds

    def otherwise(self) -> bool:
        return not self._holds

    def merge(self) -> None:
        pass


class Branch:
    """Call `then`, run one arm, call `otherwise`, run the other, and call `merge`."""

    def __init__(self, condition: Number, merger: Merger) -> None:
        self._condition, self._merger = condition._read(), merger
        self._before = merger.path()
        self._bodies: list[Body] = []
        self._paths: list[Path] = []

    def then(self) -> bool:
        # This arm is taken only if no jump is under way.
        progress = self._merger.progress
        progress.set_jump(None, [Jump.NONE])
        progress.value, progress.returned_at = Missing.UNUSED, None
        self._bodies.append(self._merger.open())
        return True

    def otherwise(self) -> bool:
        self._paths.append(self._merger.close(self._bodies[0]))
        jumps = self._before.jumps
        self._merger.restore(self._before._replace(jumps=jumps - {Jump.NONE} or jumps))
        self._bodies.append(self._merger.open())
        return True

    def merge(self) -> None:
        merger, bodies = self._merger, self._bodies
        paths = self._paths[0], merger.close(bodies[1])
        join = merger.join(bodies[0].start, *paths)
        doubts = {t: new for body in bodies for t, new in body.written.items() if is_in_doubt(new)}
        written = [t for t in bodies[0].written | bodies[1].written if t not in doubts]
        slices = []
        for body, path in zip(bodies, paths, strict=True):
            with body.entered():
                results = [*(tensor._read() for tensor in written), *terms_of(join, path)]
            slices.append(Slice(results, start=body.start))
        terms = record_nested(ops.If, slices, [self._condition], 0) if results else []
        for tensor, term in [*zip(written, terms, strict=False), *doubts.items()]:
            tensor._write(term)
        merger.restore(join, terms[len(written) :])
        vars(self).clear()  # the old values must not seem to be in use


def choose(
    test: Any, then: Callable[[], Any], otherwise: Callable[[], Any], construct: str = IF
) -> Any:
    """`then() if test else otherwise()`."""
    condition = truth(test)
    if isinstance(condition, bool):
        return then() if condition else otherwise()
    progress = Progress()
    branch = Branch(condition, Merger(progress, [then, otherwise], construct))
    branch.then()
    progress.value = then()
    branch.otherwise()
    progress.value = otherwise()
    branch.merge()
    return progress.value


def among(index: Any, items: Sequence[Any], use: Callable[[Any], Any], first: int = 0) -> Any:
    """`use(items[index - first])`, for an index that is in range."""
    if len(items) == 1:
        return use(items[0])
    half = len(items) // 2
    return choose(
        index < first + half,
        lambda: among(index, items[:half], use, first),
        lambda: among(index, items[half:], use, first + half),
        OPERATOR,
    )


def unless_jumped(progress: Progress, mentions: Callable[..., Any]) -> Branch | Decided:
    """The code that follows a jump."""
    if len(progress.jumps) == 1 or Jump.NONE not in progress.jumps:
        return Decided(Jump.NONE in progress.jumps)
    return Branch(progress.jump == Jump.NONE.value, Merger(progress, [mentions], AFTER_JUMP))
