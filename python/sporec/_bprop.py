"""A user's own gradient: traced if it can be, and else called on values in the backward pass."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from sporec import _callbacks, _effects, _lazy, _trees, context
from sporec._backward import LINK, with_rule
from sporec._capture import Guards, converted
from sporec._flow import capturing
from sporec._numbers import Number
from sporec._scopes import NeedsValues, Scope
from sporec._sites import Site
from sporec._state import state
from sporec._tape import apply, full
from sporec._terms import Term
from sporec.common.row_tensor import is_rows, made_dense
from sporec.common.tensor import Tensor, is_tensor
from sporec_dialects import TensorType, ops
from sporec_dialects.tensors import NUMBERS

_ORDERS = 4  # of derivatives, through a bprop that uses its own op


class _Tracing(threading.local):
    rules: tuple[object, ...] = ()


_tracing = _Tracing()


class Bprop:
    """One call of an op. Make it before the op runs, and give the op's result to `attached`.

    `parameters` may get gradients too, in a dict after the inputs'. `owners` are the objects whose
    attributes and variables the bprop shares with the rest of the program.
    """

    def __init__(
        self,
        bprop: Callable[..., Any],
        args: Sequence[Any],
        site: Site,
        parameters: Sequence[Tensor] = (),
        owners: Sequence[object] = (),
    ) -> None:
        self._bprop, self._site, self._parameters = bprop, site, parameters
        self._owners = [*owners, bprop]
        tensors, self._args = _trees.flatten(tuple(args), is_tensor)
        self._inputs = [x._read() for x in [*tensors, *parameters]]
        self._types = [x.type for x in self._inputs]
        self._are_numbers = [x._is_number for x in tensors]

    def attached(self, result: Any) -> Any:
        tensors, self._result = _trees.flatten(result, is_tensor)
        inputs, outputs = self._inputs, [y._read() for y in tensors]
        self._inputs = []  # a call at run time keeps this object, and must not keep the tape
        if not any(y.type.dtype in NUMBERS for y in outputs):
            return result
        code = getattr(self._bprop, "__code__", self._bprop)
        outer, _tracing.rules = _tracing.rules, (*_tracing.rules, code)
        try:
            if outer.count(code) >= _ORDERS:
                terms = with_rule(inputs, outputs, self._called)
            else:
                terms = with_rule(inputs, outputs, self._traced)
        except (NeedsValues, Exception):  # an error is raised again if the gradient is ever needed
            terms = with_rule([*inputs, LINK._read()], outputs, self._called)
        finally:
            _tracing.rules = outer
        pairs = zip(tensors, terms, strict=True)
        return _trees.unflatten(
            self._result, (y if y._is_number else Tensor._of(t) for y, t in pairs)
        )

    def _traced(self, inputs: list[Term], outputs: list[Term], seeds: list[Term]) -> list[Term]:
        with without_effects(self._owners):
            given = (list(map(Tensor._of, terms)) for terms in (inputs, outputs, seeds))
            return [gradient._read() for gradient in self._gradients(*given)]

    def _called(self, inputs: list[Term], outputs: list[Term], seeds: list[Term]) -> list[Term]:
        count, size, has_link = len(self._types), len(outputs), len(inputs) > len(self._types)

        def run(*tensors: Tensor) -> list[Tensor]:
            values = [x._term for x in tensors[count - len(self._parameters) : count]]
            with _as_they_were(dict(zip(self._parameters, values, strict=True))):
                found = self._gradients(tensors[:count], tensors[count:-size], tensors[-size:])
            return found + [LINK] * has_link

        operands = [*inputs[:count], *outputs, *seeds]
        return _callbacks.call(run, operands, [x.type for x in inputs], self._site)

    def _gradients(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], seeds: Sequence[Tensor]
    ) -> list[Tensor]:
        pairs = zip(inputs, self._are_numbers, strict=False)
        args = _trees.unflatten(self._args, (_number(x) if flag else x for x, flag in pairs))
        out, dout = (_trees.unflatten(self._result, iter(terms)) for terms in (outputs, seeds))
        counts = [len(_trees.flatten(arg, is_tensor)[0]) for arg in args]
        found = self._leaves(converted(self._bprop)(*args, out, dout), counts)
        if context.get_context("check_bprop"):
            for dx, x in zip(found, self._types, strict=True):
                if (got := dx._type if isinstance(dx, Tensor) else dx) not in (x, None):
                    kind = TypeError if getattr(got, "shape", x.shape) == x.shape else ValueError
                    raise kind(f"{self._site} must give a gradient like {x}, got {got}")
        return [fitted(dx, x, self._site) for dx, x in zip(found, self._types, strict=True)]

    def _leaves(self, returned: Any, counts: list[int]) -> list[Any]:
        """A gradient or None for each input tensor, and then for each parameter."""
        by_parameter = {}
        if _trees.flatten(returned, is_rows)[0]:
            returned = made_dense(returned)
        match returned:
            case [tuple() | list() as first, dict() as second] if all(map(is_tensor, second)):
                returned, by_parameter = first, {id(p): dp for p, dp in second.items()}
        if by_parameter.keys() - map(id, self._parameters):
            raise ValueError(f"{self._site} gives a gradient for a parameter of another Cell")
        is_sequence = isinstance(returned, tuple | list)
        returned = returned if is_sequence else [returned]
        if len(returned) != len(counts):
            raise (RuntimeError if is_sequence else TypeError)(
                f"{self._site} must give {len(counts)} gradient(s), one for each input, "
                f"got {len(returned)}"
            )
        leaves: list[Any] = []
        for gradient, count in zip(returned, counts, strict=True):
            own, _ = _trees.flatten(gradient, lambda x: not _trees.parts(x))
            if count and gradient is not None and len(own) != count:
                raise ValueError(f"{self._site} gives {len(own)} gradient(s) for {count} tensor(s)")
            leaves += own if len(own) == count else [None] * count
        return leaves + [by_parameter.get(id(p)) for p in self._parameters]


def _number(x: Tensor) -> Any:
    return Number._of(x._term) if x._term.scope else x.item()


@contextmanager
def without_effects(owners: Sequence[object]) -> Iterator[None]:
    """Traces code in a new `Body`. It needs values if it changes anything older."""
    body, is_outermost, tries = state.scope, not Guards.current(), state.notes.tries
    assert body
    try:
        with capturing() as guards, guards.tentatively():
            for owner in owners if is_outermost else ():
                guards.mark(owner, "its owner")
            fresh = len(guards.volatile)
            yield
            would_freeze = len(guards.volatile) > fresh and not is_outermost
            if would_freeze or state.scope is not body or body.written or body.formatted:
                raise NeedsValues("it has effects")
    finally:
        state.notes.tries = tries


@contextmanager
def _as_they_were(values: dict[Tensor, Term]) -> Iterator[None]:
    """The graph that calls back may be in the middle of updating these parameters."""
    with Scope().entered() as scope:
        scope.written.update(values)
        yield
    writes = {t: new for t, new in scope.written.items() if new is not values.get(t)}
    for tensor in writes:
        tensor._term.share()  # that graph may still read the old array
    _effects.pass_on(writes)
    if writes:
        _lazy.flush()


def fitted(gradient: Any, like: TensorType, site: Site) -> Tensor:
    """A user's gradient for a tensor of that type, summed over any axes that were broadcast."""
    shape, dtype = like
    if gradient is None or dtype not in NUMBERS:
        return full(0, dtype, shape)
    if isinstance(gradient, int | float):
        return full(gradient, dtype, shape)
    if not isinstance(gradient, Tensor):
        raise TypeError(f"{site} must give tensors as gradients, got a {type(gradient).__name__}")
    if gradient._type.dtype != dtype:
        gradient = apply(ops.Cast(dtype), gradient)
    if gradient.shape == shape:
        return gradient
    padded = (1,) * (gradient.ndim - len(shape)) + shape
    pairs = zip(padded, gradient.shape, strict=False)
    if len(padded) != gradient.ndim or any(size not in (1, given) for size, given in pairs):
        raise ValueError(f"{site} must give a gradient like {like}, got {gradient._type}")
    axes = tuple(axis for axis, size in enumerate(padded) if size == 1)
    return apply(ops.Reshape(shape), apply(ops.Reduce("sum", axes), gradient))


def without_gradient(inputs: Sequence[Term], outputs: Sequence[Term], site: Site) -> list[Term]:
    """The outputs, which it is an error to differentiate."""

    def refuse(*_: Tensor) -> NoReturn:
        raise RuntimeError(f"{site} has no gradient; give it a bprop, or use stop_gradient")

    LINK._read()  # so that the error comes from `grad`, and not from a later use of its result
    types = [x.type for x in inputs]
    return with_rule(
        inputs, outputs, lambda *groups: _callbacks.call(refuse, groups[2], types, site)
    )
