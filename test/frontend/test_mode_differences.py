"""What MindSpore 2.10 does in one way in PyNative, and in another in a graph."""

import pytest

import sporec as ms
from frontend.values import plain
from sporec import Parameter, Tensor, nn, ops

pytestmark = pytest.mark.filterwarnings("error")
X, Y = Tensor([1.0, 2.0]), Tensor([3.0, 4.0])
every_gradient = ops.GradOperation(get_all=True)


@pytest.fixture(params=[ms.PYNATIVE_MODE, ms.GRAPH_MODE], ids=["pynative", "graph"])
def is_graph(request):
    ms.set_context(mode=request.param)
    yield request.param == ms.GRAPH_MODE
    ms.set_context(mode=ms.PYNATIVE_MODE)


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.p, self.q = Parameter([2.0, 3.0]), Parameter([5.0, 7.0])

    def construct(self, x):
        return x * self.p + self.q


def cell(construct):
    return type("Net", (Net,), {"construct": construct})()


def product(pair, y):
    return pair[0] * pair[1] * y


def test_a_local_name_assigns_a_parameter_only_in_a_graph(is_graph):
    def construct(self, x):
        out = self.p
        out *= x
        self.q += x
        return out + self.p

    net = cell(construct)
    assert net(X).tolist() == ([4, 12] if is_graph else [4, 9])
    assert (net.p.tolist(), net.q.tolist()) == ([2, 6] if is_graph else [2, 3], [6, 9])


def test_a_parameter_takes_the_value_of_another_in_a_graph(is_graph):
    def construct(self, x):
        self.p = self.q
        self.q += x
        return self.p * x

    net = cell(construct)
    assert plain([net(X), net(X)]) == (([5, 14], [6, 18]) if is_graph else ([6, 18], [7, 22]))
    assert (net.p is net.q) != is_graph


def test_a_parameter_takes_the_value_of_another_in_a_branch():
    def construct(self, x):
        if x.sum() > 5:
            self.p = self.q
        return self.p * x

    compiled = ms.jit(cell(construct))
    assert plain([compiled(x) for x in (X, Y, X)]) == ([2, 6], [15, 28], [5, 14])


def test_a_frozen_weight_has_a_gradient_only_in_a_graph(is_graph):
    net = Net()
    gradient = ms.grad(net, None, net.trainable_params())
    net.p.requires_grad = False
    assert plain(gradient(X)) == ([1, 2] if is_graph else [0, 0], [1, 1])
    net.p.requires_grad = True
    assert plain(gradient(X)) == ([1, 2], [1, 1])


def test_freezing_stops_a_pynative_training_step():
    net = Net()
    step = nn.TrainOneStepCell(net, nn.SGD(net.trainable_params(), 1.0))
    step(X)
    net.p.requires_grad = False
    step(X)
    assert plain([net.p, net.q]) == ([1, 1], [3, 5])


def test_missing_weights_are_the_cells_only_in_pynative(is_graph):
    found = ops.GradOperation(True, True)(Net())(X)
    assert plain(found) == (([2, 3],), () if is_graph else ([1, 2], [1, 1]))


def test_a_sequence_has_a_gradient_if_a_graph_made_it(is_graph):
    made = cell(lambda self, x, y: every_gradient(product)((x, y), x))
    assert plain(made(X, Y)) == ((([3, 8], [1, 4]), [3, 8]) if is_graph else ([3, 8],))
    held = cell(lambda self, y: every_gradient(product)((X, Y), y))
    assert plain(held(X * 1)) == ([3, 8],)
    given = cell(lambda self, pair, y: every_gradient(product)(pair, y))
    assert plain(given((X, Y), X * 1)) == plain(every_gradient(product)([X, Y], X)) == ([3, 8],)


def test_a_const_arg_has_a_gradient_only_in_pynative(is_graph):
    constant, expected = Tensor(X, const_arg=True), ([1, 2],) if is_graph else ([3, 4], [1, 2])
    within = cell(lambda self, x, y: every_gradient(ops.mul)(x, y))
    for gradient in (within, every_gradient(ops.mul)):
        assert plain(gradient(constant, Y)) == expected
        assert plain(gradient(ms.mutable(constant), Y)) == ([3, 4], [1, 2])


@pytest.mark.parametrize("make", [Parameter, lambda x: Tensor(x, const_arg=True)])
def test_each_argument_that_is_passed_as_itself_gives_its_own_result(make):
    doubled = ms.jit(lambda x: x * 2)
    assert plain([doubled(make(x)) for x in (X, Y)]) == ([2, 4], [6, 8])


def test_pynative_passes_over_the_position_of_a_call_without_arguments():
    net = cell(lambda self: self.p * self.q)
    assert plain(ms.grad(net, 0, net.p)()) == ((), [5, 7])
    with pytest.raises(IndexError):
        ms.jit(ms.grad(net, 0, net.p))()
