"""MindSpore's settings, changed for the length of a block."""

import contextlib

import sporec as ms


@contextlib.contextmanager
def context(**settings):
    before = {name: ms.get_context(name) for name in settings}
    ms.set_context(**settings)
    try:
        yield
    finally:
        try:
            ms.set_context(**before)  # which first runs the ops that are left waiting
        finally:
            ms.set_context(**before)
