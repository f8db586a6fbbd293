"""Which names a piece of syntax binds."""

import ast
from collections.abc import Iterable

LOCAL, GLOBAL, FREE = "local", "globals", "cells"
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def parameters(arguments: ast.arguments) -> list[str]:
    found = [*arguments.posonlyargs, *arguments.args, arguments.vararg, *arguments.kwonlyargs]
    return [argument.arg for argument in [*found, arguments.kwarg] if argument]


def bindings(body: Iterable[ast.AST]) -> dict[str, str]:
    """The names that one scope makes LOCAL or declares GLOBAL."""
    bound: set[str] = set()
    declared_global: set[str] = set()
    declared_nonlocal: set[str] = set()
    waiting = list(body)
    while waiting:
        node = waiting.pop()
        children = list(ast.iter_child_nodes(node))
        match node:
            case ast.Name(id=name, ctx=ast.Store() | ast.Del()):
                bound.add(name)
            case ast.alias(name=name, asname=asname):
                bound.add(asname or name.partition(".")[0])
            case (
                ast.ExceptHandler(name=str(name))
                | ast.MatchAs(name=str(name))
                | ast.MatchStar(name=str(name))
                | ast.MatchMapping(rest=str(name))
            ):
                bound.add(name)
            case ast.Global(names=names):
                declared_global.update(names)
            case ast.Nonlocal(names=names):
                declared_nonlocal.update(names)
            case ast.comprehension():  # its target is its own, but a walrus in it is not
                children.remove(node.target)
            case ast.Lambda():
                children.remove(node.body)
            case _ if isinstance(node, _DEFINITIONS):
                bound.add(node.name)
                children = [child for child in children if not isinstance(child, ast.stmt)]
        waiting += children
    local = dict.fromkeys(bound - declared_nonlocal, LOCAL)
    return local | dict.fromkeys(declared_global, GLOBAL)


def mangled(name: str, class_name: str) -> str:
    """The name that Python stores for a private name in a class."""
    owner = class_name.lstrip("_")
    return (
        f"_{owner}{name}" if owner and name.startswith("__") and not name.endswith("__") else name
    )
