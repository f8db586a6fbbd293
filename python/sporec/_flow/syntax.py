"""Looks at syntax trees, and builds them from templates."""

import ast
from collections.abc import Iterator, Sequence
from typing import Any

RUNTIME = "_sporec_flow"
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


def own(nodes: Sequence[ast.AST]) -> Iterator[ast.AST]:
    """The nodes and all within them, short of the insides of nested scopes."""
    for node in nodes:
        yield node
        if not isinstance(node, SCOPES):
            yield from own(list(ast.iter_child_nodes(node)))


def has(nodes: Sequence[ast.AST], *kinds: type) -> bool:
    return any(isinstance(node, kinds) for node in own(nodes))


def is_movable(*expressions: ast.expr) -> bool:
    """Whether they mean the same within a lambda."""
    names = {node.id for node in own(expressions) if isinstance(node, ast.Name)}
    binds = has(expressions, ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await)
    return not binds and names.isdisjoint(["eval", "exec", "locals", "vars", "dir"])


def code(template: str, at: ast.AST, **holes: Any) -> Any:
    """The template's statements at a node's line. A hole is an expression, or statements."""

    class Fill(ast.NodeTransformer):
        def visit_Expr(self, node: ast.Expr) -> Any:
            if isinstance(node.value, ast.Name) and node.value.id in holes:
                return holes[node.value.id] or ast.copy_location(ast.Pass(), node)
            return self.generic_visit(node)

        def visit_Name(self, node: ast.Name) -> Any:
            return holes.get(node.id, node)

    tree = ast.parse(template)
    for node in ast.walk(tree):
        if hasattr(node, "lineno"):
            # One line only: Python blames a method call on the line where its name ends.
            vars(node).update(lineno=at.lineno, end_lineno=at.lineno)  # type: ignore[attr-defined]
            vars(node).update(col_offset=0, end_col_offset=0)
    return Fill().visit(tree).body


def expression(template: str, at: ast.AST, **holes: Any) -> Any:
    return code(f"_ = {template}", at, **holes)[0].value
