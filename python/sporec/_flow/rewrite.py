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
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

RUNTIME = "_sporec_flow"
_FRAME = "_sporec_frame"
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_LOOPS = (ast.For, ast.While)
_TRIES = (ast.Try, ast.TryStar)
_N = TypeVar("_N", bound=ast.AST)


def rewrite_control_flow(node: _N) -> _N:
    node = _Expressions().visit(node)
    for function in [n for n in ast.walk(node) if isinstance(n, ast.FunctionDef)]:
        if _can_rewrite(function):
            function.body = _Statements().function(function)
    return ast.fix_missing_locations(node)


def _own(nodes: Sequence[ast.AST]) -> Iterator[ast.AST]:
    """The nodes and all within them, short of the insides of nested scopes."""
    for node in nodes:
        yield node
        if not isinstance(node, _SCOPES):
            yield from _own(list(ast.iter_child_nodes(node)))


def _has(nodes: Sequence[ast.AST], *kinds: type) -> bool:
    return any(isinstance(node, kinds) for node in _own(nodes))


def _is_movable(*expressions: ast.expr) -> bool:
    """Whether they mean the same within a lambda."""
    return not _has(expressions, ast.NamedExpr, ast.Yield, ast.YieldFrom, ast.Await)


def _can_rewrite(function: ast.FunctionDef) -> bool:
    """Left alone, a condition on a tensor asks for its value, which is still right."""
    for node in _own(function.body):
        if isinstance(node, ast.Yield | ast.YieldFrom):
            return False
        if isinstance(node, ast.While) and node.orelse and not _is_movable(node.test):
            return False
        has_epilogue = isinstance(node, _TRIES) and (node.finalbody or node.orelse)
        if has_epilogue and _has([node], ast.Return, ast.Break, ast.Continue):
            return False
    return _has(function.body, ast.If, ast.Assert, *_LOOPS, *_TRIES)


def _code(template: str, at: ast.AST, **holes: Any) -> Any:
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


def _expression(template: str, at: ast.AST, **holes: Any) -> Any:
    return _code(f"_ = {template}", at, **holes)[0].value


class _Expressions(ast.NodeTransformer):
    """Turns `and`, `or`, `not`, chained comparisons and conditional expressions into calls."""

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        # A lambda would not see the class's own variables.
        node.body = [self.visit(s) if isinstance(s, _SCOPES) else s for s in node.body]
        return node

    def _test(self, node: ast.expr) -> ast.expr:
        """Where only truth counts, `a and b` need not choose between values of two types."""
        if isinstance(node, ast.BoolOp) and _is_movable(*node.values[1:]):
            truths = [_expression(f"{RUNTIME}.truth(X)", x, X=self._test(x)) for x in node.values]
            return self._joined(node, truths)
        return self.visit(node)

    def _joined(self, node: ast.BoolOp, values: list[ast.expr]) -> ast.expr:
        name = "both" if isinstance(node.op, ast.And) else "either"
        *others, result = values
        for value in reversed(others):
            result = _expression(f"{RUNTIME}.{name}(A, lambda: B)", node, A=value, B=result)
        return result

    def _with_test(self, node: Any) -> ast.AST:
        test, node.test = self._test(node.test), None
        self.generic_visit(node)
        node.test = test
        return node

    visit_If = visit_While = visit_Assert = _with_test

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        return self._joined(node, node.values) if _is_movable(*node.values[1:]) else node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if not isinstance(node.op, ast.Not):
            return self.generic_visit(node)
        return _expression(f"{RUNTIME}.negation(X)", node, X=self._test(node.operand))

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        self._with_test(node)
        if not _is_movable(node.body, node.orelse):
            return node
        template = f"{RUNTIME}.choose(TEST, lambda: A, lambda: B)"
        return _expression(template, node, TEST=node.test, A=node.body, B=node.orelse)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if len(node.ops) == 1 or not _is_movable(*node.comparators):
            return node
        call = _expression(f"{RUNTIME}.chain(X)", node, X=node.left)
        for op, right in zip(node.ops, node.comparators, strict=True):
            link = _expression("(lambda a, b: a < b, lambda: X)", node, X=right)
            link.elts[0].body.ops = [op]
            call.args.append(link)
        return call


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
    listed = "".join(f"{name}, " for name in sorted(names) if not name.startswith("_sporec_"))
    return _expression(f"lambda: ({listed})", at)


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
    inner = [] if isinstance(statement, (*_SCOPES, ast.expr)) else ast.iter_child_nodes(statement)
    return any(_jumps(node, in_loop) for node in inner)


class _Statements:
    def __init__(self) -> None:
        self._names = (f"_sporec_{number}" for number in itertools.count())
        self._loops: list[str] = []

    def function(self, node: ast.FunctionDef) -> list[ast.stmt]:
        last = node.body[-1]
        body = node.body if isinstance(last, ast.Return) else [*node.body, *_code("return", last)]
        docstring = body[:1] if ast.get_docstring(node) is not None else []
        template = f"{_FRAME} = {RUNTIME}.Frame()\nBODY\nreturn {_FRAME}.result()"
        return docstring + _code(template, node, BODY=self._block(body[len(docstring) :]))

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
        start = _expression(f"{_FRAME}.rest(NAMES)", at, NAMES=_mentions(statements, at))
        return self._branch(start, statements, [], at)

    def _branch(
        self, start: ast.expr, then: list[ast.stmt], otherwise: list[ast.stmt], at: ast.AST
    ) -> list[ast.stmt]:
        name = next(self._names)
        template = (
            f"{name} = START\nif {name}.then():\n THEN\n"
            f"if {name}.otherwise():\n ELSE\n{name}.merge()"
        )
        return _code(template, at, START=start, THEN=self._block(then), ELSE=self._block(otherwise))

    def _statement(self, node: ast.stmt) -> list[ast.stmt]:
        match node:
            case ast.If():
                names = _mentions(node.body + node.orelse, node)
                start = _expression(f"{_FRAME}.branch(X, NAMES)", node, X=node.test, NAMES=names)
                return self._branch(start, node.body, node.orelse, node)
            case ast.For() | ast.While():
                return self._loop(node)
            case ast.Return():
                value = node.value or _expression("None", node)
                return _code(f"if {_FRAME}.returns(X): return {_FRAME}.value", node, X=value)
            case ast.Break():
                return _code(f"if {self._loops[-1]}.breaks(): break", node)
            case ast.Continue():
                return _code(f"if {self._loops[-1]}.continues(): continue", node)
            case ast.Raise(exc=ast.expr(), cause=None):
                template = f"if {_FRAME}.raises(X): raise {_FRAME}.take_error()"
                return _code(template, node, X=node.exc)
            case ast.Assert():
                error = "AssertionError(MESSAGE)" if node.msg else "AssertionError"
                template = f"if __debug__:\n if {RUNTIME}.negation(X): raise {error}"
                (debug,) = _code(template, node, X=node.test, MESSAGE=node.msg)
                debug.body = self._block(debug.body)
                return [debug]
        if not isinstance(node, _SCOPES):
            for holder in [node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())]:
                for field in ("body", "orelse", "finalbody"):
                    if hasattr(holder, field):
                        setattr(holder, field, self._block(getattr(holder, field)))
        if isinstance(node, _TRIES):
            node.body = _code(f"with {RUNTIME}.trying():\n BODY", node, BODY=node.body)
        return [node]

    def _loop(self, node: ast.For | ast.While) -> list[ast.stmt]:
        name = next(self._names)
        if isinstance(node, ast.For):
            names = _mentions([node.target, *node.body], node)
            head, holes = f"TARGET in {name}.over(X)", {"TARGET": node.target, "X": node.iter}
        else:
            names = _mentions([node.test, *node.body], node)
            if not _is_movable(node.test):
                node.body[:0] = _code(f"if {RUNTIME}.negation(X): break", node, X=node.test)
                node.test = _expression("True", node)
            head, holes = f"_sporec_step in {name}.whilst(lambda: X)", {"X": node.test}
        self._loops.append(name)
        body = self._block(node.body)
        self._loops.pop()
        template = f"{name} = {RUNTIME}.Loop({_FRAME}, NAMES)\nfor {head}:\n BODY\n{name}.end()"
        loop: list[ast.stmt] = _code(template, node, NAMES=names, BODY=body, **holes)
        if node.orelse:
            loop += self._rest(_code(f"if {name}.is_complete:\n ELSE", node, ELSE=node.orelse))
        return loop
