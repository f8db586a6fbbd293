"""The callbacks of a run, taken together."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from sporec.train.callback._base import Callback, RunContext

Callbacks = Callback | Iterable[Callback] | None

_SHARED_HOOKS = {"begin", "end", "epoch_begin", "epoch_end", "step_begin", "step_end"}


def callback_list(callbacks: Callbacks) -> list[Callback]:
    if callbacks is None:
        return []
    listed = list(callbacks) if isinstance(callbacks, Iterable) else [callbacks]
    for callback in listed:
        if not isinstance(callback, Callback):
            raise TypeError(f"'callbacks' must be instances of Callback, got {callback!r}")
    return listed


def is_built_in(callback: Callback) -> bool:
    return type(callback).__module__.startswith(f"{__package__}.")


@contextmanager
def entering(callbacks: list[Callback]) -> Iterator[list[Callback]]:
    with ExitStack() as stack:
        targets = [(stack.enter_context(callback), callback) for callback in callbacks]
        yield [target if isinstance(target, Callback) else given for target, given in targets]


def notify(callbacks: list[Callback], hook: str, context: RunContext) -> None:
    for callback in callbacks:
        getattr(callback, hook)(context)


def check_hooks_tell_runs_apart(callbacks: list[Callback]) -> None:
    for callback in callbacks:
        if not is_built_in(callback) and (hooks := _SHARED_HOOKS & {*vars(type(callback))}):
            raise ValueError(
                f"fit would call {sorted(hooks)} of {type(callback).__name__} in both training "
                "and evaluation: begin their names with on_train_ or on_eval_"
            )
