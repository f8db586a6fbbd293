"""A Python number that depends on a tensor behaves as Python's own."""

import math

import pytest

import sporec as ms


def outcomes(expression, **options):
    def fn(x):
        return expression(x.item())

    compiled = ms.jit(fn, **options)
    for value in (3, -7, 2.5, -0.5):
        try:
            expected = repr(expression(value))
        except (TypeError, AttributeError, ValueError) as error:
            with pytest.raises(type(error)):
                compiled(ms.Tensor(value))
        else:
            yield repr(compiled(ms.Tensor(value))), expected


@pytest.mark.parametrize(
    "expression",
    [
        lambda n: (n * 0 + 2) ** -1,
        lambda n: n**2,
        lambda n: 4.0 ** int(n),
        lambda n: (divmod(n, 2), divmod(9.25, n)),
        lambda n: (math.floor(n), math.ceil(n), math.trunc(n)),
    ],
)
def test_arithmetic_compiles(expression):
    for found, expected in outcomes(expression, fullgraph=True):
        assert found == expected


@pytest.mark.filterwarnings("ignore:.*runs eagerly")
@pytest.mark.parametrize(
    "expression",
    [
        lambda n: 2**-n,
        lambda n: pow(n, 2, 5),
        lambda n: [1.0] * n,
        lambda n: n * (1, 2),
        lambda n: "ab" * n,
        lambda n: n == [n],
        lambda n: (round(n), round(n, 1)),
        lambda n: (1 << n, n >> 1),
        lambda n: n.is_integer(),
        lambda n: n.bit_length(),
    ],
)
def test_the_rest_gives_what_python_gives(expression):
    for found, expected in outcomes(expression):
        assert found == expected
