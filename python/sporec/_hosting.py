"""Marks the ops that an Ascend leaves to the host. Their gradients take the mark with the site."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from sporec import context
from sporec._capture import depend_on
from sporec._state import state
from sporec.common.parameter import Parameter


@contextmanager
def on_host(operands: Iterable[object]) -> Iterator[None]:
    for x in operands:
        if isinstance(x, Parameter):
            x._is_hosted = True
    outer, state.on_host = state.on_host, True
    try:
        yield
    finally:
        state.on_host = outer


def guard_mark(holder: object, name: str) -> None:
    """A mark changes only an Ascend's graph, so others are spared the check."""
    if context._device == "Ascend":
        depend_on(holder, name)
