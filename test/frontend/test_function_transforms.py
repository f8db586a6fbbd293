"""Function transforms and their options. The tables hold what MindSpore 2.10 gives."""

import copy

import numpy as np
import pytest

import sporec as ms
from frontend.values import plain
from sporec import Parameter, Tensor, nn, ops
from sporec.ops import composite as C

pytestmark = pytest.mark.filterwarnings("error")
X, Y = Tensor([1.0, 2.0]), Tensor([3.0, 4.0])


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.w = Parameter(Tensor([2.0, 3.0]), name="w")

    def construct(self, x, y):
        return x * y * self.w


def two(x, y):
    return x * y, x + 2 * y


def three(x):
    return x * x, x + 1, x


def diagonal(a, b):
    return [[a, 0], [0, b]]


JACOBIANS = (diagonal(3, 4), diagonal(1, 2)), (diagonal(1, 1), diagonal(2, 2))
RECORDED = [
    (lambda n, x, y: C.GradOperation()(n)(x, y), [6, 12]),
    (lambda n, x, y: C.GradOperation("g", True)(lambda a, k: a * k)(x, 2), ([2, 2],)),
    (lambda n, x, y: C.GradOperation()(lambda k, a: a * k)(2, x), ()),
    (
        lambda n, x, y: C.GradOperation()(lambda k: k[0] * k[1])(ms.mutable((x, y))),
        ([3, 4], [1, 2]),
    ),
    (lambda n, x, y: C.GradOperation(get_by_list=True)(n, n.w)(x, y), [3, 8]),
    (lambda n, x, y: C.GradOperation(True, True)(n, [n.w])(x, y=y), (([6, 12], [2, 6]), ([3, 8],))),
    (lambda n, x, y: ms.grad(n, (0, 1))(x, y=y), ([6, 12], [2, 6])),
    (lambda n, x, y: C.GradOperation(True, False, True)(n)(x, y, sens=y), ([18, 48], [6, 24])),
    (lambda n, x, y: ms.grad(n, 0, [n.w], return_ids=True)(x, y), ((0, [6, 12]), (("w", [3, 8]),))),
    (lambda n, x, y: ms.get_grad(ms.grad(n, 0, [n.w], return_ids=True)(x, y), n.w), [3, 8]),
    (lambda n, x, y: ms.grad(ops.mul, (0, 1), sens_param=True)(x, y, y), ([9, 16], [3, 8])),
    (lambda n, x, y: ms.jvp(three, x, y, True), ([1, 4], [6, 16], ([2, 3], [1, 2]))),
    (lambda n, x, y: ms.vjp(lambda a: three(a)[:2], x)[1](y, y), ([9, 20],)),
    (lambda n, x, y: ms.vjp(two, x, y, has_aux=True)[::2], ([3, 8], [7, 10])),
    (lambda n, x, y: ms.vjp(n, x, y, weights=n.w)[1](y), (([18, 48], [6, 24]), [9, 32])),
    (lambda n, x, y: ms.jacrev(two, (0, 1))(x, y), JACOBIANS),
    (lambda n, x, y: ms.jacfwd(two, (0, 1))(x, y), JACOBIANS),
    (lambda n, x, y: ms.jacrev(two, 0, True)(x, y), (diagonal(3, 4), [7, 10])),
    (lambda n, x, y: nn.Jvp(n)(x, y, (x, y)), ([6, 24], [12, 48])),
    (lambda n, x, y: nn.Vjp(n)(x, y, y), ([6, 24], ([18, 48], [6, 24]))),
    (lambda n, x, y: C.HyperMap()(ops.mul, (x, [x, y]), (x, [y, y])), ([1, 4], ([3, 8], [9, 16]))),
    (lambda n, x, y: C.Map(ops.Partial()(ops.mul, x))([x, y]), ([1, 4], [3, 8])),
]


@pytest.mark.parametrize(("call", "expected"), RECORDED)
def test_results_nest_as_in_mindspore(wrap, call, expected):
    assert plain(wrap(call)(Net(), X, Y)) == expected


def test_hessians_agree(wrap):
    def f(x):
        return (x[0] * x[1] ** 2).sum()

    x = Tensor([[1.0, 2.0], [3.0, 4.0]])
    expected = np.zeros((2, 2, 2, 2))
    for j, (a, b) in enumerate(x.asnumpy().T):
        expected[:, j, :, j] = [[0, 2 * b], [2 * b, 2 * a]]
    for outer, inner in [(ms.jacfwd, ms.jacrev), (ms.jacrev, ms.jacfwd), (ms.jacrev, ms.grad)]:
        np.testing.assert_allclose(wrap(outer(inner(f)))(x).asnumpy(), expected)
    batched = wrap(ms.vmap(ms.jacrev(ops.square)))(x)
    assert plain(batched) == [diagonal(2, 4), diagonal(6, 8)]


def test_a_pullback_outlives_updates(wrap):
    net = Net()
    result, pullback = ms.vjp(wrap(net), X, Y)
    for _ in range(2):
        ops.assign_add(net.w, Y)
        assert plain(net.w) != [2, 3]
        assert plain(pullback(Y)) == ([18, 48], [6, 24])
    assert plain(result) == [6, 24]


def test_an_ensemble(wrap):
    cells = nn.CellList([Net(), Net()])
    cells[1].w.set_data(1.0)
    batch = ops.stack([X, Y])
    assert plain(wrap(ms.vmap(cells, (0, None)))(batch, Y)) == [[6, 24], [9, 16]]
    gradient = ms.grad(ms.vmap(cells, None), None, cells.trainable_params())
    assert plain(wrap(gradient)(X, Y)) == ([3, 8], [3, 8])


def test_dispatch_by_type(wrap):
    scale = C.MultitypeFuncGraph("scale")
    scale.register("Number", "Tensor")(lambda k, x: k * x)
    scale.register("Tensor", "Tensor")(lambda k, x: x if k.sum() > 0 else -x)
    apply = wrap(lambda k, xs: C.HyperMap()(ops.partial(scale, k), xs))
    assert plain(apply(ms.mutable(2), (X, Y))) == ([2, 4], [6, 8])
    assert plain(apply(-X, (X, Y))) == ([-1, -2], [-3, -4])
    with pytest.raises(ValueError, match=r"py:\d+: scale has no function for \(str, Tensor\)"):
        apply("a", (X,))
    scale.register("String", "Tensor")(lambda k, x: x)
    assert plain(apply("a", (X,))) == ([1, 2],)


def test_no_grad(wrap):
    net = Net()

    def f(x):
        with ms._no_grad():
            square, view = x * x, x[::-1]
            ops.assign(net.w, net.w * 1)
            if x.sum() > 0:
                square = square * net.w
        return square * x + view + net.w + ms._no_grad()(net)(x, x)

    assert plain(wrap(ms.grad(f, 0, net.w))(X)) == ([2, 12], [1, 1])


def test_mutable_numbers_and_constexpr_trace_once():
    seen = []

    @ops.constexpr
    def doubled(shape):
        seen.append(shape)
        return 2 * shape[0]

    f = ms.jit(lambda x, k: x * k["a"][0] + doubled(x.shape))
    for k in range(6):
        assert plain(f(X, ms.mutable({"a": [k + 0.5]}))) == [k + 4.5, 2 * k + 5]
    assert seen == [(2,)]


def test_jit_on_methods_cells_and_classes():
    @ms.jit_class
    class Settings:
        scale = 2

    @ms.jit(capture_mode="trace", fullgraph=True)
    class Whole(Net):
        def construct(self, x):
            return self.helper(x) if x.sum() > 0 else x

        @ms.ms_function
        def helper(self, x):
            return x * self.w * Settings().scale

    for _ in range(6):
        assert plain(Whole()(X)) == plain(Whole().helper(X)) == [4, 12]
    assert plain(ms.jit(Whole())(-X)) == [-1, -2]


def test_fullgraph_refuses_each_time():
    f = ms.jit(lambda x: x.asnumpy(), fullgraph=True)
    for _ in range(2):
        with pytest.raises(RuntimeError, match=r"py:\d+: .*fullgraph=True"):
            f(X)


def test_declared_inputs(wrap):
    cell, open_rows = nn.ReLU(), Tensor(shape=[None, 2], dtype=ms.float32)
    assert cell.get_inputs() is None
    cell.set_inputs(open_rows)
    assert copy.deepcopy(cell).get_inputs()[0].shape == (-1, 2)
    for f in (cell, ms.jit(lambda x: x * 1, input_signature=open_rows)):
        for rows in range(1, 7):
            assert f(ops.ones((rows, 2))).shape == (rows, 2)
        with pytest.raises(ValueError, match=r"declared float32\[None, 2\], got float32\[2\]"):
            wrap(f)(X)
        with pytest.raises(TypeError, match="got int32"):
            wrap(f)(ops.ones((1, 2), ms.int32))


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: C.GradOperation(1), TypeError),
        (lambda: C.HyperMap()(ops.mul, (X,), (Y, Y)), ValueError),
        (lambda: C.MultitypeFuncGraph("f").register("Foo"), RuntimeError),
        (lambda: ms.get_grad(((0, X),), 1), RuntimeError),
        (lambda: ms.mutable("a"), TypeError),
        (lambda: ms.mutable(1, True), TypeError),
        (lambda: ms.jit(two, capture_mode="x"), ValueError),
        (lambda: ms.jit_class(Net), TypeError),
        (lambda: ms.jvp(two, (X, Y), X), ValueError),
        (lambda: Net().set_inputs(X, X, X), ValueError),
        (lambda: Tensor(shape=[None], dtype=ms.float32) + 1, ValueError),
    ],
)
def test_errors_name_the_line(call, error):
    with pytest.raises(error, match=r"^\S*test_function_transforms.py:\d+: [^\n]*$"):
        call()


@pytest.mark.parametrize("transform", [ms.grad, lambda f: ms.vmap(ms.grad(f)), ms.jacrev])
def test_a_transformed_cell_is_guarded(transform):
    class Scaled(nn.Cell):
        factor = 2

        def construct(self, x):
            return x * self.factor

    cell = Scaled()
    compiled = ms.jit(transform(cell))
    before = compiled(X)
    cell.factor = 4
    assert plain(compiled(X)) == plain(before * 2)
