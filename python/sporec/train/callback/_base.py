"""The hooks of a callback, and what they are told."""

from collections.abc import Callable
from typing import Any, Self

__all__ = ["Callback", "LambdaCallback", "RunContext"]


class _InternalCallbackParam(dict[str, Any]):
    """The state of a run. Its items are also attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"the run has no {name!r} now, only {sorted(self)}")
        return self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


def step_in_epoch(state: Any) -> int:
    return (state.cur_step_num - 1) % state.batch_num + 1


class RunContext:
    def __init__(self, original_args: dict[str, Any]) -> None:
        if not isinstance(original_args, dict):
            raise TypeError(f"a RunContext needs a dict, got a {type(original_args).__name__}")
        self._original_args = original_args
        self._stop_requested = False

    def original_args(self) -> Any:
        return self._original_args

    def request_stop(self) -> None:
        """Ends the run after this step. The hooks for the end of the epoch and run still come."""
        self._stop_requested = True

    def get_stop_requested(self) -> bool:
        return self._stop_requested


def _calling(shared_hook: str) -> Callable[[Any, RunContext], None]:
    return lambda self, run_context: getattr(self, shared_hook)(run_context)


class Callback:
    """Subclasses override hooks. Those without `on_train_` or `on_eval_` serve both kinds of run.

    A callback is also a context manager, which stays entered for the run.
    """

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        pass

    def begin(self, run_context: RunContext) -> None:
        """Nothing, like the other hooks, unless it is overridden."""

    epoch_begin = step_begin = step_end = epoch_end = end = begin

    on_train_begin = on_eval_begin = _calling("begin")
    on_train_epoch_begin = on_eval_epoch_begin = _calling("epoch_begin")
    on_train_step_begin = on_eval_step_begin = _calling("step_begin")
    on_train_step_end = on_eval_step_end = _calling("step_end")
    on_train_epoch_end = on_eval_epoch_end = _calling("epoch_end")
    on_train_end = on_eval_end = _calling("end")


_HOOKS = [
    f"on_{run}_{hook}"
    for run in ("train", "eval")
    for hook in ("epoch_begin", "epoch_end", "step_begin", "step_end", "begin", "end")
]


class LambdaCallback(Callback):
    """Takes functions of a RunContext as its hooks, such as `on_train_step_end=...`."""

    def __init__(self, *hooks: Any, **named_hooks: Any) -> None:
        given = dict(zip(_HOOKS[: len(hooks)], hooks, strict=True), **named_hooks)
        for name, hook in given.items():
            if name not in _HOOKS:
                raise TypeError(f"LambdaCallback has no hook {name!r}, only {_HOOKS}")
            if hook is not None:
                setattr(self, name, hook)
