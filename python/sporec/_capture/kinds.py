"""Sorts objects and code by how far a guard may look into them."""

import argparse
import functools
import sys
import sysconfig
from collections import UserList, deque
from collections.abc import Mapping
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

MISSING: Any = object()
PREFIX = "_sporec_"  # of every generated name
SCOPE = PREFIX + "scope"  # the free variable through which rewritten code calls its hooks
REWRITTEN = PREFIX + "rewritten"  # the last constant of rewritten code
ATOMS = (type(None), bool, int, float, complex, str, bytes, range)
SEQUENCES = (list, deque)
ARRAYS = (np.ndarray, bytearray)
MUTABLE = (dict, set, *SEQUENCES, *ARRAYS)
CONTAINERS = (tuple, frozenset, *MUTABLE)

_IMMUTABLE_TYPE = 1 << 8
_OPERATORS = "add sub mul matmul truediv floordiv mod pow lshift rshift and or xor"
_PROTOCOLS = "iter next reversed len bool contains index int float neg pos abs invert enter exit"
# The methods that syntax calls on a value without naming them.
IMPLICIT = frozenset(
    [f"__{side}{name}__" for name in _OPERATORS.split() for side in ("", "r", "i")]
    + [f"__{name}__" for name in _PROTOCOLS.split()]
    + ["__getitem__"]
)


def package_of(thing: object) -> str:
    """The top-level package that defines a function or class."""
    if isinstance(thing, FunctionType):  # `functools.wraps` overwrites `__module__`
        module = thing.__globals__.get("__name__")
    else:
        module = getattr(thing, "__module__", None)
    return str(module).partition(".")[0]


def is_ours(thing: object) -> bool:
    return package_of(thing).partition("_")[0] == "sporec"


def is_users(thing: object) -> bool:
    """Whether a function or class comes from outside sporec, numpy and the standard library."""
    if isinstance(thing, type) and not is_mutable_class(thing):
        return False
    return not _is_library(package_of(thing))


@functools.cache
def _is_library(package: str) -> bool:
    if package in sys.stdlib_module_names:  # a user's own `profile.py` may hide the real one
        path = getattr(sys.modules.get(package), "__file__", None)
        return path is None or path.startswith(sysconfig.get_path("stdlib"))
    return package in ("numpy", "ml_dtypes") or package.partition("_")[0] == "sporec"


def is_rewritten(function: object) -> bool:
    return isinstance(function, FunctionType) and function.__code__.co_consts[-1:] == (REWRITTEN,)


def is_mutable_class(cls: type) -> bool:
    return not cls.__flags__ & _IMMUTABLE_TYPE


def has_implicit_methods(cls: type) -> bool:
    bases = filter(is_mutable_class, cls.__mro__)
    return any(not IMPLICIT.isdisjoint(vars(base)) for base in bases)


def is_record(obj: object) -> bool:
    """Whether the object's attributes are the user's data, and not a library's innards."""
    plain = (SimpleNamespace, argparse.Namespace, Mapping, UserList)
    return is_users(type(obj)) or isinstance(obj, plain)


def guards_itself(obj: object) -> bool:
    return getattr(type(obj), "_guards_itself", False)


def is_guarded_by_identity(obj: object) -> bool:
    return getattr(type(obj), "_guarded_by_identity", False)


def unguarded(obj: object) -> frozenset[str]:
    return getattr(type(obj), "_unguarded", frozenset())


def lookup(cls: type, name: str) -> Any:
    """A class attribute as it is stored, with no descriptor run."""
    for base in cls.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return MISSING


def bound(attribute: Any, obj: object) -> Any:
    get = lookup(type(attribute), "__get__")
    return attribute if get is MISSING else get(attribute, obj, type(obj))


def attributes_of(obj: object) -> dict[str, Any] | None:
    """An instance's own dictionary, if it has one."""
    if type(obj).__dictoffset__ and not isinstance(obj, type):
        return object.__getattribute__(obj, "__dict__")
    return None
