"""Makes a failing program smaller, while it fails in the same way."""

import ast
import time
from dataclasses import replace

from language.checker import check
from language.generator import COUNTER


def _ends_a_loop(node):
    """Whether a `while` might go on for ever without it."""
    if isinstance(node, ast.AugAssign):
        return COUNTER in ast.unparse(node.target)
    return isinstance(node, ast.If) and COUNTER in ast.unparse(node.test)


def _statement_edits(node):
    for block in (getattr(node, name, None) for name in ("body", "orelse")):
        for at, statement in enumerate(block if isinstance(block, list) else ()):
            is_last = isinstance(node, ast.FunctionDef) and statement is block[-1]
            if _ends_a_loop(statement) or (is_last and isinstance(statement, ast.Return)):
                continue
            yield (
                block,
                slice(at, at + 1),
                [] if block[1:] or block is not node.body else [ast.Pass()],
            )
            if isinstance(statement, ast.If | ast.For | ast.While):
                yield block, slice(at, at + 1), statement.body


def _operands(expression):
    match expression:
        case ast.BinOp(left=a, right=b) | ast.IfExp(body=a, orelse=b) | ast.BoolOp(values=[a, b]):
            return a, b
        case ast.Call(func=ast.Attribute(value=ast.Name(id="ops")), args=arguments):
            return arguments[:1]
        case (
            ast.Call(func=ast.Attribute(value=a)) | ast.Subscript(value=a) | ast.UnaryOp(operand=a)
        ):
            return (a,)
    return ()


def _expression_edits(node):
    """Puts an operand in the place of its operation."""
    if isinstance(node, ast.While):
        return  # its test holds the bound
    places = [(vars(node), name) for name in ("value", "left", "right", "test", "body")]
    places += [(node.args, 0)] if isinstance(node, ast.Call) and node.args else []
    for container, key in places:
        for operand in _operands(container.get(key) if key else container[0]):
            yield container, key, operand
    if isinstance(node, ast.Return) and isinstance(node.value, ast.Tuple):
        for at in range(1, len(node.value.elts)):
            yield node.value.elts, slice(at, at + 1), []


def _edits(tree):
    """Each as a container, a key and what to store there."""
    nodes = list(ast.walk(tree))
    edits = [edit for node in nodes for edit in _statement_edits(node)]
    return edits + [edit for node in nodes for edit in _expression_edits(node)]


def _fails(program, kind):
    try:
        differences = check(program, [kind.partition(":")[0]]).differences
    except Exception:  # the edit broke the program, also for numpy
        return False
    return any(difference.kind == kind for difference in differences)


def shrunk(program, kind, seconds):
    deadline, at, has_shrunk = time.monotonic() + seconds, 0, False
    while time.monotonic() < deadline:
        tree = ast.parse(program.source)
        edits = _edits(tree)
        if at >= len(edits):
            if not has_shrunk:
                break
            at, has_shrunk = 0, False
            continue
        container, key, value = edits[at]
        container[key] = value
        smaller = replace(program, source=ast.unparse(tree) + "\n")
        if len(smaller.source) < len(program.source) and _fails(smaller, kind):
            program, has_shrunk = smaller, True
        else:
            at += 1
    return program
