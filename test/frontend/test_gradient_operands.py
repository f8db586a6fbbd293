"""Gradients for integers, Python numbers and aliased Parameters, and the transforms' errors."""

import numpy as np
import pytest

import sporec as ms
from sporec import Parameter, Tensor, nn, ops

X, Y = Tensor([1.0, 2.0]), Tensor([3.0, 4.0])
both_modes = pytest.mark.parametrize("wrap", [lambda f: f, ms.jit], ids=["eager", "graph"])
every_gradient = ops.GradOperation(get_all=True)


def ints(values):
    return Tensor(values, ms.int32)


def doubling(a, b):
    while a < b:
        a = a * 2 + 1
    return a * b


@both_modes
def test_integers_have_gradients_through_a_loop(wrap):
    found = wrap(every_gradient(doubling))(ints(1), ints(10))
    assert [(dx.dtype, dx.item()) for dx in found] == [(ms.int32, 80), (ms.int32, 15)]


@pytest.mark.parametrize(
    "function",
    [
        lambda a: (a @ a.T).abs() - ops.maximum(a, 4).sum() ** 2,
        lambda a: a.max() + a.prod() + a.cumprod(1).sum() + ops.topk(a, 2)[0].sum(),
        lambda a: ops.tensor_scatter_max(a, ints([[0, 1]]), a[1, :1] * 9)[:, [1, 1]],
        lambda a: a.astype(ms.float32) * 3.0,
    ],
)
def test_an_integer_gradient_is_that_of_the_same_floats(function):
    a = ints([[3, 2, 5], [1, 7, 6]])
    found = ms.grad(function)(a)
    assert found.dtype == ms.int32
    assert found.tolist() == ms.grad(function)(a.astype(ms.float64)).tolist()


@both_modes
def test_no_gradient_passes_through_indices_bits_or_counts(wrap):
    def function(x, i):
        print(i)
        for _ in range(i[0]):
            x = x * 2
        scattered = ops.tensor_scatter_add(x, i[:, None], x)
        return scattered[i] * (i & 1) * int(i[0]) + (i >> 1) + i.argsort() + i // 2

    assert wrap(ms.grad(function, 1))(X, ints([1, 0])).tolist() == [0, 0]


def test_a_bprop_serves_integers():
    class Product(nn.Cell):
        def construct(self, a, b):
            return a * b

        def bprop(self, a, b, out, dout):
            return 7 * dout, 3 * b

    assert [dx.item() for dx in every_gradient(Product())(ints(1), ints(2))] == [7, 6]


@both_modes
def test_a_gradient_passes_through_a_local_name_of_a_parameter(wrap):
    class Net(nn.Cell):
        def __init__(self):
            super().__init__()
            self.p, self.q = Parameter([5.0, 7.0]), Parameter([1.0, 1.0])

        def construct(self, x):
            self.q += x
            out = self.p
            out -= x
            out *= x
            return out * 3 + self.q

    net = Net()
    of_x, of_p = wrap(ms.grad(net, 0, net.p))(Y)
    assert (of_x.tolist(), of_p.tolist(), net.q.tolist()) == ([-3, -3], [9, 12], [4, 5])
    assert net.p.tolist() == ([6, 12] if wrap is ms.jit else [5, 7])


@both_modes
def test_a_python_number_has_a_gradient_only_when_asked(wrap):
    def product(a, b):
        return a * b

    gradient = wrap(ms.grad(product, (0, 1)))
    assert gradient(X, 2).tolist() == [2, 2] and gradient(2, 2) == ()
    assert gradient(X, ms.mutable(2.0))[1] == 3.0
    ms.set_context(grad_for_scalar=True)
    try:
        assert gradient(2, 2) == (2, 2) and type(gradient(2.0, 3.0)[0]) is float
    finally:
        ms.set_context(grad_for_scalar=False)


def test_outputs_that_are_no_tensors_add_nothing():
    assert ms.grad(lambda x: x.shape)(X).tolist() == [0, 0]
    with_sens = ops.GradOperation(sens_param=True)(lambda x: (3, x * 2))
    assert with_sens(X, (1, Y)).tolist() == [6, 8]


def test_vmap_repeats_a_python_number_unless_its_axis_is_none():
    repeated, kept, _ = ms.vmap(lambda x: (1.5, 2, x), 0, (0, None, 0))(X)
    assert repeated.tolist() == [1.5, 1.5] and type(kept) is int


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: ms.grad(ops.mul, 2)(X, Y), IndexError),
        (lambda: ms.grad(ops.mul, ()), RuntimeError),
        (lambda: ms.grad(ops.mul, has_aux=1), TypeError),
        (lambda: ms.grad(ops.mul, has_aux=True)(X, Y), RuntimeError),
        (lambda: ms.vjp(ops.neg, X)[1](X, Y), TypeError),
        (lambda: ms.vmap(ops.mul, None)(X, Y), RuntimeError),
        (lambda: ms.vmap(ops.mul, "a")(X, Y), RuntimeError),
        (lambda: ms.vmap(1), RuntimeError),
        (lambda: ms.jacrev(ops.mul, (0, 1))(X, ms.mutable(2.0)), TypeError),
        (lambda: Tensor(1.0, const_arg=1), TypeError),
    ],
)
def test_misuse_raises_what_mindspore_does(call, error):
    with pytest.raises(error, match=r"test_gradient_operands.py:\d+: "):
        call()


def test_branches_may_mix_ranks_of_one_element():
    def function(a):
        if a > 1:
            a = a.sum()
        return a * 2

    with pytest.warns(UserWarning, match="depending on a tensor"):
        found = [ms.jit(function)(ints([n])).asnumpy() for n in (1, 2)]
    assert list(map(np.shape, found)) == [(1,), ()]


@both_modes
def test_a_parameter_keeps_its_dtype_under_numbers_and_wider_integers(wrap):
    class Net(nn.Cell):
        def __init__(self):
            super().__init__()
            self.i, self.v = Parameter(1), Parameter(X)

        def construct(self, n):
            self.i = 5
            self.i += n
            self.i /= 2
            self.v = int(n)

    net = Net()
    wrap(net)(Tensor(4))
    assert [(p.dtype, p.tolist()) for p in net.get_parameters()] == [
        (ms.int32, 4),
        (ms.float32, [4, 4]),
    ]
    with pytest.raises(TypeError):
        net.i += 1.5


@pytest.mark.parametrize(
    ("spoil", "error"),
    [(lambda d: d.half(), TypeError), (lambda d: d[None], ValueError), (lambda d: 1, TypeError)],
)
def test_check_bprop_refuses_what_would_be_fitted(spoil, error):
    class Net(nn.Identity):
        def bprop(self, x, out, dout):
            return (spoil(dout),)

    assert ms.grad(Net())(X).tolist() == [1, 1]
    ms.set_context(check_bprop=True)
    try:
        with pytest.raises(error, match="must give a gradient like"):
            ms.grad(Net())(X)
    finally:
        ms.set_context(check_bprop=False)
