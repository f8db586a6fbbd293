"""Nested containers and dataclasses, taken apart into leaves and a hashable structure."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from sporec._containers import Keys, exact_key, is_subclass, rebuilt, subclass_parts


class Constant:
    """Whatever is neither a leaf nor a container. Unlike in Python, 1, 1.0 and True differ."""

    def __init__(self, value: object) -> None:
        self.value = value
        self._key = exact_key(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


class Container(NamedTuple):
    kind: type
    keys: tuple[Any, ...]  # a dict's, or a dataclass's fields
    items: tuple["Structure", ...]


Structure = Container | Constant | None  # None: a leaf


def parts(tree: Any) -> tuple[type, tuple[Any, ...], list[Any]] | None:
    """A container's kind, keys and items."""
    if is_subclass(tree):
        return subclass_parts(tree)
    if isinstance(tree, tuple | list):
        # A library's subclass, such as ParameterTuple, may refuse the leaves that are put back.
        kind = type(tree) if hasattr(tree, "_make") else list if isinstance(tree, list) else tuple
        return kind, (), list(tree)
    if isinstance(tree, dict):
        are_names = all(type(key) is str for key in tree)
        return type(tree), tuple(tree) if are_names else Keys(tree), [*tree.values()]
    if dataclasses.is_dataclass(type(tree)):
        names = getattr(tree, "__dict__", None) or [f.name for f in dataclasses.fields(tree)]
        return type(tree), tuple(names), [getattr(tree, name) for name in names]
    return None


def assemble(kind: Any, keys: tuple[Any, ...], items: list[Any]) -> Any:
    """The inverse of `parts`."""
    if isinstance(keys, Keys):
        return rebuilt(kind, keys, items)
    if issubclass(kind, dict):
        return kind(zip(keys, items, strict=True))
    if issubclass(kind, tuple | list):
        return getattr(kind, "_make", kind)(items)
    instance = object.__new__(kind)
    for name, item in zip(keys, items, strict=True):
        object.__setattr__(instance, name, item)
    return instance


def flatten(tree: object, is_leaf: Callable[[object], bool]) -> tuple[list[Any], Structure]:
    leaves: list[Any] = []
    return leaves, _flatten(tree, is_leaf, leaves)


def _flatten(tree: object, is_leaf: Callable[[object], bool], leaves: list[Any]) -> Structure:
    if is_leaf(tree):
        leaves.append(tree)
        return None
    if found := parts(tree):
        kind, keys, items = found
        before = len(leaves)
        inner = tuple([_flatten(item, is_leaf, leaves) for item in items])
        if len(leaves) > before or not is_subclass(tree):  # a configuration stays whole
            return Container(kind, keys, inner)
    return Constant(tree)


def unflatten(
    structure: Structure, leaves: Iterator[Any], copies: Mapping[int, Any] | None = None
) -> Any:
    """`copies` take the place of the constants with those ids."""
    if structure is None:
        return next(leaves)
    if isinstance(structure, Constant):
        return copies.get(id(structure.value), structure.value) if copies else structure.value
    items = [unflatten(item, leaves, copies) for item in structure.items]
    return assemble(structure.kind, structure.keys, items)


def mapped(function: Callable[[Any], Any], tree: object, is_leaf: Callable[[object], bool]) -> Any:
    leaves, structure = flatten(tree, is_leaf)
    return unflatten(structure, map(function, leaves))


def constants(structure: Structure) -> Iterator[object]:
    if isinstance(structure, Constant):
        yield structure.value
    elif structure is not None:
        for item in structure.items:
            yield from constants(item)


def count(structure: Structure) -> int:
    """How many leaves it has."""
    return (
        sum(map(count, structure.items)) if isinstance(structure, Container) else structure is None
    )
