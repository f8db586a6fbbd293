"""Routes a function's calls, attributes, items and outer variables through the hooks.

With `s` for the function's `hooks.Scope`, and `RATE` a global:

    f(x, RATE)         s.prepare(f, x, s.globals.whole("RATE")(RATE))()
    a.b[c]             s.whole(s.base(a).b)[c]
    a.b += 1           s.updated(a).b += 1
    RATE = 1           s.globals["RATE", False] = 1
"""

import ast
import copy
from collections.abc import Iterable
from typing import Any, Self

from sporec._capture.kinds import SCOPE
from sporec._capture.scopes import FREE, GLOBAL, LOCAL, bindings, mangled, parameters
from sporec._capture.source import Definition

_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def record_reads(node: Definition, class_name: str, free_names: Iterable[str]) -> Definition:
    return _Rewriter(dict.fromkeys(free_names, FREE), class_name).visit(node)


def _hook(path: str) -> ast.expr:
    node: ast.expr = ast.Name(SCOPE, ast.Load())
    for name in path.split("."):
        node = ast.Attribute(node, name, ast.Load())
    return node


def _call(function: ast.expr, *args: ast.expr, at: ast.AST) -> ast.Call:
    return ast.copy_location(ast.Call(function, list(args), []), at)


class _Rewriter(ast.NodeTransformer):
    """Rewrites one scope. Annotations and patterns stay as they are."""

    def __init__(self, names: dict[str, str], class_name: str) -> None:
        self.names = names
        self.inherited = names  # what a nested scope sees: nothing that a class body binds
        self.class_name = class_name
        self.first_parameter: str | None = None

    def _nested(self, own: dict[str, str]) -> Self:
        inner = copy.copy(self)
        own = {mangled(name, self.class_name): kind for name, kind in own.items()}
        inner.names = inner.inherited = self.inherited | own
        return inner

    def _each(self, nodes: list[Any]) -> list[Any]:
        results = [node and self.visit(node) for node in nodes]
        return [x for result in results for x in (result if isinstance(result, list) else [result])]

    def _function(self, node: _Function) -> _Function:
        arguments = node.args
        arguments.defaults = self._each(arguments.defaults)
        arguments.kw_defaults = self._each(arguments.kw_defaults)
        own = dict.fromkeys(parameters(arguments) + _type_parameters(node), LOCAL)
        inner = self._nested(
            own | bindings(node.body if isinstance(node.body, list) else [node.body])
        )
        inner.first_parameter = next((a.arg for a in arguments.posonlyargs + arguments.args), None)
        if isinstance(node, ast.Lambda):
            node.body = inner.visit(node.body)
        else:
            node.decorator_list = self._decorators(node.decorator_list)
            node.body = inner._each(node.body)
        return node

    visit_FunctionDef = visit_AsyncFunctionDef = visit_Lambda = _function

    def _decorators(self, nodes: list[ast.expr]) -> list[ast.expr]:
        return [_call(_hook("converted"), self._base(node), at=node) for node in nodes]

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.ClassDef:
        node.decorator_list = self._decorators(node.decorator_list)
        node.bases, node.keywords = self._each(node.bases), self._each(node.keywords)
        outer = self._nested(dict.fromkeys(["__class__", *_type_parameters(node)], LOCAL))
        outer.class_name, outer.first_parameter = node.name, None
        inner = outer._nested(bindings(node.body))
        inner.inherited = outer.inherited
        node.body = inner._each(node.body)
        return node

    def _comprehension(self, node: _Comprehension) -> ast.AST:
        first = node.generators[0]
        iterable, first.iter = self.visit(first.iter), ast.Constant(None)  # it is evaluated outside
        self._nested(bindings(each.target for each in node.generators)).generic_visit(node)
        first.iter = iterable
        return node

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _comprehension

    def _variable(self, node: ast.Name) -> tuple[str, ast.Constant]:
        name = mangled(node.id, self.class_name)
        return self.names.get(name, GLOBAL), ast.Constant(name)

    def _base(self, node: ast.expr) -> ast.expr:
        """Rewrites an expression whose value is only called, or asked for an attribute or item."""
        if isinstance(node, ast.Name):
            return self.visit_Name(node, "base")
        if isinstance(node, ast.Attribute | ast.Subscript):
            return self._access(node, "base")
        return self.visit(node)

    def visit_Name(self, node: ast.Name, mode: str = "whole") -> ast.expr:
        kind, name = self._variable(node)
        if kind == LOCAL:
            return node
        if isinstance(node.ctx, ast.Load):
            return _call(_call(_hook(f"{kind}.{mode}"), name, at=node), node, at=node)
        target = ast.Tuple([name, ast.Constant(mode == "updated")], ast.Load())
        return ast.copy_location(ast.Subscript(_hook(kind), target, node.ctx), node)

    def _access(self, node: ast.Attribute | ast.Subscript, mode: str = "whole") -> ast.expr:
        if (
            mode == "whole"
            and isinstance(node, ast.Attribute)
            and not isinstance(node.ctx, ast.Load)
        ):
            mode = "target"
        node.value = _call(_hook(mode), self._base(node.value), at=node.value)
        if isinstance(node, ast.Subscript):
            node.slice = self.visit(node.slice)
        return node

    visit_Attribute = visit_Subscript = _access

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AugAssign:
        target: Any = node.target
        rewrite: Any = self.visit_Name if isinstance(target, ast.Name) else self._access
        node.target, node.value = rewrite(target, "updated"), self.visit(node.value)
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AnnAssign:
        node.target, node.value = self._each([node.target, node.value])
        return node

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.NamedExpr:
        node.value = self.visit(node.value)
        kind, name = self._variable(node.target)
        if kind != LOCAL:
            node.value = _call(_hook(f"{kind}.assigned"), name, node.value, at=node)
        return node

    def visit_Call(self, node: ast.Call) -> ast.Call:
        is_super = isinstance(node.func, ast.Name) and node.func.id == "super" and not node.args
        if is_super and self.first_parameter and "__class__" in self.names:
            names = ("__class__", self.first_parameter)
            node.args = [ast.copy_location(ast.Name(name, ast.Load()), node) for name in names]
        prepared = _call(_hook("prepare"), self._base(node.func), *self._each(node.args), at=node)
        prepared.keywords = self._each(node.keywords)
        return _call(prepared, at=node)

    def visit_With(self, node: ast.With) -> ast.With:
        self.generic_visit(node)
        for item in node.items:
            item.context_expr = _call(_hook("managed"), item.context_expr, at=item.context_expr)
        return node

    def _exposed(self, node: ast.expr, *patterns: ast.expr) -> ast.expr:
        if isinstance(node, ast.Constant) and not patterns:
            return node
        return _call(_hook("exposed"), self.visit(node), *patterns, at=node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        # `==` on a dataclass reads its fields.
        if all(isinstance(op, ast.Is | ast.IsNot | ast.In | ast.NotIn) for op in node.ops):
            return self.generic_visit(node)
        node.left, *node.comparators = map(self._exposed, [node.left, *node.comparators])
        return node

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.FormattedValue:
        node.value = self._exposed(node.value)
        node.format_spec = node.format_spec and self.visit(node.format_spec)
        return node

    def visit_Match(self, node: ast.Match) -> ast.Match:
        named = []
        for case in node.cases:
            for pattern in ast.walk(case.pattern):
                if isinstance(pattern, ast.MatchClass):
                    named.append(pattern.cls)
                elif isinstance(pattern, ast.MatchValue) and isinstance(
                    pattern.value, ast.Attribute
                ):
                    named.append(pattern.value)
            case.guard, case.body = case.guard and self.visit(case.guard), self._each(case.body)
        no_arguments = ast.arguments([], [], None, [], [], None, [])
        readers = [self.visit(copy.deepcopy(ast.Lambda(no_arguments, name))) for name in named]
        node.subject = self._exposed(node.subject, *readers)
        return node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> list[ast.stmt]:
        names = ["." * node.level + (node.module or ""), *[alias.name for alias in node.names]]
        call = _call(_hook("imported"), *map(ast.Constant, names), at=node)
        return [node, ast.copy_location(ast.Expr(call), node)]

    def visit_TypeAlias(self, node: ast.AST) -> ast.AST:
        return node


def _type_parameters(node: ast.AST) -> list[str]:
    return [parameter.name for parameter in getattr(node, "type_params", ())]
