"""Python functions that see, and may replace, gradients as the backward pass computes them."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from sporec import _callbacks
from sporec._backward import LINK, with_rule
from sporec._bprop import fitted
from sporec._capture import depend_on
from sporec._scopes import NeedsValues
from sporec._sites import Site, current_site
from sporec._state import state
from sporec._terms import Term, record
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec_dialects import TensorType, ops
from sporec_dialects.tensors import BOOL, FLOATS

Gradients = tuple[Tensor | None, ...]
Observer = Callable[[float, Gradients], tuple[float, Gradients]]
"""Also takes and gives the link's cotangent, a number that one observer can pass to the next."""


class Hook:
    """One registration of a function, which `remove` ends."""

    _guarded_by_identity = True  # a backward hook runs each time, and so reads current values

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self.site = current_site(name)
        if not callable(function):
            raise TypeError(f"{self.site} needs a function, got a {type(function).__name__}")
        self.function = function

    def remove(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.remove()


def refuse_in_trace() -> None:
    if state.is_tracing:
        raise NeedsValues("a hook on a Cell or Parameter is added or removed")


def replaced(gradients: Gradients, returned: Any, site: Site) -> Gradients:
    """The gradients after a hook, which returns None to leave them as they are."""
    if returned is None:
        return gradients
    new = returned if isinstance(returned, tuple | list) else [returned]
    if len(new) != len(gradients):
        raise TypeError(f"{site} must give None or {len(gradients)} gradient(s), got {len(new)}")
    pairs = zip(gradients, new, strict=True)
    return tuple(None if old is None else fitted(x, old._type, site) for old, x in pairs)


def observed(
    values: Sequence[Any], observer: Observer, site: Site, link: Term | None = None
) -> tuple[list[Any], Term]:
    """The values and the link, with the observer in the way of their gradients.

    It gets None for each value that is not a tensor of floats.
    """
    count = len(values)
    moving = [at for at, value in enumerate(values) if _has_gradient(value)]

    def run(_: Tensor, number: Tensor, *seeds: Tensor) -> list[Tensor]:
        found, before = dict(zip(moving, seeds, strict=True)), [x._term for x in seeds]
        key, gradients = observer(number.item(), tuple(map(found.get, range(count))))
        new = [x for x in gradients if x is not None]
        is_changed = any(x._term is not old for x, old in zip(new, before, strict=True))
        return [Tensor(is_changed), Tensor(np.float64(key)), *new]

    def rule(inputs: list[Term], _: list[Term], seeds: list[Term]) -> list[Term]:
        operands = _callbacks.stopped([_sample(inputs[-1]), *seeds])
        types = [TensorType((), BOOL), *(x.type for x in seeds)]
        is_changed, key, *new = _callbacks.call(run, operands, types, site)
        (slope,) = _callbacks.call(_slope(site), [is_changed], [key.type], site)
        return [key, *(_sloped(x, old, slope) for x, old in zip(new, seeds[1:], strict=True))]

    terms = [link or LINK._read(), *(values[at]._read() for at in moving)]
    link, *results = with_rule(terms, terms, rule)
    hooked = dict(zip(moving, map(Tensor._of, results), strict=True))
    return [hooked.get(at, value) for at, value in enumerate(values)], link


def _has_gradient(value: object) -> bool:
    return isinstance(value, Tensor) and not value._is_number and value._type.dtype in FLOATS


def _sample(x: Term) -> Term:
    """One element of a forward value. It keeps calls with equal gradients from being merged."""
    flat = record(ops.Reshape((x.type.size,)), [x])
    return record(ops.Slice((0,), (1,), (min(x.type.size, 1),)), flat)[0]


def _slope(site: Site) -> _callbacks.Function:
    """A hook's own derivative, which only higher orders and forward mode ask for."""

    def slope(is_changed: Tensor) -> list[Tensor]:
        if is_changed:
            raise RuntimeError(
                f"{site} replaces a gradient, so it has no higher or forward derivative; "
                "use InsertGradientOf or a bprop"
            )
        return [Tensor(np.float64(1))]

    return slope


def _sloped(new: Term, old: Term, slope: Term) -> Term:
    factor = record(ops.Cast(old.type.dtype), [slope])
    factor = record(ops.Broadcast((), old.type.shape), factor)
    return record(ops.Reassigned(), [*record(ops.Mul(), [old, *factor]), new])[0]


class TensorHook(Hook):
    """On a tensor computed under `grad`, it sees the gradient from the uses that follow."""

    def __init__(self, tensor: Tensor, function: Callable[..., Any]) -> None:
        super().__init__(function, "register_hook")
        if not _has_gradient(tensor):
            raise RuntimeError(f"{self.site} needs a tensor of floats, got {tensor._type}")
        self._lasts = isinstance(tensor, Parameter) or not state.scope
        if self._lasts:
            refuse_in_trace()
            self._peers = tensor._hooks = tensor._hooks or []
        elif tensor._hooked and tensor._hooked[0] is tensor._read():
            self._peers = tensor._hooked[1]
        else:
            self._peers = []
            tensor._assign(_through(tensor, self._peers, self.site))
            tensor._hooked = tensor._read(), self._peers
        self._peers.append(self)

    def remove(self) -> None:
        if self._lasts:
            refuse_in_trace()
        if self in self._peers:
            self._peers.remove(self)


def _through(tensor: Tensor, hooks: Sequence[Hook], site: Site) -> Tensor:
    def observe(key: float, gradients: Gradients) -> tuple[float, Gradients]:
        for hook in list(hooks):
            gradients = replaced(gradients, hook.function(*gradients), hook.site)
        return key, gradients

    hooked: Tensor = observed([tensor], observe, site)[0][0]
    return hooked


def as_variable(tensor: Tensor, watched: Term) -> Term:
    """What a differentiated function reads in place of the tensor: its hooks see the total."""
    if tensor._born < 0:  # older than any trace
        depend_on(tensor, "_hooks")
    if not tensor._hooks:
        return watched
    return _through(Tensor._of(watched), tensor._hooks, tensor._hooks[0].site)._term
