"""Inputs that are declared ahead of a call, with some of their sizes left open."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sporec import _trees
from sporec._scopes import Scope
from sporec._sites import current_site
from sporec._terms import Term
from sporec_dialects import TensorType
from sporec_dialects.tensors import DType

_ANY_SIZE = -1
ANY_RANK = (-2,)


class _Declarations(Scope):
    def check_open(self) -> None:
        raise ValueError(
            f"{current_site('an op')} got a tensor with None in its shape, which has no value; "
            "it serves only in set_inputs and input_signature"
        )


_DECLARATIONS = _Declarations()


def is_open_shape(shape: Sequence[int | None] | None) -> bool:
    return shape is None or (
        isinstance(shape, tuple | list) and any(n in (None, _ANY_SIZE, *ANY_RANK) for n in shape)
    )


def is_open(term: Term) -> bool:
    return isinstance(term.scope, _Declarations)


def placeholder(shape: Sequence[int | None] | None, dtype: DType) -> Term:
    sizes = ANY_RANK if shape is None else tuple(_ANY_SIZE if n is None else n for n in shape)
    if sizes != ANY_RANK and not all(isinstance(n, int) and n >= _ANY_SIZE for n in sizes):
        raise ValueError(f"{current_site('Tensor')} needs sizes and None as a shape, got {shape}")
    return Term(TensorType(sizes, dtype), scope=_DECLARATIONS)


def _check(declared: Any, given: Any, name: str) -> None:
    """Refuses a value that contradicts its declaration. Only tensors declare anything."""
    site = current_site("the call")
    if (parts := _trees.parts(declared)) and _tensors(declared):
        found = _trees.parts(given)
        if not found or len(found[2]) != len(parts[2]) or set(found[1]) != set(parts[1]):
            kind = ValueError if found else TypeError
            raise kind(f"{site} needs {name} to hold the {len(parts[2])} declared item(s)")
        items = dict(zip(found[1] or range(len(found[2])), found[2], strict=True))
        for key, item in zip(parts[1] or range(len(parts[2])), parts[2], strict=True):
            _check(item, items[key], f"{name}[{key!r}]")
    elif _is_tensor(declared):
        wanted = f"{site} needs {name} to be the declared {_shown(declared._type)}"
        if not _is_tensor(given):
            raise TypeError(f"{wanted}, got a {type(given).__name__}")
        if given.dtype != declared.dtype:
            raise TypeError(f"{wanted}, got {_shown(given._type)}")
        if not _fits(given.shape, declared.shape):
            raise ValueError(f"{wanted}, got {_shown(given._type)}")


def _is_tensor(value: object) -> bool:
    return isinstance(getattr(value, "_term", None), Term)  # Tensor itself imports this module


def _tensors(tree: object) -> list[Any]:
    return _trees.flatten(tree, _is_tensor)[0]


def has_open(tree: object) -> bool:
    return any(is_open(x._term) for x in _tensors(tree))


def _fits(shape: Sequence[int], declared: Sequence[int]) -> bool:
    if declared == ANY_RANK:
        return True
    pairs = zip(shape, declared, strict=False)
    return len(shape) == len(declared) and all(d in (n, _ANY_SIZE) for n, d in pairs)


def _shown(type_: TensorType) -> str:
    sizes = [None if n == _ANY_SIZE else n for n in type_.shape]
    return f"{type_.dtype}{'[...]' if type_.shape == ANY_RANK else sizes}"


def check_call(
    function: Callable[..., Any], declared: Mapping[str, Any], args: Any, kwargs: Any
) -> None:
    given = inspect.signature(function).bind(*args, **kwargs).arguments
    for name, value in declared.items():
        if name in given:
            _check(value, given[name], f"the input {name!r}")


def by_name(function: Callable[..., Any], args: Any, kwargs: Any, what: str) -> dict[str, Any]:
    """Declarations, under the names of the function's arguments."""
    try:
        return dict(inspect.signature(function).bind_partial(*args, **kwargs).arguments)
    except TypeError as error:
        raise ValueError(f"{current_site(what)} does not fit the function: {error}") from None
