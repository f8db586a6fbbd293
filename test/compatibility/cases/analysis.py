"""Names for analysis.txt."""

from compatibility.library import ms


def unsigned(factors):
    """Singular vectors are only defined up to their signs."""
    s, u, v = factors
    return s, u * u, v * v


def exponential_series(x):
    total = one = ms.ops.eye(x.shape[-1])
    for k in range(30, 0, -1):
        total = one + x @ total / k
    return total


def wave(x):
    return ms.ops.exp(ms.ops.sin(x))


def two_waves(x, y):
    return ms.ops.sin(x) * y, ms.ops.exp(x + y)


def linearized(function, inputs, tangents):
    result, push = ms.ops.linearize(function, inputs)
    return result, push(tangents)
