"""What a call of a Cell does around `construct`, if it has hooks."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sporec import _trees
from sporec._capture import converted
from sporec._hooks import Gradients, Hook, observed, refuse_in_trace, replaced
from sporec._state import state
from sporec.common.tensor import Tensor, is_tensor

Forward = Callable[[tuple[Any, ...], dict[str, Any]], Any]

_keys = itertools.count(1)


class Entry(NamedTuple):
    """A tuple, so that guards reach the functions that are traced: those of forward hooks."""

    kind: str
    function: Any
    with_kwargs: bool
    always_call: bool
    handle: Hook


class CellHook(Hook):
    def __init__(
        self,
        cell: Any,
        kind: str,
        function: Callable[..., Any],
        flags: tuple[bool, bool, bool] = (False, False, False),
    ) -> None:
        super().__init__(function, f"register_{kind}_hook")
        refuse_in_trace()
        if not all(isinstance(flag, bool) for flag in flags):
            raise TypeError(f"{self.site} needs bools as its options, got {flags}")
        prepend, with_kwargs, always_call = flags
        entry = Entry(kind, function if "forward" in kind else None, with_kwargs, always_call, self)
        cell._cell_hooks = (entry, *cell._cell_hooks) if prepend else (*cell._cell_hooks, entry)
        self._cell = cell

    def remove(self) -> None:
        refuse_in_trace()
        self._cell._cell_hooks = tuple(
            entry for entry in self._cell._cell_hooks if entry.handle is not self
        )


def call_with_hooks(cell: Any, forward: Forward, args: Any, kwargs: Any) -> Any:
    before, after, backward_pre, backward = (
        [entry for entry in cell._cell_hooks if entry.kind == kind]
        for kind in ("forward_pre", "forward", "backward_pre", "backward")
    )
    if state.scope and (backward_pre or backward):
        forward = _Backward(cell, forward, backward_pre, backward)
    result = None
    try:
        for entry in before:
            args, kwargs = _prepared(entry, cell, args, kwargs)
        result = forward(args, kwargs)
        while after:
            result = _finished(after.pop(0), cell, args, kwargs, result)
    except Exception:
        for entry in after:
            if entry.always_call:
                _finished(entry, cell, args, kwargs, result)
        raise
    return result


def _prepared(entry: Entry, cell: Any, args: Any, kwargs: Any) -> tuple[Any, Any]:
    new = converted(entry.function)(cell, args, *[kwargs] * entry.with_kwargs)
    if new is None:
        return args, kwargs
    if not entry.with_kwargs:
        return new if isinstance(new, tuple) else (new,), kwargs
    if not (isinstance(new, tuple) and len(new) == 2 and isinstance(new[1], dict)):
        raise RuntimeError(
            f"{entry.handle.site} with_kwargs must give None or (args, kwargs), "
            f"got a {type(new).__name__}"
        )
    return new


def _finished(entry: Entry, cell: Any, args: Any, kwargs: Any, result: Any) -> Any:
    new = converted(entry.function)(cell, args, *[kwargs] * entry.with_kwargs, result)
    return result if new is None else new


class _Backward:
    """Observes the outputs' gradients, and then the inputs'.

    The first observer keeps what it saw, and sends the second a key to it along the link.
    """

    def __init__(
        self, cell: Any, forward: Forward, before: Sequence[Entry], after: Sequence[Entry]
    ) -> None:
        self._cell, self._forward, self._before, self._after = cell, forward, before, after
        self._site = [*before, *after][0].handle.site
        self._seen: dict[float, Gradients] = {}

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        inputs, structure = _trees.flatten(args, is_tensor)
        copies, link = inputs, None
        if self._after:
            copies, link = observed(inputs, self._at_inputs, self._site)
            args = _trees.unflatten(structure, iter(copies))
        starts = [copy._read() for copy in copies]
        outputs, nesting = _trees.flatten(self._forward(args, kwargs), is_tensor)
        for original, copy, start in zip(inputs, copies, starts, strict=True):
            if copy is not original and copy._read() is not start:
                original._assign(copy)
        outputs, _ = observed(outputs, self._at_outputs, self._site, link)
        return _trees.unflatten(nesting, iter(outputs))

    def _at_outputs(self, _: float, gradients: Gradients) -> tuple[float, Gradients]:
        for entry in self._before:
            gradients = replaced(
                gradients, entry.handle.function(self._cell, gradients), entry.handle.site
            )
        key = next(_keys)
        if self._after:
            self._seen[key] = gradients
        return key, gradients

    def _at_inputs(self, key: float, gradients: Gradients) -> tuple[float, Gradients]:
        of_outputs: tuple[Tensor | None, ...] = self._seen.pop(key, (None,))
        for entry in self._after:
            new = entry.handle.function(self._cell, gradients, of_outputs)
            gradients = replaced(gradients, new, entry.handle.site)
        return 0, gradients
