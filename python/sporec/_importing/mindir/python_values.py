"""Rules for the nodes on tuples, numbers and functions, beyond those of `_private.python_ops`."""

import builtins
import itertools
import operator
import re
from collections.abc import Callable
from typing import Any

from sporec import _effects
from sporec._flow import runtime
from sporec._importing.mindir import calls
from sporec._scopes import Body, open_scopes
from sporec._sites import current_site
from sporec.common.tensor import Tensor
from sporec.ops import functional as F


def _raise(kind: str, *parts: Any) -> Any:
    """Under a condition on a tensor, it waits for the run. The last part is its cause."""
    error = getattr(builtins, kind, None)
    if not (isinstance(error, type) and issubclass(error, Exception)) or "Unicode" in kind:
        error = RuntimeError
    site, text = current_site("raise"), _joined(*parts[:-1])
    if not any(isinstance(scope, Body) for scope in open_scopes()):
        raise error(f"{site.file}:{site.line}: {text}")
    _effects.perform("raise", [text], error=error.__name__, where=f"{site.file}:{site.line}")
    return calls.RAISED


def _joined(*parts: Any) -> str:
    return "".join(map(format, parts))


def _formatted(text: str, *values: Any) -> str:
    """Not `str.format`, which would read any attribute that the file names."""
    order = itertools.count()
    return re.sub(
        r"\{(\d*):?([^{}]*)\}", lambda x: format(values[int(x[1] or next(order))], x[2]), text
    )


def _is(first: Any, second: Any) -> Any:
    return runtime.same(first, second) if isinstance(second, bool) else first is second


def _tile_size(shape: tuple[int, ...], wanted: tuple[int, ...], rank: int) -> tuple[int, ...]:
    """The repeats that broadcast a shape."""
    repeats = [1 if have == want else want for have, want in zip(shape, wanted, strict=False)]
    return *repeats, *[1] * (rank - len(repeats))


def _tuple(*items: Any) -> tuple[Any, ...]:
    """Lists too are tuples here, since no node changes one."""
    return items


RULES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("MakeTuple", "make_tuple", "make_list"), _tuple),
    **dict.fromkeys(("TupleGetItem", "RealTupleGetItem"), runtime.item),
    **dict.fromkeys(("tuple_getitem", "list_getitem"), runtime.item),
    **dict.fromkeys(("tuple_setitem", "list_setitem"), F.tuple_setitem),
    **dict.fromkeys(("Load", "TensorMove", "identity", "mutable"), lambda x: x),
    **dict.fromkeys(("TupleToList", "ListToTuple"), tuple),
    "SequenceConcat": F.concat,
    "ListAppend": lambda items, item: (*items, item),
    **dict.fromkeys(("TupleToTensor", "ListToTensor"), Tensor),
    "ScalarToTensor": F.scalar_to_tensor,
    "ScalarCast": lambda x, dtype: Tensor(x).astype(dtype).item(),
    "make_range": lambda *bounds: tuple(range(*bounds)),
    "array_len": len,
    "TileSize": _tile_size,
    "ScalarBool": runtime.truth,
    "BoolNot": runtime.negation,
    "bool_and": operator.and_,
    "bool_or": operator.or_,
    "is_": _is,
    "is_not": lambda first, second: runtime.negation(_is(first, second)),
    "Partial": calls.bound,
    "Switch": calls.switch,
    "switch_layer": calls.switch_layer,
    "JoinedStr": _joined,
    "Format": _formatted,
    "raise": _raise,
}
