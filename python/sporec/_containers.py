"""What tells two containers apart beside their items: the types of keys, and a subclass's state."""

from collections import OrderedDict, defaultdict
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from sporec._capture.kinds import is_users


def exact_key(value: Any) -> Hashable:
    """Equal for values that no program could tell apart. A mutable one is guarded as an object."""
    kind: Any = type(value)
    if kind is tuple:
        return tuple(map(exact_key, value))
    if isinstance(value, set | frozenset):
        return kind, frozenset(map(exact_key, value))
    if isinstance(value, np.generic):
        return value.dtype, value.tobytes()
    if isinstance(value, float | complex):
        return kind, value.real.hex(), value.imag.hex()
    if isinstance(value, slice):
        return kind, repr(value)
    if getattr(kind, "_guarded_by_identity", False):  # a tensor's `==` compares its elements
        return kind, id(value)
    is_by_value = isinstance(value, Hashable) and not isinstance(value, dict | list | tuple)
    return kind, value if is_by_value else id(value)


class _Attribute(NamedTuple):
    """The key of an attribute that a container has beside its items."""

    name: str


class Keys(tuple[Any, ...]):
    """Keys among which 1, 1.0 and True differ, and what else it takes to rebuild a subclass."""

    factory: object = None  # a defaultdict's
    mirrored: tuple[str, ...] = ()  # the items that are attributes too, as in an EasyDict
    is_namespace = False  # it is its own `__dict__`

    def _identity(self) -> Hashable:
        return tuple(map(_plain_key, self)), id(self.factory), self.mirrored, self.is_namespace

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Keys) and self._identity() == other._identity()

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self._identity())


def _plain_key(key: object) -> Hashable:
    return (type(key), exact_key(tuple(key))) if isinstance(key, tuple) else exact_key(key)


def is_subclass(tree: object) -> bool:
    """Whether it is a container that may have behaviour and state beside its items."""
    if type(tree) in (tuple, list, dict, OrderedDict):
        return False
    if isinstance(tree, tuple | list):
        return is_users(type(tree)) and not hasattr(tree, "_make")
    return isinstance(tree, dict)


def subclass_parts(tree: Any) -> tuple[type, Keys, list[Any]]:
    own = vars(tree) if type(tree).__dictoffset__ else {}
    entries = dict(_base(type(tree)).items(tree)) if isinstance(tree, dict) else {}
    mirrored = tuple(name for name in own if name in entries and entries[name] is own[name])
    others = {name: value for name, value in own.items() if name not in mirrored}
    keys = Keys([*entries, *map(_Attribute, others)])
    keys.mirrored, keys.is_namespace = mirrored, own is tree
    if isinstance(tree, defaultdict):
        keys.factory = tree.default_factory
    items = entries.values() if isinstance(tree, dict) else tree
    return type(tree), keys, [*items, *others.values()]


def _base(kind: type) -> Any:
    return next(base for base in (OrderedDict, dict, list, tuple) if issubclass(kind, base))


def rebuilt(kind: Any, keys: Keys, items: list[Any]) -> Any:
    """Runs none of the class's own code, whose constructor may take anything."""
    base, names = _base(kind), [key.name for key in keys if isinstance(key, _Attribute)]
    count = len(items) - len(names)
    tree = tuple.__new__(kind, items[:count]) if base is tuple else base.__new__(kind)
    if base is list:
        list.extend(tree, items[:count])
    elif base is not tuple:
        for key, item in zip(keys, items[:count], strict=False):
            base.__setitem__(tree, key, item)
    if isinstance(tree, defaultdict):
        vars(defaultdict)["default_factory"].__set__(tree, keys.factory)
    if keys.is_namespace:
        object.__setattr__(tree, "__dict__", tree)
    elif keys.mirrored or names:
        vars(tree).update({name: dict.get(tree, name) for name in keys.mirrored})
        vars(tree).update(zip(names, items[count:], strict=True))
    return tree
