"""A merged value is a new object, where Python would have kept one of two old ones.

That shows only when one of them is changed, which is therefore refused.
"""

from collections.abc import Sequence
from typing import Any
from weakref import WeakValueDictionary

from sporec import _trees
from sporec._scopes import NeedsValues
from sporec._sites import current_site
from sporec._state import state
from sporec._terms import Term
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor


class MaybeParameter(Tensor):
    """A Parameter on some path. It serves as a tensor, but as no more than that."""

    def _refuse(self, *_: object) -> Any:
        raise NeedsValues("a condition on a tensor decides which Parameter this is")

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = __imod__ = _refuse
    __ipow__ = __imatmul__ = __iand__ = __ior__ = __ixor__ = _refuse

    def __getattr__(self, name: str) -> Any:
        if name == "name" or hasattr(Parameter, name):
            self._refuse()
        raise AttributeError(f"'Tensor' object has no attribute {name!r}")


def merged_tensor(term: Term, sources: Sequence[Tensor]) -> Tensor:
    is_plain = not any(isinstance(source, Parameter | MaybeParameter) for source in sources)
    tensor = (Tensor if is_plain else MaybeParameter)._of(term)
    for root in [source._root() for source in sources]:
        for twin in [root, *(root._twins or {}).values()]:
            _pair(tensor, twin)
            _pair(twin, tensor)
    return tensor


def _pair(tensor: Tensor, twin: Tensor) -> None:
    if tensor._twins is None:
        tensor._twins = WeakValueDictionary()
    if twin is not tensor:
        tensor._twins[id(twin)] = twin


def freeze(containers: Sequence[Any]) -> None:
    """Notes what the containers hold, for `check_frozen`."""
    site = current_site("")
    state.notes.frozen += [(container, _trees.parts(container), site) for container in containers]


def check_frozen() -> None:
    for container, before, site in state.notes.frozen:
        after: Any = _trees.parts(container)
        if before[1] != after[1] or list(map(id, before[2])) != list(map(id, after[2])):
            kind = type(container).__name__
            raise NeedsValues(
                f"a condition on a tensor decides which {kind} is changed later", site
            )
