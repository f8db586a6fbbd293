"""Function transforms: compilation, differentiation and mapping over a batch."""

import gc
from collections.abc import Callable
from typing import Any

from sporec import _lacking
from sporec._advice import warn
from sporec._capture import depend_on
from sporec._compiling import jit, jit_class, ms_function
from sporec._detaching import NoGrad
from sporec._executors import EagerExecutor, GraphExecutor
from sporec._gradients import Positions, Watched, Weights, split_sens, variable_positions
from sporec._jit import compiled_if_partitioning
from sporec._mapping import Mapped
from sporec._scopes import NeedsValues
from sporec._sites import current_site
from sporec._state import state
from sporec._tape import full
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec_dialects.tensors import I32

__all__ = ["_no_grad", "get_grad", "grad", "jit", "jit_class", "ms_class", "ms_function", "vmap"]
__all__ += ["enable_dynamic", "lazy_inline", "ms_memory_recycle", "no_inline", "value_and_grad"]
__getattr__ = _lacking.in_module(__name__)

_no_grad = NoGrad
_pynative_executor, _cell_graph_executor = EagerExecutor(), GraphExecutor()
ms_class = jit_class  # its earlier name


def lazy_inline(fn: Any = None, attrs: Any = None, policy: Any = None) -> Any:
    """A hint that changes nothing here, where equal kernels are compiled once in any case."""
    return lazy_inline if fn is None else fn


no_inline = lazy_inline


def enable_dynamic(**kwargs: Any) -> Callable[[Any], Any]:
    """A hint that changes nothing here, where each shape is compiled on its own."""
    return lambda function: function


def ms_memory_recycle() -> None:
    gc.collect()


def value_and_grad(
    fn: Callable[..., Any],
    grad_position: Positions = 0,
    weights: Weights = None,
    has_aux: bool = False,
    return_ids: bool = False,
    sens_param: bool = False,
) -> Callable[..., Any]:
    """A function that returns `fn`'s result, and the gradients of the sum of its outputs.

    The gradients are for the arguments at `grad_position`, or for `weights`, or a pair if both are
    given. With `has_aux`, only the first output is differentiated. With `return_ids`, each gradient
    is paired with its position or name. With `sens_param`, the output's cotangent comes last.
    """
    if grad_position is None and weights is None:
        raise ValueError("a gradient needs grad_position or weights, but both are None")
    site = current_site("grad")
    if grad_position == ():
        raise RuntimeError(f"{site} needs at least one grad_position")
    for flag in (has_aux, return_ids, sens_param):
        if not isinstance(flag, bool):
            raise TypeError(f"{site} needs bools as has_aux, return_ids and sens_param: {flag!r}")
    if weights is not None and not isinstance(weights, Tensor):
        weights = tuple(weights)  # a generator would serve only the first call

    def differentiated(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        args, sens = split_sens(args, kwargs) if sens_param else (args, None)
        values = [*args, *kwargs.values()]  # positions count on through the keywords
        positions = None if grad_position is None else variable_positions(grad_position, values)
        call = Watched(fn, args, kwargs, positions, weights, has_aux)
        gradients = call.pull(sens)
        return call.result, _with_ids(gradients, positions, weights) if return_ids else gradients

    return compiled_if_partitioning(differentiated)


def grad(
    fn: Callable[..., Any],
    grad_position: Positions = 0,
    weights: Weights = None,
    has_aux: bool = False,
    return_ids: bool = False,
    sens_param: bool = False,
) -> Callable[..., Any]:
    """Like `value_and_grad`, but returns the gradients, or with `has_aux` `(gradients, aux)`."""
    both = value_and_grad(fn, grad_position, weights, has_aux, return_ids, sens_param)

    def differentiated(*args: Any, **kwargs: Any) -> Any:
        result, gradients = both(*args, **kwargs)
        return (gradients, result[1:]) if has_aux else gradients

    return differentiated


def _with_ids(gradients: Any, grad_position: Positions, weights: Weights) -> Any:
    if grad_position is not None and weights is not None:
        return _with_ids(gradients[0], grad_position, None), _with_ids(gradients[1], None, weights)
    if isinstance(weights, Parameter):
        return _name(weights), gradients
    if weights is not None:
        return tuple(zip(map(_name, weights), gradients, strict=True))
    positions = [grad_position] if isinstance(grad_position, int) else list(grad_position or ())
    if len(positions) == 1:
        return positions[0], gradients
    return tuple(zip(positions, gradients, strict=True))


def _name(parameter: Parameter) -> str:
    depend_on(parameter, "name")
    return parameter.name


def get_grad(gradients: Any, identifier: int | Parameter) -> Any:
    """The gradient for a position or a Parameter, from those that `return_ids` gives."""
    site = current_site("get_grad")
    if not isinstance(identifier, int | Parameter):
        raise TypeError(f"{site} needs a position or a Parameter, got {identifier!r}")
    wanted = identifier if isinstance(identifier, int) else _name(identifier)
    unvisited = [gradients]
    while unvisited:
        if isinstance(item := unvisited.pop(), tuple | list):
            if len(item) == 2 and isinstance(item[0], int | str) and item[0] == wanted:
                return item[1]
            unvisited += reversed(item)
    raise RuntimeError(f"{site} found no gradient for {wanted!r}; they need return_ids=True")


def vmap(fn: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """A function that applies `fn` to each example along `in_axes`, and stacks the results.

    An axis of None leaves an argument whole. Axes nest as the arguments and the results do.
    Of a CellList, each cell takes one example.
    """
    from sporec.nn import CellList  # whose package itself uses these transforms

    if isinstance(fn, CellList):
        return _ensemble(fn, in_axes, out_axes)
    if not callable(fn):
        raise RuntimeError(f"{current_site('vmap')} needs a function or a Cell, got {fn!r}")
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


def _ensemble(cells: Any, in_axes: Any, out_axes: Any) -> Callable[..., Any]:
    def mapped(*args: Any, **kwargs: Any) -> Any:
        depend_on(cells, "_cells")
        members = iter(cells)
        # The extra argument gives the batch its size, also when no other is mapped.
        call = Mapped((full(0, I32, (len(cells),)), args), (0, in_axes), out_axes)
        return call.one_by_one(lambda _, own: next(members)(*own, **kwargs), {})

    return mapped
