"""Ops with bodies keep their meaning through MLIR, and through upstream's clean-ups."""

import numpy as np
import pytest

from compiler import transforming
from compiler.programs import gradients, run
from sporec_dialects import (
    DTypeError,
    Function,
    IRError,
    Literal,
    TensorType,
    Value,
    new_context,
    ops,
    read_function,
    source_of,
    write_function,
)
from sporec_dialects.interpreter import Interpreter, interpret
from sporec_dialects.mlir import PassManager, ir
from sporec_dialects.tensors import BF16, F16, F32, I64

X, Y = np.array([1, -2, 3], np.float32), np.array([0.5, 4, -1], np.float32)


@pytest.fixture(autouse=True)
def context():
    with new_context(), ir.Location.unknown():
        yield


def traced(build, *like):
    arguments = [Value(TensorType(x.shape, x.dtype)) for x in like]
    return Function("main", arguments, list(build(*arguments)))


def branch(condition, then, otherwise, *operands):
    op = ops.If(traced(then, *operands), traced(otherwise, *operands))
    return op.results(condition, *operands)


def loop(step, *operands):
    return ops.While(traced(step, *operands)).results(*operands)


def written(function):
    module = ir.Module.create()
    with ir.InsertionPoint(module.body):
        write_function(function)
    module.operation.verify()
    return module.operation.get_asm(enable_debug_info=True)


def read(text, passes=""):
    module = ir.Module.parse(text)
    PassManager.parse(f"builtin.module({passes})").run(module.operation)
    return read_function(module.body.operations[0])


def choose(x, y, n):
    return branch(n > 2, lambda a, b: [a * b, a, b], lambda a, b: [a + 1, b, b], x, y)


def choose_twice(x, y, n):
    def inner(a, b, c):
        return branch(c, lambda a, b: [a * b], lambda a, b: [b], a, b)

    (first,) = branch(n > 2, inner, lambda a, b, c: [b], x, y, n < 4)
    same = n > 3
    return branch(same, inner, lambda a, b, c: [a - b], first, y, same)


def collatz(x, y, n):
    def step(going, count, a, kept, b, limit):
        (a,) = branch(count > 0, lambda a, b: [a * b], lambda a, b: [a + b], a, b)
        return [count + 1 < limit, count + 1, a, kept]

    return loop(step, n > 0, n.like(0), x, y, y, n)[2:]


def expected_collatz(x, y, n):
    return [(x + y) * y ** np.float32(n - 1) if n else x, y]


def history(x, y, n):
    """Stacks x, xy, xy², … and then folds them from the last."""
    _, powers = ops.Scan(traced(lambda a, b: [a * b, a], x, y), 1, 0).results(n, x, y)
    fold = ops.Scan(traced(lambda total, a: [total * 2 + a], x, x), 1, 1, backward=True)
    return fold.results(n, x.like(0), powers)


def running_sum(x, y, n):
    scalar = x.sum([0])
    scan = ops.Scan(traced(lambda total, a: [total + a] * 2, scalar, scalar), 1, 1, length=3)
    return scan.results(n.like(3), scalar.like(0), x)


def steered(x, y, n):
    (z,) = ops.Recompute(traced(lambda a, b, m: choose(a, b, m)[:1], x, y, n)).results(x, y, n)
    backward = traced(lambda a, out, d, b: [d * b], x, z, z, y)
    return ops.CustomGradient(backward, 1, 1).results(x, z, y)


PROGRAMS = {
    choose: lambda x, y, n: [x * y, x, y] if n > 2 else [x + 1, y, y],
    choose_twice: lambda x, y, n: [y * y if n > 3 else (x * y if n == 3 else y) - y],
    collatz: expected_collatz,
    history: lambda x, y, n: [sum((x * (2 * y) ** i for i in range(n)), 0 * x)],
    running_sum: lambda x, y, n: [x.sum(), np.cumsum(x)],
    steered: lambda x, y, n: [x * y if n > 2 else x + 1],
}


@pytest.mark.parametrize("passes", [None, "", "cse", "canonicalize", "cse,canonicalize,cse"])
@pytest.mark.parametrize("build", PROGRAMS)
def test_meaning(build, passes):
    function = traced(build, X, Y, np.array(0))
    if passes is not None:
        function = read(written(read(written(function), passes)))
    interpreter = Interpreter(function)
    for n in range(5):
        results = interpreter.run([X, Y, np.array(n)])
        for actual, expected in zip(results, PROGRAMS[build](X, Y, n), strict=True):
            np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("build", PROGRAMS)
def test_text_is_a_fixed_point(build):
    text = written(traced(build, X, Y, np.array(0)))
    assert written(read(text)) == text


def test_deep_nesting_keeps_meaning_and_locations():
    def nest(depth):
        def build(a, c):
            with ir.Location.file("model.py", depth + 1, 1):
                return branch(c, nest(depth - 1), lambda a, c: [a], a + 1, c) if depth else [-a]

        return build

    function = read(written(traced(nest(60), X, np.array(True))))
    np.testing.assert_array_equal(interpret(function, [X, np.array(True)])[0], -(X + 60))
    for line in range(61, 1, -1):
        node = function.results[0].node
        assert source_of(node.location) == ("model.py", line, 1)
        function = node.op.then


def test_a_condition_may_be_computed_before_the_body():
    function = read("""
    !t = tensor<f32>
    func.func @f(%x: !t, %limit: !t) -> (!t, !t) {
      %r:2 = scf.while (%a = %x) : (!t) -> (!t, !t) {
        %square = "ms.mul"(%a, %a) : (!t, !t) -> !t
        %small = "ms.compare"(%square, %limit) {predicate = "lt"} : (!t, !t) -> tensor<i1>
        %bit = tensor.extract %small[] : tensor<i1>
        scf.condition(%bit) %a, %square : !t, !t
      } do {
      ^bb0(%a: !t, %square: !t):
        %next = "ms.add"(%a, %x) : (!t, !t) -> !t
        scf.yield %next : !t
      }
      return %r#0, %r#1 : !t, !t
    }""")
    for limit, expected in ((1, [2, 4]), (50, [8, 64])):
        assert interpret(function, [np.array(2, F32), np.array(limit, F32)]) == expected


def test_map_bodies_goes_innermost_first_and_inline_copies():
    def without_recompute(function):
        return function.rebuild(
            lambda node, operands: (
                node.op.body.inline(operands)
                if isinstance(node.op, ops.Recompute)
                else node.copy(operands)
            )
        )

    def wrapped(build):
        return lambda a: ops.Recompute(traced(build, a)).results(a * 2)

    function = traced(wrapped(wrapped(wrapped(lambda a: [a + 1]))), X).map_bodies(without_recompute)
    body = function.results[0].op.body
    assert not any(isinstance(node.op, ops.Recompute) for node in body.nodes())
    np.testing.assert_array_equal(interpret(function, [X])[0], 8 * X + 1)


def test_host_calls_run_in_order_and_are_checked():
    def step(going, count):
        (count,) = ops.HostCall("log", 'é"\n', (count.type,)).results(count)
        return [count < 2, count + 1]

    function = read(written(traced(lambda n: loop(step, n < 1, n)[1:], np.array(0))))
    seen = []

    def host(name, payload, arrays):
        seen.append((name, payload, int(arrays[0])))
        return arrays

    assert interpret(function, [np.array(0)], host) == [3]
    assert seen == [("log", 'é"\n', count) for count in range(3)]
    with pytest.raises(DTypeError, match=r"'log' must give int64\[\], got float32\[3\]"):
        interpret(function, [np.array(0)], lambda *_: [X])
    with pytest.raises(ValueError, match="has no host"):
        interpret(function, [np.array(0)])


def test_results_are_new_contiguous_arrays():
    x = np.arange(6, dtype=I64).reshape(2, 3)
    ones = Literal.splat(1, I64, (2,))
    function = traced(lambda a: [a, a, a.transpose(1, 0), ops.Constant(ones)()], x)
    interpreter = Interpreter(function)
    for result in interpreter.run([x]):
        assert result.flags.c_contiguous and result.flags.owndata
        result[...] = -1
    assert [r.sum() for r in interpreter.run([x])] == [15, 15, 15, 2]


@pytest.mark.parametrize(("dtype", "big"), [(F16, 2048), (BF16, 256)])
def test_half_precision_is_rounded_after_each_op(dtype, big):
    x = np.array([big, 1, 1, 1, 1], dtype)
    added, total = interpret(traced(lambda a: [a + 1 + 1, a.sum([0])], x), [x])
    assert (added.dtype, float(added[0]), float(total)) == (dtype, big, big + 4)


def test_what_cannot_be_interpreted_is_refused():
    with pytest.raises(IRError, match=r"'ms\.grad' has no meaning"):
        Interpreter(traced(lambda a: ops.Grad(1).results(a * a, a, a), X))
    with pytest.raises(DTypeError, match=r"takes float32\[3\], got float32\[2\]"):
        interpret(traced(lambda a: [a], X), [X[:2]])


@pytest.mark.parametrize("kind", ["branch", "loop"])
def test_a_variable_stays_distinct_from_another_capture_of_its_tensor(kind):
    def slope(a, b):
        return gradients(a * b * b, a.like(1), a)

    def build(x):
        if kind == "branch":
            return transforming.branch(x > 0, slope, slope, x, x)
        return transforming.loop(lambda y, *_: y < 4, lambda _, a, b: slope(a, b), [x], x, x)

    assert run(build, np.array(3.0)) == [9]
