"""Tensors that share their elements with another: each sees the other's writes."""

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from sporec._scopes import Scope
from sporec._sites import Site
from sporec._state import state
from sporec._tape import apply
from sporec._terms import Term
from sporec.common.tensor import Tensor
from sporec_dialects import ops
from sporec_dialects.index import Index, flatten
from sporec_dialects.op import View as CoreView
from sporec_dialects.tensors import I64

_F = TypeVar("_F", bound=Callable[..., Tensor])


@dataclass(eq=False)
class View:
    base: Tensor
    select: Callable[[Tensor], Tensor]
    keeps_order: Callable[[], bool]  # whether it is one run of the base's elements
    source: Term  # the base's, when the view's own term was made

    @property
    def is_contiguous(self) -> bool:
        if self.keeps_order() and _is_contiguous(self.base):
            return True
        # Steps that break the order may undo one another, as in `x.T.T` and `x.T[:, 0]`.
        with Scope(is_tracing=True).entered() as scope:
            root = Term(self.base._root()._type, scope=scope)
            return _is_one_run(self._chain(Tensor._of(root))._read())

    def _chain(self, root: Tensor) -> Tensor:
        return self._selected(self.base._view._chain(root) if self.base._view else root)

    def read(self, view: Tensor) -> Term:
        source = self.base._read()
        if source is not self.source:
            view._term, self.source = self._selected(Tensor._of(source))._read(), source
        return view._term

    def _selected(self, x: Tensor) -> Tensor:
        site, state.site = state.site, state.site or Site("<view>", 0, "View")
        try:
            return self.select(x)
        finally:
            state.site = site

    def write(self, value: Tensor) -> None:
        base, flat = self.base, ops.Reshape((value.size,))
        numbers = apply(ops.Reshape(base.shape), apply(ops.Iota(0, (base.size,), I64)))
        elements = apply(ops.Reshape((base.size,)), base)
        positions = apply(flat, self._selected(numbers))
        written = apply(ops.Scatter("set"), elements, positions, apply(flat, value))
        base._assign(apply(ops.Reshape(base.shape), written))


def _is_contiguous(x: Tensor) -> bool:
    return not x._view or x._view.is_contiguous


def _is_one_run(term: Term) -> bool:
    """Whether a step along each axis of a view is as long as in a tensor of its own."""
    shape = term.type.shape
    if 0 in shape:
        return True
    start = _offset(term, [0] * len(shape))
    return all(
        size == 1
        or (
            start is not None
            and _offset(term, [int(a == axis) for a in range(len(shape))])
            == start + math.prod(shape[axis + 1 :])
        )
        for axis, size in enumerate(shape)
    )


def _offset(term: Term, position: Sequence[int]) -> int | None:
    """Where an element lies in the stand-in behind it, taking a run-time index for 0."""
    index = tuple(Index() + at for at in position)
    while step := term.step:
        term = step.operands[0]
        if isinstance(step.op, CoreView):
            index = step.op.source(index, term.type)
        elif step.op == ops.Gather() and not step.operands[1].type.shape:
            index = (Index(), *index)
        else:
            return None
    return flatten(index, term.type.shape).bounds[0]


def linked(
    result: Tensor, base: Tensor, select: Callable[..., Tensor], keeps_order: Callable[[], bool]
) -> Tensor:
    """Makes a new tensor a view."""
    result._view = View(base, select, keeps_order, base._read())
    return result


def viewing(reorders: bool) -> Callable[[_F], _F]:
    """Has a public op give the user a view of its first argument.

    As in MindSpore and numpy, a new shape for elements that lie apart is a copy.
    """

    def decorate(function: _F) -> _F:
        name = next(iter(inspect.signature(function).parameters))

        @functools.wraps(function)
        def view(*args: Any, **kwargs: Any) -> Tensor:
            result = function(*args, **kwargs)
            if state.site:
                return result
            base, rest = (args[0], args[1:]) if args else (kwargs.pop(name), ())
            rest = tuple([tuple(x) if isinstance(x, list) else x for x in rest])
            if reorders or _only_ones_differ(base, result) or _is_contiguous(base):
                linked(result, base, lambda x: function(x, *rest, **kwargs), lambda: not reorders)
            return result

        return view  # type: ignore[return-value]

    return decorate


def _only_ones_differ(a: Tensor, b: Tensor) -> bool:
    return [n for n in a.shape if n != 1] == [n for n in b.shape if n != 1]
