"""Reads the JSON in a file, trusting neither its depth nor its types. Raises ValueError."""

import dataclasses
import enum
import functools
import json
import re
import types
import typing
from typing import Any

import numpy as np

_DEEPEST = 300  # a plan takes two levels for each of its 128 loops
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_STEPS = bytes(1 if x in b"[{" else 255 if x in b"]}" else 0 for x in range(256))
_PLAIN = {str: "a string", bool: "true or false", list: "a list", dict: "an object"}
_PLAIN |= {bytes: "a blob"}


def check_depth(text: str) -> None:
    steps = _STRING.sub("", text).encode(errors="ignore").translate(_STEPS).replace(b"\0", b"")
    if np.frombuffer(steps, np.int8).cumsum().max(initial=0) > _DEEPEST:
        raise ValueError(f"its JSON nests more than {_DEEPEST} deep")


def parsed(data: bytes | str) -> Any:
    check_depth(text := data if isinstance(data, str) else data.decode(json.detect_encoding(data)))
    return json.loads(text)


def typed(kind: Any, value: Any, name: str) -> Any:
    """`value` as the annotation `kind` describes it. Errors call it `name`.

    An int is a size or a position. A tuple, named or not, is a list. A dataclass is an object, and
    in a union its "kind" is its name in lower case.
    """
    if kind is int:
        if type(value) is not int or value >= 1 << 63:
            raise ValueError(f"{name} must be an integer of 64 bits, not {value!r:.40}")
        if value < 0:
            raise ValueError(f"{name} is negative")
        return value
    if kind in _PLAIN:
        if type(value) is not kind:
            raise ValueError(f"{name} must be {_PLAIN[kind]}, not {value!r:.40}")
        return value
    if isinstance(kind, enum.EnumType):
        return kind(value)
    if isinstance(kind, types.GenericAlias):
        return tuple([typed(kind.__args__[0], x, name) for x in typed(list, value, name)])
    if isinstance(kind, types.UnionType):
        if (chosen := field(value, "kind", str, name)) not in _members(kind):
            raise ValueError(f"{name} has the unknown kind of task {chosen!r:.40}")
        kind = _members(kind)[chosen]
    fields, optional = _fields(kind)
    if issubclass(kind, tuple):
        if len(typed(list, value, name)) != len(fields):
            raise ValueError(f"{name} must list {', '.join(fields)}")
        value = dict(zip(fields, value, strict=True))
    found = {}
    for key, own in fields.items():
        if key in typed(dict, value, name):
            found[key] = typed(own, value[key], key)
        elif key not in optional:
            raise ValueError(f"{name} lacks {key!r}")
    return kind(**found)


def field(entry: Any, key: str, kind: Any, name: str) -> Any:
    """Of an object that errors call `name`. The kind `object` stands for any."""
    if key not in typed(dict, entry, name):
        raise ValueError(f"{name} lacks {key!r}")
    return entry[key] if kind is object else typed(kind, entry[key], f"{key} in {name}")


@functools.cache
def _members(union: Any) -> dict[str, type]:
    return {kind.__name__.lower(): kind for kind in union.__args__}


@functools.cache
def _fields(kind: Any) -> tuple[dict[str, Any], set[str]]:
    """Their annotations, and those that have a default."""
    listed = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    optional = {x.name for x in listed if x.default is not dataclasses.MISSING}
    return typing.get_type_hints(kind), optional
