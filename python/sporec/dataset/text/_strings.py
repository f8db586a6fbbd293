"""Arrays of strings, and regular expressions as ICU writes them."""

import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from sporec._extras import library
from sporec_dialects.tensors import Array

_ESCAPE = re.compile(r"\\Q(?P<quoted>.*?)(?:\\E|\Z)|\\x\{(?P<code>[0-9a-fA-F]+)\}|\\.", re.DOTALL)
_RESPELLED = {r"\z": r"\Z", r"\Z": r"(?=\n?\Z)", r"\e": r"\x1b", r"\v": r"\p{VertSpace}"}
_IN_REPLACEMENT = re.compile(r"(\$\{\w+\}|\$\d*|\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8}|\\.)", re.S)


def text_argument(value: Any, name: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"'{name}' must be a str, got {value!r:.60}")
    return value


def ranked(value: Any, ranks: tuple[int, ...]) -> Array:
    if (array := np.asarray(value)).ndim not in ranks:
        raise RuntimeError(f"needs {' or '.join(map(str, ranks))} axes, got shape {array.shape}")
    return array


def strings(value: Any) -> Array:
    """Bytes are taken as UTF-8."""
    array = np.asarray(value)
    if array.dtype.kind == "S":
        return np.char.decode(array, "utf-8")
    if array.dtype.kind != "U" and array.size:
        raise RuntimeError(f"needs strings, got {array.dtype}")
    return array.astype(str, copy=False)


def each_string(change: Callable[[str], str], value: Any) -> Array:
    array = strings(value)
    return np.array([change(text) for text in array.ravel().tolist()], str).reshape(array.shape)


@functools.lru_cache(maxsize=256)
def compiled(pattern: str) -> Any:
    def respelled(escape: re.Match[str]) -> str:
        if escape["quoted"] is not None:
            return re.escape(escape["quoted"])
        if escape["code"]:
            return rf"\U{escape['code']:0>8}"
        return _RESPELLED.get(escape[0], escape[0])

    regex = library("regex")
    try:
        return regex.compile(_ESCAPE.sub(respelled, pattern), regex.VERSION1)
    except regex.error as error:
        raise RuntimeError(f"{pattern!r} is no regular expression: {error.msg}") from None


def template(replacement: str, pattern: Any) -> str:
    """ICU's `$1`, `${name}` and escapes, as Python writes them."""

    def respelled(part: str) -> str:
        if part.startswith("\\") and len(part) > 1:
            return part if len(part) > 2 or part[1] == "\\" else part[1]
        if not part.startswith("$"):
            return part.replace("\\", "")
        if part[2:-1] in pattern.groupindex:
            return rf"\g<{part[2:-1]}>"
        # A group's number takes as many digits as it can.
        for end in range(len(part), 1, -1):
            if part[1:end].isdigit() and int(part[1:end]) <= pattern.groups:
                return rf"\g<{part[1:end]}>{part[end:]}"
        raise RuntimeError(f"{part!r} in {replacement!r} is no group; a dollar is written \\$")

    return "".join(map(respelled, _IN_REPLACEMENT.split(replacement)))
