"""Transformed control flow, compiled, against the interpreter."""

import numpy as np
import pytest

from compiler.control_flow import XS, W, X, growing, nested, recomputing, scanning
from compiler.programs import compile_function, run
from compiler.transforming import assert_near, body_of, grad, in_context, jvp, value_of, vmap
from sporec_dialects import ops

context = pytest.fixture(autouse=True)(in_context)

CASES = {
    "second-order": (grad(grad(growing), 1), X),
    "nested-tangent": (jvp(nested), X),
    "per-example": (vmap(grad(growing, 1)), XS),
    "through-a-map": (grad(vmap(scanning), 1), XS),
    "recompute": (grad(recomputing), X),
}


@pytest.mark.parametrize("name", CASES)
def test_compiled(name):
    build, x = CASES[name]
    (actual,) = run(lambda x, w: [build(x, w)], x, W)
    assert_near(np.asarray(actual), value_of(build, x, W))


def test_recomputing_keeps_no_intermediates():
    def block(x, w):
        for _ in range(4):
            x = ops.Tanh()(ops.MatMul(0, 1)(x, w))
        return [x]

    def arena_bytes(wrap):
        def model(x, w):
            for _ in range(6):
                (x,) = wrap(x, w)
            return x

        arrays = [np.ones((4096, 32), np.float32), np.ones((32, 32), np.float32)]
        return compile_function(lambda x, w: [grad(model, 1)(x, w)], arrays).plan.arena_bytes

    recomputed = arena_bytes(lambda *xs: ops.Recompute(body_of(block, xs)).results(*xs))
    assert recomputed < 0.6 * arena_bytes(block)
