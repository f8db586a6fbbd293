"""Readers with a fault each, which the harness must find."""

import itertools
import os
import signal
from types import SimpleNamespace


def _crash(path):
    os.kill(os.getpid(), signal.SIGSEGV)


def _hang(path):
    max(itertools.count())  # in native code, where no Python handler could run


def _wrap(path):
    try:
        {}["size"]
    except KeyError as error:
        raise ValueError(f"{path}: {error}") from None


def _refusing(message):
    def read(path):
        raise ValueError(message.format(path))

    return read


# By the start of the verdict that each deserves.
READERS = {
    "it crashed": _crash,
    "it hung": _hang,
    "MemoryError": lambda path: bytes(2 << 30),
    "IndexError": lambda path: path.read_bytes()[99],
    "the error only wraps KeyError": _wrap,
    "the error names no file": _refusing("it is damaged"),
    "the error is too long": _refusing("{}: " + "damage " * 999),
    "the checksum let the damage pass": lambda path: None,
    "refused": _refusing("{}: it is damaged"),
}


def table():
    common = {"seeds": lambda: [{"file": b"good"}], "mutate": lambda data, rng: b"bad", "file": 0}
    common |= {"error": ValueError, "may_give": lambda result, original: False}
    return {name: SimpleNamespace(read=read, **common) for name, read in READERS.items()}
