"""Control flow and transforms as functions on values, and the oracles that their tests share."""

import numpy as np

from sporec_dialects import Function, Literal, TensorType, Value, new_context, ops
from sporec_dialects.bodies import traced, types_of
from sporec_dialects.interpreter import Interpreter
from sporec_dialects.mlir import ir
from sporec_dialects.op import Region
from sporec_dialects.ops.scan import is_dynamic
from sporec_dialects.tensors import I32, I64
from sporec_passes.autodiff import autodiff
from sporec_passes.simplify import simplify


def body_of(build, operands):
    return traced(types_of(operands), lambda arguments: build(*arguments))


def constant(value, dtype=I64):
    return ops.Constant(Literal.of(np.array(value, dtype)))()


def total(x):
    return x.sum(range(x.type.rank))


def branch(condition, then, otherwise, *operands):
    op = ops.If(body_of(then, operands), body_of(otherwise, operands))
    return op.results(condition, *operands)


def loop(test, step, carried, *captured):
    """`test` and `step` both take the carried values and then the captured ones."""

    def build(_, *arguments):
        new = step(*arguments)
        return [test(*new, *arguments[len(carried) :]), *new]

    operands = [test(*carried, *captured), *carried, *captured]
    return ops.While(body_of(build, operands)).results(*operands)[1:]


def scan(step, carried, sliced, *captured, backward=False):
    length = sliced[0].shape[0]
    elements = [Value(x.type._replace(shape=x.shape[1:])) for x in sliced]
    body = body_of(step, [*carried, *elements, *captured])
    op = ops.Scan(body, len(carried), len(sliced), length, backward)
    return op.results(constant(length), *carried, *sliced, *captured)


def shown(token, x):
    return ops.HostCall("print", "", (TensorType((), I32),)).results(token, x)[0]


def grad(f, at=0):
    """The gradient of the sum of f."""

    def transformed(*xs):
        variable = ops.Watch()(xs[at])
        y = f(*xs[:at], variable, *xs[at + 1 :])
        return ops.Grad(1).results(y, y.like(1), variable)[0]

    return transformed


def jvp(f, at=0, direction=lambda x: x.like(1)):
    def transformed(*xs):
        variable = ops.Watch()(xs[at])
        y = f(*xs[:at], variable, *xs[at + 1 :])
        return ops.Jvp(1).results(y, variable, direction(xs[at]))[0]

    return transformed


def vmap(f, *positions):
    def transformed(*xs):
        examples = {at: ops.Example()(xs[at]) for at in positions or [0]}
        y = f(*(examples.get(at, x) for at, x in enumerate(xs)))
        size = xs[min(examples)].shape[0]
        return ops.Vmap(1, size).results(y, *examples.values())[0]

    return transformed


def function_of(build, *arrays):
    arguments = [Value(TensorType(np.shape(x), np.asarray(x).dtype)) for x in arrays]
    results = build(*arguments)
    return Function("main", arguments, [results] if isinstance(results, Value) else list(results))


def all_ops(function):
    for node in function.nodes():
        yield node.op
        for body in node.op.bodies if isinstance(node.op, Region) else ():
            yield from all_ops(body)


def count_of(kind, function):
    return sum(isinstance(op, kind) for op in all_ops(function))


def check_form(function):
    """Types are right, bodies are closed, and only scans see dynamic sequences."""
    assert not any(map(is_dynamic, (*function.arguments, *function.results)))
    known = set(function.arguments)
    for node in function.nodes():
        assert known.issuperset(node.operands)
        assert list(node.op.result_types(*types_of(node.operands))) == types_of(node.results)
        assert isinstance(node.op, ops.Scan) or not any(map(is_dynamic, node.operands))
        known.update(node.results)
        for body in node.op.bodies if isinstance(node.op, Region) else ():
            check_form(body)
    assert known.issuperset(function.results)
    return function


def lowered(build, *arrays):
    return check_form(simplify(check_form(autodiff(function_of(build, *arrays)))))


def callable_of(build, *arrays, host=None):
    """`build`, which gives one value, as a function on arrays like these."""
    interpreter = Interpreter(lowered(build, *arrays))
    return lambda *xs: interpreter.run([np.asarray(x) for x in xs], host)[0]


def value_of(build, *arrays, host=None):
    return callable_of(build, *arrays, host=host)(*arrays)


def printed(build, *arrays):
    """What a program prints, which simplifying must not change."""
    expanded, logs = autodiff(function_of(build, *arrays)), []
    for function in (expanded, simplify(expanded)):
        logs.append([])
        Interpreter(function).run(
            [np.asarray(x) for x in arrays],
            lambda name, payload, xs: logs[-1].append(xs[1].tolist()) or xs[:1],
        )
    assert logs[0] == logs[1]
    return logs[0]


def slope(f, arrays, at, direction, step=1e-5):
    ahead, behind = (
        f(*arrays[:at], arrays[at] + offset * direction, *arrays[at + 1 :])
        for offset in (step, -step)
    )
    return (ahead - behind) / (2 * step)


def slopes(f, arrays, at):
    """The gradient of the sum of f, by finite differences."""
    shape = np.shape(arrays[at])
    units = np.eye(np.size(arrays[at])).reshape(-1, *shape)
    return np.reshape([slope(f, arrays, at, unit).sum() for unit in units], shape)


def one_by_one(f, arrays, positions):
    size = len(arrays[positions[0]])
    examples = [
        [x[i] if at in positions else x for at, x in enumerate(arrays)] for i in range(size)
    ]
    return np.stack([f(*example) for example in examples])


def assert_near(actual, expected):
    """As near as a central difference in float64 comes."""
    np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-7, strict=True, equal_nan=False)


def in_context():
    """The body of a fixture: nodes need a location."""
    with new_context(), ir.Location.file("model.py", 7, 1):
        yield
