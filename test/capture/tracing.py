"""What the tests of rewritten Python share."""

import types

import pytest

from sporec._capture import Guards, converted


def trace(function, *args, writes=None):
    guards = Guards(([] if writes is None else writes).append)
    with guards.recording():
        return guards, converted(function)(*args)


def is_rewritten(function):
    with Guards(print).recording():
        return isinstance(converted(function), types.FunctionType)


def cases(text):
    """Blocks of source, each after a line `## title`."""
    blocks = [block.split("\n", 1) for block in text.split("\n## ")[1:]]
    return pytest.mark.parametrize("source", [pytest.param(b, id=title) for title, b in blocks])
