"""Lazy execution, tracing, gradients and executables."""

import inspect

import numpy as np
import pytest

import sporec as ms
import sporec_passes
import sporec_runtime
from sporec import nn, ops


@pytest.fixture
def compilations(monkeypatch):
    (ms.Tensor(1.0) + 1).item()  # runs whatever earlier tests left pending
    made, compile_module = [], sporec_passes.compile_module

    def counted(module, target):
        made.append(compile_module(module, target))
        return made[-1]

    monkeypatch.setattr(sporec_passes, "compile_module", counted)
    return made


class Accumulate(nn.Cell):
    def __init__(self, start=(1.0, 2.0)):
        super().__init__()
        self.total = ms.Parameter(start)
        self.factor = 1

    def construct(self, x):
        before = self.total * self.factor
        if self.training:
            ops.assign(self.total, self.total + x)
        return before, self.total * self.factor


def lists(tensors):
    return [x.tolist() for x in tensors]


def test_assignments_take_effect_in_program_order(mode):
    net, x = Accumulate().set_train(), ms.Tensor([10.0, 20.0])
    first, second = net(x), net(x)
    assert lists(first + second) == [[1, 2], [11, 22], [11, 22], [21, 42]]
    assert net.total.tolist() == [21, 42]


def test_an_update_leaves_other_holders_of_the_value_alone(mode):
    net, x = Accumulate().set_train(), ms.Tensor([10.0, 20.0])
    net.total.set_data(x)
    net(x)
    snapshot, pending = net.total.value(), net.total + 1
    net(x)
    assert lists([net.total, x, snapshot, pending]) == [[30, 60], [10, 20], [20, 40], [21, 41]]


def test_parameters_can_be_swapped():
    a, b = ms.Parameter([1.0, 2.0]), ms.Parameter([3.0, 4.0])

    def swap():
        old = a.value()
        ops.assign(a, b)
        ops.assign(b, old)

    ms.jit(swap)()
    assert lists([a, b]) == [[3, 4], [1, 2]]
    swap()
    assert lists([a, b]) == [[1, 2], [3, 4]]


def test_changes_to_a_cell_are_seen(mode):
    net, x = Accumulate(), ms.Tensor([10.0, 20.0])
    assert net(x)[1].tolist() == [1, 2]
    net.total.set_data(ms.Tensor([3.0, 4.0]))
    assert net(x)[1].tolist() == [3, 4]
    assert net.set_train()(x)[1].tolist() == [13, 24]
    net.set_train(False).factor = 2
    assert net(x)[1].tolist() == [26, 48]


def test_jit_runs_the_python_once_for_each_signature():
    seen = []

    @ms.jit
    def scale(x, by):
        seen.append((x.shape, by))
        return {"y": x * by}

    for data, by in [([1.0], 2), ([2.0], 2), ([2.0], 3), ([1.0, 2.0], 3), ([3.0], 2)]:
        assert scale(ms.Tensor(data), by=by)["y"].tolist() == [by * x for x in data]
        Accumulate()  # making an unrelated Cell outdates nothing
    assert seen == [((1,), 2), ((1,), 3), ((2,), 3)]


def test_a_pynative_training_step_is_one_graph(compilations):
    weight, x = ms.Parameter(ops.arange(2000.0)), ms.Tensor([1.0] * 2000)
    expected = weight.asnumpy()
    gradient = ms.grad(lambda: ops.sum(weight * weight * x), None, weight)
    for rate in (0.1, 0.2, 0.3):
        ops.assign(weight, weight - rate * gradient())
        expected -= rate * 2 * expected
    np.testing.assert_allclose(weight.asnumpy(), expected, rtol=1e-6)
    assert len(compilations) == 1


@pytest.mark.parametrize("wrap", [lambda f: f, ms.jit], ids=["eager", "jit"])
def test_gradients_of_inputs_and_weights(wrap):
    weight, unused = ms.Parameter(3.0), ms.Parameter([1.0])
    fn = ms.value_and_grad(lambda x, y: (x * y * y * weight, x), (0, 1), [weight, unused], True)
    x = ms.Tensor(2.0)
    outputs, (of_inputs, of_weights) = wrap(fn)(x, x)
    assert [lists(t) for t in (outputs, of_inputs, of_weights)] == [[24, 2], [12, 24], [8, [0]]]


def test_nested_gradients():
    x, weight = ms.Tensor(2.0), ms.Parameter(2.0)
    assert ms.grad(ms.grad(lambda x: x * x * x))(x).item() == 12
    assert ms.grad(lambda x: x * ms.grad(lambda y: x + y)(x))(x).item() == 1
    inner = ms.grad(lambda: weight * weight * weight, None, weight)
    assert ms.grad(lambda: inner() * weight, None, weight)().item() == 36


def test_reading_a_value_under_grad_keeps_the_gradient_and_repeats_no_effect():
    calls = ms.Parameter(0.0)

    def fn(x):
        ops.assign(calls, calls + 1)
        y = x * x
        return y * x if y > 1 and calls == 1 else y

    assert (ms.grad(fn)(ms.Tensor(2.0)).item(), calls.item()) == (12, 1)


def test_a_type_error_names_the_line_and_the_operands():
    a = ms.Tensor(np.ones((2, 3), np.float32))
    line = inspect.currentframe().f_lineno + 2
    with pytest.raises(ValueError, match=rf"test_core_execution.py:{line}: (?i:matmul).*2, 3"):
        ops.matmul(a, a)


def test_an_executable_runs_and_saves(tmp_path):
    net, x = Accumulate().set_train(), np.array([10, 20], np.float32)
    exe = ms.compile(net, x)
    assert net.total.tolist() == [1, 2]
    assert "ms.add" in exe.ir() and 'ms.parameter = "total"' in exe.ir()
    assert lists(exe(x)) == [[1, 2], [11, 22]]
    exe.save(tmp_path / "model.spx")
    assert lists(sporec_runtime.load(tmp_path / "model.spx")(x)) == [[11, 22], [21, 42]]
    with pytest.raises(ValueError, match=r"input 0 was compiled as float32\[2\], got float32\[1\]"):
        exe(x[:1])
    with pytest.raises(ValueError, match="'tpu'"):
        ms.compile(net, x, target="tpu")
