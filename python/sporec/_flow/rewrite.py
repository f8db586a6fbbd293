"""Rewrites a function so that its control flow asks the runtime which way to go.

The code stays in its own frame. On Python values it jumps as before. On a tensor it runs every
arm, and `lambda: (x, y)` hands the runtime the variables' cells, to restore and then merge.

    if test:            branch = frame.branch(test, lambda: (x, y))
        return x        if branch.then():
    y = x + 1               if frame.returns(x): return frame.value
                        branch.otherwise(); branch.merge()
                        rest = frame.rest(lambda: (x, y))
                        if rest.then(): y = x + 1
                        ...
"""

import ast
import itertools
from collections.abc import Sequence
from typing import TypeVar

from sporec._capture.kinds import PREFIX
from sporec._flow.expressions import Expressions
from sporec._flow.syntax import RUNTIME, SCOPES, code, expression, has, is_movable, own

_FRAME = "_sporec_frame"
_LOOPS = (ast.For, ast.While)
_TRIES = (ast.Try, ast.TryStar)
_N = TypeVar("_N", bound=ast.AST)


def rewrite_control_flow(node: _N) -> _N:
    node = Expressions().visit(node)
    for function in [n for n in ast.walk(node) if isinstance(n, ast.FunctionDef)]:
        if _can_rewrite(function):
            function.body = _Statements().function(function)
    return ast.fix_missing_locations(node)


def _advances(test: ast.expr) -> bool:
    """Whether it may raise StopIteration, which cannot pass through the loop's generator."""
    return any(isinstance(node, ast.Name) and node.id == "next" for node in ast.walk(test))


def _can_rewrite(function: ast.FunctionDef) -> bool:
    """Left alone, a condition on a tensor asks for its value, which is still right."""
    for node in own(function.body):
        if isinstance(node, ast.Yield | ast.YieldFrom):
            return False
        if isinstance(node, ast.While) and node.orelse and not is_movable(node.test):
            return False
        has_epilogue = isinstance(node, _TRIES) and (node.finalbody or node.orelse)
        if has_epilogue and has([node], ast.Return, ast.Break, ast.Continue):
            return False
    return has(function.body, ast.If, ast.Assert, *_LOOPS)


def _mentions(nodes: Sequence[ast.AST], at: ast.AST) -> ast.expr:
    """A lambda that closes over each variable that the code names."""
    names: set[str] = set()
    for node in (inner for outer in nodes for inner in ast.walk(outer)):
        if isinstance(node, ast.Name):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add((node.asname or node.name).partition(".")[0])
        elif isinstance(node, ast.Nonlocal):
            names.update(node.names)
        elif isinstance(bound := getattr(node, "name", getattr(node, "rest", None)), str):
            names.add(bound)  # by def, class, except or a pattern
    listed = "".join(f"{name}, " for name in sorted(names) if not name.startswith(PREFIX))
    return expression(f"lambda: ({listed})", at)


def _assignments(statements: Sequence[ast.AST]) -> tuple[tuple[str, int], ...]:
    """The last line on which each variable is assigned, for error messages."""
    names = [n for n in own(statements) if isinstance(n, ast.Name) and type(n.ctx) is ast.Store]
    return tuple({name.id: name.lineno for name in names}.items())


def _jumps(statement: ast.AST, in_loop: bool = False) -> bool:
    """Whether the code after the statement may be skipped."""
    if isinstance(statement, ast.Return | ast.Raise | ast.Assert):
        return True
    if isinstance(statement, ast.Break | ast.Continue):
        return not in_loop
    if isinstance(statement, _LOOPS):
        return any(_jumps(s, True) for s in statement.body) or any(
            _jumps(s, in_loop) for s in statement.orelse
        )
    inner = [] if isinstance(statement, (*SCOPES, ast.expr)) else ast.iter_child_nodes(statement)
    return any(_jumps(node, in_loop) for node in inner)


class _Statements:
    def __init__(self) -> None:
        self._names = (f"{PREFIX}{number}" for number in itertools.count())
        self._loops: list[str] = []

    def function(self, node: ast.FunctionDef) -> list[ast.stmt]:
        last = node.body[-1]
        body = node.body if isinstance(last, ast.Return) else [*node.body, *code("return", last)]
        docstring = body[:1] if ast.get_docstring(node) is not None else []
        template = f"{_FRAME} = {RUNTIME}.Frame()\nBODY\nreturn {_FRAME}.result()"
        return docstring + code(template, node, BODY=self._block(body[len(docstring) :]))

    def _block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        block: list[ast.stmt] = []
        for at, statement in enumerate(statements):
            rest = statements[at + 1 :]
            is_guarded = rest and _jumps(statement)
            block += self._statement(statement)
            if is_guarded:
                return block + self._rest(rest)
        return block

    def _rest(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        at = statements[0]
        start = expression(f"{_FRAME}.rest(NAMES)", at, NAMES=_mentions(statements, at))
        return self._branch(start, statements, [], at)

    def _branch(
        self, start: ast.expr, then: list[ast.stmt], otherwise: list[ast.stmt], at: ast.AST
    ) -> list[ast.stmt]:
        name = next(self._names)
        template = (
            f"{name} = START\nif {name}.then():\n THEN\n"
            f"if {name}.otherwise():\n ELSE\n{name}.merge()"
        )
        return code(template, at, START=start, THEN=self._block(then), ELSE=self._block(otherwise))

    def _statement(self, node: ast.stmt) -> list[ast.stmt]:
        match node:
            case ast.If():
                names = _mentions(node.body + node.orelse, node)
                lines = f"{_assignments(node.body)}, {_assignments(node.orelse)}"
                template = f"{_FRAME}.branch(X, NAMES, {lines})"
                start = expression(template, node, X=node.test, NAMES=names)
                return self._branch(start, node.body, node.orelse, node)
            case ast.For() | ast.While():
                return self._loop(node)
            case ast.Return():
                value = node.value or expression("None", node)
                return code(f"if {_FRAME}.returns(X): return {_FRAME}.value", node, X=value)
            case ast.Break():
                return code(f"if {self._loops[-1]}.breaks(): break", node)
            case ast.Continue():
                return code(f"if {self._loops[-1]}.continues(): continue", node)
            case ast.Raise(exc=ast.expr(), cause=None):
                template = f"if {_FRAME}.raises(X): raise {_FRAME}.take_error()"
                return code(template, node, X=node.exc)
            case ast.Assert():
                error = "AssertionError(MESSAGE)" if node.msg else "AssertionError"
                template = f"if __debug__:\n if {RUNTIME}.negation(X): raise {error}"
                (debug,) = code(template, node, X=node.test, MESSAGE=node.msg)
                debug.body = self._block(debug.body)
                return [debug]
        if not isinstance(node, SCOPES):
            for holder in [node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())]:
                for field in ("body", "orelse", "finalbody"):
                    if hasattr(holder, field):
                        setattr(holder, field, self._block(getattr(holder, field)))
        return [node]

    def _loop(self, node: ast.For | ast.While) -> list[ast.stmt]:
        name = next(self._names)
        if isinstance(node, ast.For):
            names = _mentions([node.target, *node.body], node)
            head, holes = (
                f"TARGET in {name}.over(X, BEHIND)",
                {"TARGET": node.target, "X": node.iter, "BEHIND": _mentions([node.iter], node)},
            )
        else:
            names = _mentions([node.test, *node.body], node)
            if not is_movable(node.test) or (_advances(node.test) and not node.orelse):
                node.body[:0] = code(f"if {RUNTIME}.negation(X): break", node, X=node.test)
                node.test = expression("True", node)
            head, holes = f"_sporec_step in {name}.whilst(lambda: X)", {"X": node.test}
        self._loops.append(name)
        body = self._block(node.body)
        self._loops.pop()
        template = f"{name} = {RUNTIME}.Loop({_FRAME}, NAMES)\nfor {head}:\n BODY\n{name}.end()"
        loop: list[ast.stmt] = code(template, node, NAMES=names, BODY=body, **holes)
        if node.orelse:
            loop += self._rest(code(f"if {name}.is_complete:\n ELSE", node, ELSE=node.orelse))
        return loop
