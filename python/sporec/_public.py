"""What happens around the outermost public op that a user calls."""

import functools
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, TypeVar

from sporec import _lazy, _trees
from sporec._annotations import Annotations
from sporec._parallel import context as parallel
from sporec._sites import current_site, locate
from sporec._state import serials, state
from sporec.common.row_tensor import call_on_rows, is_rows
from sporec.common.tensor import Tensor, is_tensor

_P = ParamSpec("_P")
_R = TypeVar("_R")


def public(
    name: str, assigns: bool = False, takes_rows: bool = False
) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Names a public op in locations and errors. When they nest, the outermost name wins.

    The user's arguments are checked against the function's annotations.

    An op with nothing to do may return its operand. Unless the op `assigns`, the user then gets a
    copy, which does not follow later writes. Unless it `takes_rows`, an op that refuses a
    RowTensor is tried again on what that stands for.
    """

    def decorate(function: Callable[_P, _R]) -> Callable[_P, _R]:
        annotations = functools.cache(lambda: Annotations(function))

        def in_precision(args: Any, kwargs: Any) -> Any:
            if state.precision:
                return state.precision.call_op(name, assigns, function, args, kwargs)
            return function(*args, **kwargs)

        @functools.wraps(function)
        def named(*args: _P.args, **kwargs: _P.kwargs) -> Any:
            if state.site:
                return in_precision(args, kwargs) if state.precision else function(*args, **kwargs)
            _lazy.flush_if_long()
            start = next(serials)
            state.site = site = current_site(name)
            try:
                annotations().check(args, kwargs)
                result = in_precision(args, kwargs)
                if state.watch:
                    for tensor in _trees.flatten(result, is_tensor)[0]:
                        state.watch.note(tensor._read())
                is_copied = not assigns and isinstance(result, Tensor) and _is_older(result, start)
                result = Tensor(result) if is_copied else result
                if state.listener and not assigns:
                    state.listener(name, args, result)
                if parallel.job and not state.scope:
                    _pass_on_wholeness((args, kwargs), result)
                return result
            except (ValueError, TypeError, IndexError) as error:
                given = [*args, *kwargs.values()]
                if takes_rows or not (isinstance(error, TypeError) and _has_rows(given)):
                    _read_numbers(given)
                    locate(error, site)
                    _note_slices(error, args)
                    raise
            finally:
                state.site = None
            return call_on_rows(name, named, args, kwargs)

        return named

    return decorate


def _has_rows(arguments: Iterable[Any]) -> bool:
    return any(is_rows(x) or (type(x) in (tuple, list) and _has_rows(x)) for x in arguments)


def _note_slices(error: Exception, arguments: Iterable[Any]) -> None:
    for x in () if state.partitioning else arguments:
        if isinstance(x, Tensor) and (placement := getattr(x, "_placement", None)) and x.sliced:
            error.add_note(
                f"{x.name} is {placement}. It stands for the whole only in a Cell or jit "
                "function, in a mode that partitions."
            )


def _pass_on_wholeness(arguments: Any, result: Any) -> None:
    """What is computed from whole results of a partitioned graph is no share of a batch either."""
    operands = [x for x in _trees.flatten(arguments, is_tensor)[0] if x.ndim]
    shapes = {x.shape for x in operands if x._is_whole}
    for y in _trees.flatten(result, is_tensor)[0] if shapes else ():
        y._is_whole = y.shape in shapes or all(x._is_whole for x in operands)


def _is_older(tensor: Tensor, serial: int) -> bool:
    step = tensor._term.step
    return not step or step.serial < serial or type(tensor) is not Tensor or bool(tensor._view)


def _read_numbers(arguments: Iterable[Any]) -> None:
    """An op may have refused a run-time number where it takes a Python one. Asks for its value."""
    for argument in arguments:
        if isinstance(argument, tuple | list):
            _read_numbers(argument)
        elif isinstance(argument, Tensor) and argument._is_number:
            bool(argument)
