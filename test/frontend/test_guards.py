"""A compiled graph is never stale, and is not traced again without a reason."""

import dataclasses
import types

import numpy as np
import pytest

import sporec as ms
from sporec import nn, ops

pytestmark = pytest.mark.filterwarnings("error")
config = {"scale": 2, "other": 0}
OFFSET = 1


@pytest.fixture
def graph_mode():
    ms.set_context(mode=ms.GRAPH_MODE)
    yield
    ms.set_context(mode=ms.PYNATIVE_MODE)


def shifted(x):
    return x + OFFSET


def test_globals_items_closures_and_attributes(monkeypatch):
    traces, factor, table = [], 1, np.ones(1, np.float32)
    options = types.SimpleNamespace(inner=types.SimpleNamespace(terms=[0]))

    @ms.jit
    def fn(x):
        traces.append(1)
        return shifted(x * config["scale"]) * factor * ms.Tensor(table) + sum(options.inner.terms)

    x = ms.Tensor([1.0])
    assert fn(x).item() == 3
    monkeypatch.setitem(config, "other", 1)
    assert (fn(x).item(), len(traces)) == (3, 1)
    monkeypatch.setitem(config, "scale", 5)
    assert fn(x).item() == 6
    monkeypatch.setitem(globals(), "OFFSET", 2)
    assert fn(x).item() == 7
    factor = 10
    assert fn(x).item() == 70
    table[0] = 2
    assert fn(x).item() == 140
    options.inner.terms.append(3)
    assert (fn(x).item(), fn(x).item(), len(traces)) == (143, 143, 6)


class Scaled(nn.Cell):
    def __init__(self):
        super().__init__()
        self.body = nn.SequentialCell([nn.LeakyReLU(0.5)])
        self.by, self.mask, self.traces = 2, ms.Tensor([1.0]), 0

    def construct(self, x):
        self.traces += 1
        return self.body(x) * self.mask * (self.by if self.training else 1)


def test_cells(graph_mode):
    net, x = Scaled(), ms.Tensor([-1.0])
    outer = nn.SequentialCell([net])
    for _ in range(6):
        assert [outer.set_train(mode)(x).item() for mode in (False, True)] == [-0.5, -1]
        net.epoch, net.mask[0] = object(), 1
    assert net.traces == 2
    net.by = 4
    assert outer(x).item() == -2
    net.body[0].alpha = 0.25
    assert outer(x).item() == -1
    net.mask[0] = 3
    assert outer(x).item() == -3
    net.mask = ms.Tensor([5.0])
    assert outer(x).item() == -5
    net.body.append(nn.ReLU())
    assert outer(x).item() == 0


def test_freezing_a_parameter():
    net = nn.Dense(2, 1)

    @ms.jit
    def gradients(x):
        return ms.grad(net, None, net.trainable_params())(x)

    assert len(gradients(ops.ones((1, 2)))) == 2
    net.bias.requires_grad = False
    assert len(gradients(ops.ones((1, 2)))) == 1


def test_a_tensor_that_python_read():
    count = ms.Tensor([2])
    fn = ms.jit(lambda x: x[: count.asnumpy()[0]])
    assert fn(ops.ones(5)).shape == (2,)
    count[0] = 3
    assert fn(ops.ones(5)).shape == (3,)


@dataclasses.dataclass
class Batch:
    data: object
    scale: float


def test_dataclasses_go_in_and_out():
    traces = []
    fn = ms.jit(lambda batch: traces.append(1) or Batch(batch.data * batch.scale, 1.0))
    results = [fn(Batch(ms.Tensor(x), by)).data.item() for x, by in [(1.0, 2), (2.0, 2), (2.0, 3)]]
    assert (results, len(traces)) == ([2, 4, 6], 2)


class Counting(nn.Cell):
    def __init__(self):
        super().__init__()
        self.step = 0

    def construct(self, x):
        self.step += 1
        return x * self.step


def test_repeated_recompiling_warns_once_and_names_the_value(graph_mode):
    net = Counting()
    with pytest.warns(UserWarning, match=r"self\.step changed from \d+ to \d+") as caught:
        assert [net(ms.Tensor(1.0)).item() for _ in range(8)] == list(range(1, 9))
    assert len(caught) == 1 and caught[0].filename == __file__


@pytest.mark.parametrize(
    ("arguments", "change"),
    [
        (lambda n: (ops.ones(n), 1), r"'x' changed from float32\[4\] to float32\[5\]"),
        (lambda n: (ops.ones(1), n), r"'by' changed from 4 to 5"),
    ],
)
def test_changing_arguments_are_named(arguments, change):
    fn = ms.jit(lambda x, by: x * by)
    with pytest.warns(UserWarning, match=change) as caught:
        for n in range(1, 8):
            fn(*arguments(n))
    assert len(caught) == 1


def test_a_tensor_stored_in_python_gets_its_value_at_each_call():
    kept = types.SimpleNamespace(state=ms.Tensor(1.0), history=[])

    @ms.jit
    def step(x):
        kept.state = kept.state * x
        kept.history.append(x + 1)

    with pytest.warns(UserWarning, match="stores a tensor"):
        for x in (1.0, 2.0, 3.0, 4.0, 5.0):
            step(ms.Tensor(x))
    assert (kept.state.item(), [x.item() for x in kept.history]) == (120, [2, 3, 4, 5, 6])


def test_a_list_argument_that_is_changed():
    found = []
    with pytest.warns(UserWarning, match="changes a list"):
        ms.jit(lambda x, out: out.append(x * 2))(ms.Tensor(1.0), found)
    assert [x.item() for x in found] == [2]


def test_random_numbers_from_python_warn():
    with pytest.warns(UserWarning, match=r"numpy\.random\.rand, which runs only when"):
        ms.jit(lambda x: x * np.random.rand())(ms.Tensor(1.0))
