"""Finds the syntax tree of a loaded function."""

import __future__

import ast
import copy
import dis
import functools
import linecache
import warnings
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from sporec_dialects.exclusion import compiler_lock, interrupts_held

Definition = ast.FunctionDef | ast.Lambda
FUTURE_FLAGS = __future__.annotations.compiler_flag
_OPERATORS = ("BINARY_OP", "COMPARE_OP", "IS_OP", "CONTAINS_OP")


class Source(NamedTuple):
    node: Definition
    class_name: str  # of the innermost class around it, which private names take on


class _File(NamedTuple):
    code: CodeType
    definitions: list[Source]
    assert_lines: set[int]


def source_of(function: FunctionType) -> Source | None:
    """A fresh tree, or None if there is no source that compiles to the function's code."""
    code = function.__code__
    linecache.checkcache(code.co_filename)
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    if not text or not (file := _parse(text, code.co_filename, code.co_flags & FUTURE_FLAGS)):
        return None
    # pytest rewrites asserts, and a notebook compiles a cell, which has no date, in pieces.
    entry = linecache.cache.get(code.co_filename, ())
    is_inexact = "@pytest_ar" in function.__globals__ or len(entry) < 2 or entry[1] is None
    for parent, fresh in _nested(file.code):
        if (fresh.co_name, fresh.co_firstlineno) != (code.co_name, code.co_firstlineno):
            continue
        if fresh == code or (is_inexact and _outline(fresh, file) == _outline(code, file)):
            return _definition(file, parent, fresh)
    return None


@functools.lru_cache(maxsize=16)
def _parse(text: str, filename: str, flags: int) -> _File | None:
    try:
        tree = quietly_compile(text, filename, flags | ast.PyCF_ONLY_AST)
        code = quietly_compile(tree, filename, flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    except (SyntaxError, ValueError):
        return None
    file = _File(code, [], set())
    waiting = [(tree, "")]
    while waiting:
        node, class_name = waiting.pop()
        if isinstance(node, Definition):
            file.definitions.append(Source(node, class_name))
        elif isinstance(node, ast.Assert):
            file.assert_lines.update(range(node.lineno, (node.end_lineno or node.lineno) + 1))
        for child in ast.iter_child_nodes(node):
            is_member = isinstance(node, ast.ClassDef) and isinstance(child, ast.stmt)
            waiting.append((child, node.name if is_member else class_name))
    return file


def quietly_compile(source: str | ast.Module, filename: str, flags: int) -> Any:
    # The import has given the warnings already.
    with compiler_lock, interrupts_held(), warnings.catch_warnings(action="ignore"):
        return compile(source, filename, "exec", flags, dont_inherit=True)


def _nested(code: CodeType) -> Iterator[tuple[CodeType, CodeType]]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield code, constant
            yield from _nested(constant)


def _outline(code: CodeType, file: _File) -> set[object]:
    """The names, constants and operators outside asserts, each with its position."""
    found: set[object] = {code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]}
    for step in dis.get_instructions(code):
        if step.positions is None or step.positions.lineno in file.assert_lines:
            continue
        if isinstance(step.argval, CodeType):
            found |= _outline(step.argval, file)
        elif step.opname in _OPERATORS:
            found.add((step.positions, step.argrepr))
        elif step.opcode in dis.hasconst and step.argval is not None:
            found.add((step.positions, type(step.argval), step.argval))
        elif step.opcode in dis.hasname or step.opname.startswith(("LOAD_FAST", "LOAD_DEREF")):
            found.add((step.positions[:1], step.argval))
    return found


def _definition(file: _File, parent: CodeType, code: CodeType) -> Source | None:
    """The instruction that loads a function's code has the position of its definition."""
    loads = [step.positions for step in dis.get_instructions(parent) if step.argval is code]
    if not loads or (position := loads[0]) is None:
        return None
    found = [
        source
        for source in file.definitions
        if source.node.lineno == position.lineno
        and position.col_offset in (None, source.node.col_offset)
    ]
    return copy.deepcopy(found[0]) if len(found) == 1 else None
