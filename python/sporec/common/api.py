"""Function transforms: compilation and differentiation."""

import functools
from collections.abc import Callable
from typing import Any

from sporec._gradients import Positions, Weights
from sporec._gradients import vjp as _vjp
from sporec._jit import Graphs
from sporec.common.tensor import Tensor

__all__ = ["grad", "jit", "value_and_grad"]


def jit(function: Callable[..., Any] | None = None) -> Any:
    """Compiles a function, in either mode. Use it as `@jit` or `@jit()`.

    The Python runs once for each combination of shapes, dtypes, other arguments' values and
    training flags, and again after a Cell's attribute is set. Globals are read only then.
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
        return _vjp(fn, args, grad_position, weights, kwargs=kwargs, has_aux=has_aux)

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
