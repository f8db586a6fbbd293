"""Programs with control flow, from two vectors x and w to a vector."""

import numpy as np

from compiler.transforming import body_of, branch, constant, loop, scan, total
from sporec_dialects import ops

X, W = np.array([0.3, 0.7]), np.array([0.9, 0.4])
# Examples that take different branches, and different numbers of steps (also none).
XS, WS = np.array([X, [-0.6, 0.2], [2.1, 1.4]]), np.array([W, [0.5, 0.8], [0.6, 1.1]])
sin, tanh, sqrt = ops.Sin(), ops.Tanh(), ops.Sqrt()


def branching(x, w):
    """The root is NaN wherever its branch is not taken."""
    return branch(
        total(x) > 0,
        lambda x, w: [sqrt(total(x)).broadcast([], x.shape) * sin(w)],
        lambda x, w: [tanh(x * w) * x],
        x,
        w,
    )[0]


def shared_branching(x, w):
    return branch(total(w) > 1, lambda x, w: [sin(x * w)], lambda x, w: [w * w], x, w)[0]


def growing(x, w):
    return loop(lambda x, w: total(x) < 2.5, lambda x, w: [x + sin(x * w) * 0.3 + w * 0.5], [x], w)[
        0
    ]


def rotating(x, w):
    """x reaches the result only after some steps."""

    def step(i, a, b, c, w):
        return [i + 1, sin(b) + a * 0.5, c * w, tanh(c)]

    return loop(lambda i, *_: i < 4, step, [constant(0), w.like(1), w.like(2), x], w)[1]


def nested(x, w):
    def step(i, x, w):
        inner = loop(
            lambda j, y, i, w: j < i,
            lambda j, y, i, w: [j + 1, branching(y - 0.2, w) * 0.7 + y * 0.2],
            [constant(0), x],
            i,
            w,
        )
        return [i + 1, sin(inner[1]) + x * w * 0.5]

    steps = (total(x * x) * 0.5).cast(constant(0).dtype) + 3
    return loop(
        lambda i, x, w, n: i < n, lambda i, x, w, n: step(i, x, w), [constant(0), x], w, steps
    )[1]


def loop_in_branch(x, w):
    return branch(total(w) > 1, lambda x, w: [growing(x, w)], lambda x, w: [x * w], x, w)[0]


def two_loops(x, w):
    """The first has the same steps for every x."""
    return growing(x, rotating(w, w) * 0.2 + 0.5) * rotating(x, w)


def scanning(x, w):
    def step(state, element, w):
        new = tanh(state * w + element.broadcast([], w.shape))
        return [new, total(new * state)]

    last, sums = scan(step, [x], [x * w], w, backward=True)
    return last * sums


def recomputing(x, w):
    return ops.Recompute(body_of(lambda x, w: [sin(growing(x, w))], [x, w])).results(x, w)[0] * x


def customised(x, w):
    """exp(x * w), with its true derivative stated by hand."""
    y = ops.StopGradient()(ops.Exp()(x * w))
    backward = body_of(lambda x, w, y, dy: [dy * y * w, dy * y * x], [x, w, y, y])
    return sin(ops.CustomGradient(backward, 2, 1).results(x, w, y)[0])


PROGRAMS = [
    *(branching, shared_branching, growing, rotating, nested, loop_in_branch, two_loops),
    *(scanning, recomputing, customised),
]
