"""Stretches of a program whose intermediates the backward pass computes again."""

from collections.abc import Callable
from typing import Any

from sporec import _effects, _trees
from sporec._advice import warn_once
from sporec._capture import converted
from sporec._graph import Slice, record_nested
from sporec._lookups import has_lookups
from sporec._scopes import Scope
from sporec._sites import current_site
from sporec._state import state
from sporec.common.tensor import Tensor
from sporec_dialects import ops

# These choose among MindSpore's own ways to do it, which all give the same result.
HINTS = ("use_reentrant", "output_recompute", "early_stop", "fuse_recompute")


def recompute(block: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Calls `block`. Its Python, its writes and its prints happen once, however it is used."""
    if not callable(block):
        site = current_site("recompute")
        raise TypeError(f"{site} needs a Cell or a function, got a {type(block).__name__}")
    refuse_context(kwargs.pop("context_fn", None))
    return recomputed(converted(block), args, {k: v for k, v in kwargs.items() if k not in HINTS})


def refuse_context(context_fn: object) -> None:
    if context_fn is not None:
        raise ValueError(f"{current_site('recompute')} runs no Python again, so has no context_fn")


def recomputed(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    if not state.scope:  # no gradient can be asked for
        return function(*args, **kwargs)
    scope = Scope()
    try:
        with scope.entered():
            result = function(*args, **kwargs)
            roots = [y._root() for y in _trees.flatten(result, _is_plain_tensor)[0]]
            own = [y for y in roots if y._born >= scope.start]
            terms = [*(y._read() for y in own), *scope.written.values()]
        body = Slice(terms, start=scope.start)
        if state.has_looked_up and any(has_lookups(step.op) for step in body.steps):
            warn_once("this is not recomputed, since a sparse gradient needs its lookup's rows")
        elif terms:
            terms = record_nested(ops.Recompute, [body], [], 0)
        scope.written = dict(zip(scope.written, terms[len(own) :], strict=True))
    finally:
        _effects.pass_on(scope.written)
    for output, term in zip(own, terms, strict=False):
        output._hold(term)
    return result


def _is_plain_tensor(value: object) -> bool:
    return isinstance(value, Tensor) and not value._is_number
