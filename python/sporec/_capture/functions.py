"""Compiles the rewritten form of a function, and joins it to the original's variables."""

import ast
import weakref
from collections.abc import Callable, Mapping
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple

from sporec._capture import kinds
from sporec._capture.kinds import SCOPE
from sporec._capture.rewrite import record_reads
from sporec._capture.source import FUTURE_FLAGS, Source, quietly_compile, source_of


class _Settings(NamedTuple):
    transform: Callable[[Any], Any]
    cells: dict[str, CellType]
    substitutes: Mapping[Any, Any]


settings = _Settings(lambda node: node, {}, {})
_codes: dict[int, CodeType | None] = {}  # by id, because equal code may come from two files


def configure(
    transform: Callable[[Any], Any], names: dict[str, object], substitutes: Mapping[Any, Any]
) -> None:
    """Adds a transform after ours, the free variables that it needs, and callees to replace."""
    global settings  # noqa: PLW0603
    cells = {name: CellType(value) for name, value in names.items()}
    settings = _Settings(transform, cells, substitutes)
    _codes.clear()


def code_for(function: FunctionType) -> CodeType | None:
    """The rewritten code, unless the function is a library's, opaque or without source."""
    if not kinds.is_users(function) or hasattr(function, "_sporec_opaque"):
        return None
    code = function.__code__
    if id(code) not in _codes:
        source = source_of(function)
        _codes[id(code)] = source and _compile(source, code)
        weakref.finalize(code, _codes.pop, id(code), None)
    return _codes[id(code)]


def with_code(function: FunctionType, code: CodeType, scope: object) -> FunctionType:
    """A copy of the function that shares all with it but the code."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    cells |= {**settings.cells, SCOPE: CellType(scope)}
    closure = tuple([cells[name] for name in code.co_freevars])
    copy = FunctionType(
        code, function.__globals__, function.__name__, function.__defaults__, closure
    )
    for name in ("__kwdefaults__", "__dict__", "__qualname__", "__module__", "__doc__"):
        setattr(copy, name, getattr(function, name))
    return copy


def _compile(source: Source, original: CodeType) -> CodeType:
    node: Any = source.node
    # These were evaluated when the function was defined.
    node.decorator_list, node.type_params, node.returns = [], [], None
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    for argument in ast.walk(node.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    node = record_reads(node, source.class_name, original.co_freevars)
    node = settings.transform(ast.fix_missing_locations(node))

    # The function supplies the free variables. The class mangles private names, for which its
    # leading underscores do not count, and keeps the definition from binding its own name.
    free_names = ", ".join([*original.co_freevars, *settings.cells, SCOPE])
    module: Any = ast.parse(f"def outer({free_names}):\n class {'_' * 9}{source.class_name}: pass")
    statement = ast.copy_location(ast.Expr(node), node) if isinstance(node, ast.Lambda) else node
    module.body[0].body[0].body = [statement]
    flags = original.co_flags & FUTURE_FLAGS
    code = quietly_compile(ast.fix_missing_locations(module), original.co_filename, flags)
    for _ in range(3):
        code = next(constant for constant in code.co_consts if isinstance(constant, CodeType))
    return _renamed(code, code.co_qualname, original.co_qualname)


def _renamed(code: CodeType, old: str, new: str) -> CodeType:
    """Marks the code as rewritten, and gives what it defines the qualified names that they had."""

    def rename(value: Any) -> Any:
        if isinstance(value, CodeType):
            return _renamed(value, old, new)
        if isinstance(value, str) and value.startswith(old):
            return new + value.removeprefix(old)
        return value

    constants = (*map(rename, code.co_consts), kinds.REWRITTEN)
    return code.replace(co_qualname=rename(code.co_qualname), co_consts=constants)
