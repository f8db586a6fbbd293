"""Nested tuples, lists and dicts, taken apart into leaves and a hashable structure."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple


class Constant:
    """Whatever is neither a leaf nor a container. Unlike in Python, 1, 1.0 and True differ."""

    def __init__(self, value: object) -> None:
        self.value = value
        self._key = type(value), value.hex() if isinstance(value, float) else value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


class Container(NamedTuple):
    kind: type
    keys: tuple[Any, ...]  # a dict's
    items: tuple["Structure", ...]


Structure = Container | Constant | None  # None: a leaf


def flatten(tree: object, is_leaf: Callable[[object], bool]) -> tuple[list[Any], Structure]:
    leaves: list[Any] = []
    return leaves, _flatten(tree, is_leaf, leaves)


def _flatten(tree: object, is_leaf: Callable[[object], bool], leaves: list[Any]) -> Structure:
    if is_leaf(tree):
        leaves.append(tree)
        return None
    if isinstance(tree, tuple | list):
        # A subclass such as ParameterTuple may refuse the leaves that are put back.
        kind = type(tree) if hasattr(tree, "_make") else list if isinstance(tree, list) else tuple
        return Container(kind, (), tuple([_flatten(item, is_leaf, leaves) for item in tree]))
    if isinstance(tree, dict):
        items = tuple([_flatten(item, is_leaf, leaves) for item in tree.values()])
        return Container(dict, tuple(tree), items)
    return Constant(tree)


def unflatten(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    if isinstance(structure, Constant):
        return structure.value
    items = [unflatten(item, leaves) for item in structure.items]
    if structure.kind is dict:
        return dict(zip(structure.keys, items, strict=True))
    return getattr(structure.kind, "_make", structure.kind)(items)


def constants(structure: Structure) -> Iterator[object]:
    if isinstance(structure, Constant):
        yield structure.value
    elif structure is not None:
        for item in structure.items:
            yield from constants(item)
