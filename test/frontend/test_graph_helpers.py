"""Control flow as ops, the helpers around graphs, and the small ops and methods beside them."""

import operator

import numpy as np
import pytest

import sporec as ms
from sporec import Tensor, nn, ops
from sporec.ops import functional as F

X = np.arange(6, dtype=np.float32).reshape(2, 3)
ROW = np.full((1, 3), 9, np.float32)


@pytest.fixture(params=["eager", "jit"])
def mode(request):
    return ms.jit(fullgraph=True) if request.param == "jit" else lambda function: function


def same(actual, expected):
    np.testing.assert_array_equal(actual.asnumpy(), expected, strict=True)


def test_while_loop_and_its_gradient(mode):
    def grown(x):
        return ops.WhileLoop()(lambda s: s[0] < 50, lambda s: (s[0] * x, s[1] + 1), (x, 0))

    both = mode(lambda x: (*grown(x), ms.grad(lambda x: grown(x)[0])(x)))
    assert [float(y) for y in both(Tensor(3.0))] == [81, 3, 108]
    assert [float(y) for y in both(Tensor(60.0))] == [60, 0, 1]


def test_fori_loop_and_scan(mode):
    total = ms.Parameter(Tensor(0.0))

    def step(i, value):
        ops.assign_add(total, 1.0)
        return value + i

    @mode
    def loops(x, n):
        loop = ops.ForiLoop()
        carry, seen = ops.Scan()(lambda c, item: (c * item, c), x, [2, 3])
        return loop(1, n, step, x), loop(0, 4, step, x, False), loop(0, 2, step, x), carry, *seen

    assert [float(y) for y in loops(Tensor(1.0), Tensor(5))] == [11, 7, 2, 6, 1, 2]
    assert float(total) == 10
    assert float(loops(Tensor(1.0), Tensor(0))[0]) == 1


def test_a_loop_that_is_not_unrolled_is_one_op():
    def summed(x):
        return ops.ForiLoop()(0, 10**6, lambda i, value: value + i, x, unroll=False)

    assert int(ms.jit(summed, fullgraph=True)(Tensor(0))) == sum(range(10**6))


def test_switches(mode):
    @mode
    def chosen(x, i):
        function = F.switch(i > 0, lambda: x + 1, lambda: x * 5)
        return function(), F.switch_layer(i, (ops.neg, ops.square))(x), F.switch(i > 0, x, -x)

    assert [float(y) for y in chosen(Tensor(3.0), Tensor(0, ms.int32))] == [15, -3, -3]
    assert [float(y) for y in chosen(Tensor(3.0), Tensor(1, ms.int32))] == [4, 9, 3]


class Scaled(nn.Cell):
    def __init__(self, scale):
        super().__init__()
        self.weight = ms.Parameter(Tensor(scale))
        self.negates = False

    def construct(self, x):
        return -x * self.weight if self.negates else x * self.weight


def test_cell_dict_and_flags_are_guarded(mode):
    cells = nn.CellDict({"a": Scaled(2.0)})
    run = mode(lambda x: sum(cell(x) for cell in cells.values()) + cells["a"](x))
    assert float(run(Tensor(1.0))) == 4
    cells["b"] = Scaled(3.0)
    assert float(run(Tensor(1.0))) == 7
    assert [p.name for p in cells.get_parameters()] == ["a.weight", "b.weight"]
    cells.add_flags_recursive(negates=True, defer_inline=True)
    assert float(run(Tensor(1.0))) == -7
    cells.pop("b")
    assert float(run(Tensor(1.0))) == -4
    cells.update([("a", Scaled(5.0))])
    assert float(run(Tensor(1.0))) == 10


def test_compile_traces_once_and_runs_nothing():
    traces = []

    class Counter(Scaled):
        def construct(self, x):
            traces.append(1)
            ops.assign_add(self.weight, x)
            return self.weight + 0

    net = Counter(0.0)
    net.set_jit_config(ms.JitConfig(jit_level="O1"))
    net.compile(Tensor(1.0))
    assert float(net.weight) == 0
    assert [float(net.compile_and_run(Tensor(2.0))) for _ in range(2)] == [2, 4]
    assert len(traces) == 1


def test_gradient_cells(mode):
    net = Scaled(2.0)
    both = nn.ForwardValueAndGrad(net, net.trainable_params(), True, True, True)
    value, ((of_input,), (of_weight,)) = mode(both)(Tensor(3.0), Tensor(10.0))
    assert [float(y) for y in (value, of_input, of_weight)] == [6, 20, 30]
    assert float(mode(nn.WithGradCell(net, sens=Tensor(2.0)))(Tensor(3.0))[0]) == 6
    assert float(mode(nn.WithGradCell(net, nn.MSELoss()))(Tensor(3.0), Tensor(1.0))[0]) == 30


def test_a_primitive_checks_its_inputs(mode):
    class Twice(ops.PrimitiveWithCheck):
        def check_shape(self, shape):
            if len(shape) != 2:
                raise ValueError("needs a matrix")

        def __call__(self, x):
            return x * 2

    twice = mode(ops.add_flags(lambda x: Twice()(x + 0), core=True))
    same(twice(Tensor(X)), X * 2)
    with pytest.raises(ValueError, match="needs a matrix"):
        twice(Tensor(1.0))


def test_queries(mode):
    @mode
    def asked(x):
        kinds = [str(F.typeof(value)) for value in (x, x.sum().item(), [1])]
        return ops.rank(x), ops.Size()(x), F.dtype(x), ops.is_tensor(x[0, 0].item()), *kinds

    expected = (2, 6, ms.float32, False, "Tensor[Float32]", "Float32", "List[Int64]")
    assert asked(Tensor(X)) == expected


def indices(*values):
    return Tensor(list(values))


def floats(*rows):
    return np.array(rows, np.float32)


CASES = {
    "eye": (lambda x: ops.eye(2, 3) * x, np.eye(2, 3, dtype=np.float32) * X),
    "sign": (lambda x: ops.Sign()(x - 2), np.sign(X - 2)),
    "round": (lambda x: ops.round(x - 2.5), np.round(X - 2.5)),
    "round between halves": (lambda x: (x * 0.7 - 2).round(), np.round(X * 0.7 - 2)),
    "shape": (lambda x: ops.TensorShape()(ops.identity(x)), np.array([2, 3])),
    "scalar": (lambda x: ops.scalar_to_tensor(int(x.sum())), np.float32(15)),
    "tuple": (lambda x: ops.tuple_to_array((1, int(x.sum()))), np.array([1, 15], np.int32)),
    "div": (lambda x: F.tensor_div(F.reduce_sum(x.int(), 1), 2), np.array([1, 6], np.int32)),
    "hyper_add": (lambda x: ops.hyper_add((x, (x,)), (1, (x,)))[1][0], X * 2),
    "rows": (lambda x: ops.inplace_update(x, Tensor(ROW), 0) - x, floats([9, 8, 7], [0, 0, 0])),
    "sub": (lambda x: ops.InplaceSub((1,))(x, Tensor(ROW)), floats([0, 1, 2], [-6, -5, -4])),
    "bool": (lambda x: x.bool(), X != 0),
    "where": (lambda x: x.select(x > 2, 0.0), X * (X > 2)),
    "itemset": (lambda x: x.itemset(4, 9).itemset((0, 1), 7), floats([0, 7, 2], [3, 9, 5])),
    "index_put": (
        lambda x: x.index_put([indices(0, 0), indices(1, 1)], Tensor([5.0]), True) - x,
        floats([0, 10, 0], [0, 0, 0]),
    ),
    "index_put_": (
        lambda x: (x.index_put_([indices(0)], Tensor([5.0])), x)[1],
        floats([5, 5, 5], [3, 4, 5]),
    ),
    "scatter_": (
        lambda x: (x.scatter_(1, indices([1], [2]), 3.0, reduce="multiply"), x)[1],
        floats([0, 3, 2], [3, 4, 15]),
    ),
    "scatter_add_": (
        lambda x: (x.scatter_add_(1, indices([0], [2]), x + 1), x)[1],
        floats([1, 1, 2], [3, 4, 9]),
    ),
    "index_add_": (
        lambda x: (x.index_add_(0, indices(1, 1), x + 0, alpha=2), x)[1],
        floats([0, 1, 2], [9, 14, 19]),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_values(mode, name):
    function, expected = CASES[name]
    same(mode(function)(Tensor(X)), expected)


VIEWS = {
    "t": (lambda x: x.t(), lambda a: a.T),
    "one row's t": (lambda x: x[:1].t(), lambda a: a[:1].T),
    "view_as": (lambda x: x.view_as(ops.ones((3, 2))), lambda a: a.reshape(3, 2)),
    "select": (lambda x: x.select(1, -1), lambda a: a[:, -1]),
    "diagonal": (lambda x: x.diagonal(1), lambda a: a.ravel()[1::4]),
    "split": (lambda x: x.split([1, 2], 1)[1], lambda a: a[:, 1:]),
    "whole split": (lambda x: ops.Split(0, 1)(x)[0], lambda a: a[:]),
    "chunk": (lambda x: x.chunk(2)[1], lambda a: a[1:]),
    "unbind": (lambda x: x.unbind(-1)[2], lambda a: a[:, 2]),
}


@pytest.mark.parametrize("name", VIEWS)
def test_views_share_writes(mode, name):
    ours, numpys = VIEWS[name]

    @mode
    def written(x):
        view = ours(x)
        view.mul_(2)
        x.add_(1)
        return x, view, view.is_contiguous()

    array = X.copy()
    view = numpys(array)
    view *= 2
    array += 1
    base, seen, is_contiguous = written(Tensor(X))
    same(base, array)
    same(seen, view)
    assert is_contiguous == view.flags.c_contiguous


def test_an_expanded_tensor_follows_its_base(mode):
    @mode
    def expanded(x):
        view = x.expand(2, -1, 3)
        x.add_(1)
        return view

    same(expanded(Tensor(X)), np.broadcast_to(X + 1, (2, 2, 3)))


@pytest.mark.parametrize(("offset", "axes"), [(-1, (0, 1)), (1, (2, 0)), (5, (1, 2))])
def test_diagonal(offset, axes):
    array = np.arange(24).reshape(2, 3, 4)
    same(Tensor(array).diagonal(offset, *axes), array.diagonal(offset, *axes))


@pytest.mark.parametrize("divide", [operator.truediv, operator.floordiv, operator.mod])
def test_a_number_is_not_divided_by_zero(mode, divide):
    divided = mode(lambda x: divide(7, x.item()))
    assert divided(Tensor(2)) == divide(7, 2)
    with pytest.raises(ZeroDivisionError):
        divided(Tensor(0))
    with pytest.raises(ZeroDivisionError):
        mode(lambda x: divide(x.item(), 0.0))(Tensor(2))


def test_a_division_by_zero_can_be_avoided_or_caught():
    def caught(x):
        try:
            return 1 / x.item()
        except ZeroDivisionError:
            return -1

    assert ms.jit(lambda x: 1 / x.item() if x else -1.0, fullgraph=True)(Tensor(0)) == -1
    with pytest.warns(Warning, match="division by zero"):
        assert ms.jit(caught)(Tensor(0)) == -1


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: nn.ReLU().to_float(ms.int32), ValueError),
        (lambda: ms.JitConfig(jit_level="O9"), ValueError),
        (lambda: nn.CellDict({"keys": nn.ReLU()}), KeyError),
        (lambda: nn.CellDict({"a": 1}), TypeError),
        (lambda: Tensor(1, ms.int_), TypeError),
        (lambda: ops.ForiLoop()(0, 1.5, operator.add, 0), TypeError),
        (lambda: ops.Scan()(divmod, 0, None), TypeError),
        (lambda: ops.eye(-1), ValueError),
        (lambda: ops.scalar_to_tensor((1, 2)), TypeError),
        (lambda: ops.inplace_add(Tensor(X), Tensor(ROW), -1), ValueError),
        (lambda: Tensor(X).expand(2, 2, 3).add_(1), RuntimeError),
        (lambda: Tensor(X).itemset(0, 1, 9), ValueError),
    ],
)
def test_bad_input(call, error):
    with pytest.raises(error):
        call()
