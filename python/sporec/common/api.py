"""Function transforms: compilation, differentiation and mapping over a batch."""

import functools
from collections.abc import Callable
from typing import Any

from sporec._advice import warn
from sporec._gradients import Positions, Watched, Weights
from sporec._jit import Graphs
from sporec._mapping import Mapped
from sporec._scopes import NeedsValues
from sporec._state import state
from sporec.common.tensor import Tensor

__all__ = ["grad", "jit", "value_and_grad", "vmap"]


def jit(function: Callable[..., Any] | None = None) -> Any:
    """Compiles a function, in either mode. Use it as `@jit` or `@jit()`.

    The Python runs again only when the arguments' types, or a Python value that it read, change.
    """
    if function is None:
        return jit
    graphs = Graphs()

    @functools.wraps(function, updated=())
    def compiled(*args: Any, **kwargs: Any) -> Any:
        return graphs.call(function, args, kwargs)

    return compiled


def value_and_grad(
    fn: Callable[..., Any],
    grad_position: Positions = 0,
    weights: Weights = None,
    has_aux: bool = False,
) -> Callable[..., Any]:
    """A function that returns `fn`'s result, and the gradients of the sum of its outputs.

    The gradients are for the arguments at `grad_position`, or for `weights`, or a pair if both are
    given. With `has_aux`, only the first output is differentiated.
    """
    if grad_position is None and weights is None:
        raise ValueError("a gradient needs grad_position or weights, but both are None")
    if weights is not None and not isinstance(weights, Tensor):
        weights = tuple(weights)  # a generator would serve only the first call

    def differentiated(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        call = Watched(fn, args, kwargs, grad_position, weights, has_aux)
        return call.result, call.pull()

    return differentiated


def grad(
    fn: Callable[..., Any],
    grad_position: Positions = 0,
    weights: Weights = None,
    has_aux: bool = False,
) -> Callable[..., Any]:
    """Like `value_and_grad`, but returns the gradients, or with `has_aux` `(gradients, aux)`."""
    both = value_and_grad(fn, grad_position, weights, has_aux)

    def differentiated(*args: Any, **kwargs: Any) -> Any:
        result, gradients = both(*args, **kwargs)
        return (gradients, result[1:]) if has_aux else gradients

    return differentiated


def vmap(fn: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """A function that applies `fn` to each example along `in_axes`, and stacks the results.

    An axis of None leaves an argument whole. Axes nest as the arguments and the results do.
    """
    has_warned = False

    def mapped(*args: Any, **kwargs: Any) -> Any:
        nonlocal has_warned
        call = Mapped(args, in_axes, out_axes)
        try:
            return call.at_once(fn, kwargs)
        except NeedsValues as reason:
            if state.is_tracing:
                raise
            if not has_warned:
                has_warned = True
                warn(f"vmap runs its function once for each example: {reason}")
        return call.one_by_one(fn, kwargs)

    return mapped
