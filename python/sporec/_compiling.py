"""`jit` and its options."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from sporec import _declared
from sporec._advice import Advice
from sporec._jit import Graphs
from sporec._scopes import NeedsValues
from sporec._sites import current_site
from sporec._state import state

_CHOICES = {
    "capture_mode": ("ast", "bytecode", "trace"),
    "jit_level": ("O0", "O1"),
    "dynamic": (0, 1),
    "fullgraph": (False, True),
    "backend": ("", "ms_backend"),
}
# These steer MindSpore's own compiler and caches, and can change no result here.
_HINTS = frozenset(
    {"disable_format_transform", "exec_order", "infer_boost", "hash_args", "jit_config"}
)


class _WholeGraphs(Graphs):
    """Refuses to run eagerly."""

    def __init__(self) -> None:
        super().__init__()
        self.advice: _Refusal = _Refusal()

    def call(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        outer, state.is_eager = state.is_eager, False
        try:
            return super().call(function, args, kwargs)
        finally:
            state.is_eager = outer

    def _found(
        self, function: Callable[..., Any], args: Any, kwargs: Any, is_asked_for: bool = True
    ) -> Any:
        inputs, variant = super()._found(function, args, kwargs, is_asked_for)
        if not variant:
            raise RuntimeError(f"{self.advice.reason}, but fullgraph=True needs one graph")
        return inputs, variant


class _Refusal(Advice):
    reason = ""

    def runs_eagerly(self, function: Callable[..., Any], reason: NeedsValues) -> None:
        self.reason = str(reason)


def jit(
    function: Any = None,
    *,
    capture_mode: str = "ast",
    jit_level: str = "O0",
    dynamic: int = 0,
    fullgraph: bool = False,
    backend: str = "",
    input_signature: Any = None,
    **options: Any,
) -> Any:
    """Compiles a function, a method, a Cell or a class of Cells, in either mode.

    The Python runs again only when the arguments' types, or a Python value that it read, change.
    With `fullgraph`, a function that needs its tensors' values is an error instead of running
    eagerly. With `dynamic`, new shapes bring no warning. Every `capture_mode` and `jit_level`
    gives the same graph.
    """
    site = current_site("jit")
    chosen = (capture_mode, jit_level, dynamic, fullgraph, backend)
    for (name, choices), value in zip(_CHOICES.items(), chosen, strict=True):
        if value not in choices:
            raise ValueError(f"{site} needs one of {choices} as {name}, got {value!r}")
    function = options.pop("fn", function)
    for name in options.keys() - _HINTS:
        raise TypeError(f"{site} has no option {name!r}")

    def new_graphs() -> Graphs:
        graphs = _WholeGraphs() if fullgraph else Graphs()
        graphs.advice.expects_new_shapes = bool(dynamic) or input_signature is not None
        return graphs

    def decorate(target: Any) -> Any:
        if isinstance(target, type) and hasattr(target, "construct"):
            target.construct = decorate(target.construct)
            return target
        if isinstance(target, type) or not callable(target):
            raise TypeError(f"{site} needs a function, a Cell or a class of Cells, got {target!r}")
        return _compiled(target, new_graphs, _declarations(target, input_signature))

    return decorate if function is None else decorate(function)


def _declarations(function: Any, input_signature: Any) -> dict[str, Any]:
    if input_signature is None:
        return {}
    inputs = input_signature if isinstance(input_signature, tuple | list) else [input_signature]
    function = getattr(function, "construct", function)
    if next(iter(inspect.signature(function).parameters), "") == "self":
        inputs = [None, *inputs]
    return _declared.by_name(function, inputs, {}, "input_signature")


def _compiled(
    function: Callable[..., Any], new_graphs: Callable[[], Graphs], declared: dict[str, Any]
) -> Callable[..., Any]:
    shared = new_graphs()

    @functools.wraps(function, updated=())
    def compiled(*args: Any, **kwargs: Any) -> Any:
        if declared:
            _declared.check_call(getattr(function, "construct", function), declared, args, kwargs)
        graphs = shared
        # A Cell keeps the graphs of its methods, so that they end with it and evict no other's.
        if args and (own := getattr(args[0], "_method_graphs", None)) is not None:
            graphs = own.get(shared) or own.setdefault(shared, new_graphs())
        return graphs.call(function, args, kwargs)

    vars(compiled)["_is_compiled"] = True
    return compiled


def ms_function(fn: Any = None, input_signature: Any = None, **options: Any) -> Any:
    """The earlier name of `jit`."""
    return jit(fn, input_signature=input_signature, **options)


def jit_class(cls: type) -> type:
    """Gives the class back: compiled code can use any class."""
    if not isinstance(cls, type) or hasattr(cls, "_method_graphs"):
        raise TypeError(f"{current_site('jit_class')} needs a class that is no Cell, got {cls!r}")
    return cls
