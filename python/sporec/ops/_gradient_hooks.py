"""Primitives that show values and gradients."""

from collections.abc import Callable
from typing import Any

from sporec._bprop import Bprop
from sporec._capture import converted
from sporec._hooks import Gradients, observed, replaced
from sporec._sites import current_site
from sporec._state import state
from sporec.ops._primitive import Primitive
from sporec.ops._spellings import primitive


class _Identity(Primitive):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._site = current_site(self.name)
        if not callable(function):
            raise TypeError(f"{self._site} needs a function, got a {type(function).__name__}")
        self._function = function


@primitive("HookBackward")
class HookBackward(_Identity):
    """Gives its inputs back. The hook gets the tuple of their gradients, and may return another."""

    _unguarded = frozenset({"_function"})  # it runs each time, and so reads current values

    def __init__(self, hook_fn: Callable[..., Any], cell_id: str = "") -> None:
        super().__init__(hook_fn)
        self.cell_id = cell_id

    def __call__(self, *inputs: Any) -> Any:
        if state.scope:
            inputs = tuple(observed(inputs, self._observe, self._site)[0])
        return inputs[0] if len(inputs) == 1 else inputs

    def _observe(self, key: float, gradients: Gradients) -> tuple[float, Gradients]:
        return key, replaced(gradients, self._function(gradients), self._site)


@primitive("InsertGradientOf")
class InsertGradientOf(_Identity):
    """Gives its input back, and passes the gradient through `f`, which is traced if it can be."""

    def __init__(self, f: Callable[..., Any]) -> None:
        super().__init__(f)

    def __call__(self, x: Any) -> Any:
        if not state.scope:
            return x
        return Bprop(self._bprop, [x], self._site, owners=[self._function]).attached(x)

    def _bprop(self, x: Any, out: Any, dout: Any) -> tuple[Any]:
        new = converted(self._function)(dout)
        return (dout if new is None else new,)
