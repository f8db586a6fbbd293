"""Modules of users' code, beside stand-ins for the library."""

import importlib.util
import itertools
import sys
import textwrap
import types

import pytest

PRELUDE = """\
import argparse, collections, contextlib, dataclasses, enum, functools, logging, math, os, random
import time, types
import numpy as np
from library import Cell, Tensor, Dense, Layers, apply, wrap
"""
LIBRARY = """
from sporec._capture import converted, depend_on

class Tensor:
    _guarded_by_identity = True
    def __init__(self, value=0): self.value = value
    def __iadd__(self, other):
        self.value += other
        return self
    def __repr__(self): raise AssertionError("a guard must not show a tensor")

class Cell:
    _guards_itself = True
    _unguarded = frozenset(["_cache"])
    _mode = False
    def __call__(self, *args): return converted(self.construct)(*args)
    @property
    def mode(self):
        depend_on(self, "_mode")
        return self._mode

class Dense(Cell):
    def __init__(self): self.rate, self.sizes, self.weight, self._cache = 0.1, [1], Tensor(), {}
    def construct(self): return self.rate

class Layers(Cell):
    def __init__(self, *cells): self._cells = dict(enumerate(cells))
    def __iter__(self): return iter(self._cells.values())
    def __getitem__(self, index): return self._cells[index]

def apply(function): return function()
def wrap(function): return lambda: converted(function)()
"""
_numbers = itertools.count()


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Imports source text as a module, with stand-ins for the library's classes."""
    library = types.ModuleType("sporec_stand_ins")
    exec(LIBRARY, vars(library))
    monkeypatch.setitem(sys.modules, "library", library)

    def load_source(source):
        name = f"user{next(_numbers)}"
        path = tmp_path / f"{name}.py"
        path.write_text(PRELUDE + textwrap.dedent(source))
        spec = importlib.util.spec_from_file_location(name, path)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, name, module)
        spec.loader.exec_module(module)
        return module

    return load_source
