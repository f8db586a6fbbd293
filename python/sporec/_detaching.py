"""Stretches of a program that no derivative passes through."""

import functools
from collections.abc import Callable
from typing import Any, Self
from weakref import WeakValueDictionary

from sporec import _effects, _trees
from sporec._capture import converted
from sporec._scopes import Scope
from sporec._state import state
from sporec._tape import apply
from sporec._terms import Term, record
from sporec.common.tensor import Tensor, is_tensor
from sporec_dialects import ops
from sporec_dialects.tensors import NUMBERS


def detached(tree: Any) -> Any:
    return _trees.mapped(_stopped, tree, is_tensor)


def _stopped(x: Tensor) -> Tensor:
    return x if x._is_number else apply(ops.StopGradient(), x)


class _Detached(Scope):
    """Older tensors are read with their gradients stopped."""

    def __init__(self) -> None:
        super().__init__()
        self._stopped: dict[Term, Term] = {}
        self._made: WeakValueDictionary[int, Tensor] = WeakValueDictionary()

    def adopt(self, tensor: Tensor) -> None:
        super().adopt(tensor)
        self._made[id(tensor)] = tensor

    def read_outer(self, tensor: Tensor) -> Term:
        term = super().read_outer(tensor)
        if term.type.dtype in NUMBERS and term not in self._stopped:
            (self._stopped[term],) = record(ops.StopGradient(), [term])
        return self._stopped.get(term, term)

    def finish(self) -> None:
        self.close()
        for tensor in self._made.values():
            if tensor._view:  # it will read its base again
                tensor._view.select = _then_stopped(tensor._view.select)
        _effects.pass_on({t: _unnoticed(t, new) for t, new in self.written.items()})


def _then_stopped(select: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda base: _stopped(select(base))


def _unnoticed(tensor: Tensor, new: Term) -> Term:
    """A write that leaves the tensor's own gradient as it was."""
    return record(ops.Reassigned(), [tensor._read(), new])[0] if new.type.dtype in NUMBERS else new


class NoGrad:
    """What is computed within is a constant to any derivative around it."""

    _unguarded = frozenset({"_scopes"})

    def __init__(self) -> None:
        self._scopes: list[_Detached | None] = []

    def __call__(self, function: Any) -> Any:
        @functools.wraps(function)
        def without_gradients(*args: Any, **kwargs: Any) -> Any:
            with NoGrad():
                return converted(function)(*args, **kwargs)

        return without_gradients

    def __enter__(self) -> Self:
        self._scopes.append(_Detached().open() if state.scope else None)
        return self

    def __exit__(self, *error: object) -> None:
        if scope := self._scopes.pop():
            scope.finish()
