"""Turns the expressions that choose, such as `a and b`, into calls of the runtime."""

import ast
from typing import Any

from sporec._flow.syntax import RUNTIME, code, expression, is_movable


class Expressions(ast.NodeTransformer):
    """It also marks the blocks that may catch an exception."""

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        # A lambda would not see the class's own variables.
        for statement in node.body:
            if isinstance(statement, ast.ClassDef):
                self.visit(statement)
            elif isinstance(statement, ast.FunctionDef):
                statement.body = list(map(self.visit, statement.body))
        return node

    def _catching(self, node: Any) -> ast.AST:
        self.generic_visit(node)
        node.body = code(f"with {RUNTIME}.trying():\n BODY", node, BODY=node.body)
        return node

    visit_Try = visit_TryStar = visit_With = _catching

    def visit_Match(self, node: ast.Match) -> ast.AST:
        self.generic_visit(node)
        node.subject = expression(f"{RUNTIME}.subject(X)", node, X=node.subject)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        is_fixed = isinstance(node.slice, ast.Constant | ast.Slice | ast.Tuple)
        if is_fixed or not isinstance(node.ctx, ast.Load):
            return node
        return expression(f"{RUNTIME}.item(A, B)", node, A=node.value, B=node.slice)

    def _test(self, node: ast.expr) -> ast.expr:
        """Where only truth counts, `a and b` need not choose between values of two types."""
        if isinstance(node, ast.BoolOp) and is_movable(*node.values[1:]):
            truths = [expression(f"{RUNTIME}.truth(X)", x, X=self._test(x)) for x in node.values]
            return self._joined(node, truths)
        return self.visit(node)

    def _joined(self, node: ast.BoolOp, values: list[ast.expr]) -> ast.expr:
        name = "both" if isinstance(node.op, ast.And) else "either"
        *others, result = values
        for value in reversed(others):
            result = expression(f"{RUNTIME}.{name}(A, lambda: B)", node, A=value, B=result)
        return result

    def _with_test(self, node: Any) -> ast.AST:
        test, node.test = self._test(node.test), None
        self.generic_visit(node)
        node.test = test
        return node

    visit_If = visit_While = visit_Assert = _with_test

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        return self._joined(node, node.values) if is_movable(*node.values[1:]) else node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if not isinstance(node.op, ast.Not):
            return self.generic_visit(node)
        return expression(f"{RUNTIME}.negation(X)", node, X=self._test(node.operand))

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        self._with_test(node)
        if not is_movable(node.body, node.orelse):
            return node
        template = f"{RUNTIME}.choose(TEST, lambda: A, lambda: B)"
        return expression(template, node, TEST=node.test, A=node.body, B=node.orelse)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Compare(
                left, [ast.Is() | ast.IsNot() as test], [ast.Constant(bool()) as flag]
            ):
                same = expression(f"{RUNTIME}.same(A, B)", node, A=left, B=flag)
                is_negated = isinstance(test, ast.IsNot)
                return expression(f"{RUNTIME}.negation(X)", node, X=same) if is_negated else same
        if len(node.ops) == 1 or not is_movable(*node.comparators):
            return node
        call = expression(f"{RUNTIME}.chain(X)", node, X=node.left)
        for op, right in zip(node.ops, node.comparators, strict=True):
            link = expression("(lambda a, b: a < b, lambda: X)", node, X=right)
            link.elts[0].body.ops = [op]
            call.args.append(link)
        return call
