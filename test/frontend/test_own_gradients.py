"""A Cell's own bprop, recomputation and hooks. Orders and values are MindSpore 2.10's."""

import copy
import sys

import numpy as np
import pytest

import sporec as ms
from frontend.values import plain
from sporec import Parameter, Tensor, _backends, nn, ops

pytestmark = pytest.mark.filterwarnings("error")
X, Y = Tensor([1.0, 2.0]), Tensor([3.0, 4.0])


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.w = Parameter(Tensor([2.0, 3.0]), name="w")

    def construct(self, x, y):
        return x * y * self.w


class Cubed(Net):
    """Its gradient is that of a cube."""

    def construct(self, x):
        return x * self.w

    def bprop(self, x, out, dout):
        return 3 * x * x * dout if x.sum() > 0 else dout


def test_bprop_under_every_transform(wrap):
    cell = Cubed()
    assert plain(wrap(ms.grad(cell, 0, cell.w))(X)) == ([3, 12], [0, 0])
    assert plain(wrap(ms.grad(ms.grad(cell)))(X)) == [6, 12]
    assert plain(wrap(lambda x: ms.jvp(cell, x, Y))(X)) == ([2, 6], [9, 48])
    assert plain(wrap(ms.grad(ms.vmap(cell)))(ops.stack([X, -X]))) == [[3, 12], [1, 1]]


def test_bprop_with_several_outputs_numbers_and_parameters(wrap):
    class Several(Net):
        def construct(self, x, k, y):
            return x * k, y

        def bprop(self, x, k, y, out, dout):
            return (dout[0] * k * 3, None, ops.stack([dout[1], out[1]])), {self.w: dout[0] * 5}

    cell = Several()
    gradients = wrap(ms.grad(lambda x, y: cell(x, y=y, k=2)[0], (0, 1), cell.w))(X, Y)
    assert plain(gradients) == (([6, 6], [3, 4]), [5, 5])


def test_a_bprop_that_needs_values_runs_in_each_backward_pass(wrap, capsys):
    seen = []

    class Looks(Cubed):
        def bprop(self, x, out, dout):
            seen.append(self.w.asnumpy().tolist())
            print(dout)
            return (Tensor(dout.asnumpy() * 7),)

    cell = Looks()

    @wrap
    def step(x):
        dx = ms.grad(cell)(x)
        ops.assign_add(cell.w, dx)
        return dx

    assert [plain(step(X)) for _ in range(2)] == [[7, 7]] * 2
    assert plain(wrap(cell)(X)) == [16, 34]
    assert seen == [[2, 3], [9, 10]]
    assert capsys.readouterr().out == "[1. 1.]\n" * 2


def test_a_debugger_sees_values(wrap, monkeypatch):
    seen = []
    monkeypatch.setattr(
        sys, "breakpointhook", lambda: seen.append(plain(sys._getframe(1).f_locals["dout"]))
    )

    class Stops(Cubed):
        def bprop(self, x, out, dout):
            breakpoint()
            return dout

    wrap(ms.grad(Stops()))(X)
    assert seen == [[1, 1]]


def test_a_wrong_bprop_fails_only_the_gradient(wrap):
    class Wrong(Cubed):
        def bprop(self, x, out, dout):
            return dout.sum()

    assert plain(wrap(Wrong())(X)) == [2, 6]
    with pytest.raises(ValueError, match=r"py:\d+: the bprop of Wrong must give a gradient like"):
        wrap(ms.grad(Wrong()))(X)


def test_recomputing_changes_nothing(wrap, capsys):
    class Block(nn.Cell):
        def __init__(self):
            super().__init__()
            self.dense, self.norm = nn.Dense(2, 2), nn.BatchNorm1d(2)

        def construct(self, x):
            print("once")
            return ops.tanh(self.norm(self.dense(x))).T * x

    first = Block().set_train()
    second, third = copy.deepcopy(first), copy.deepcopy(first)
    second.recompute()
    found = []
    for cell, f in [(first, first), (second, second), (third, lambda x: ms.recompute(third, x))]:
        dx, dws = wrap(ms.grad(f, 0, cell.trainable_params()))(ops.stack([X, Y * X]))
        found.append(
            np.concatenate([t.asnumpy().ravel() for t in (dx, *dws, *cell.get_parameters())])
        )
    np.testing.assert_allclose(found[1:], [found[0]] * 2, atol=1e-5)
    assert capsys.readouterr().out == "once\n" * 3
    assert "recompute" in ms.compile(ms.grad(second), ops.stack([X, Y])).ir()


def test_forward_hooks_come_and_go(wrap):
    net = Net()
    outer = wrap(nn.WithLossCell(nn.Identity(), net))
    assert plain(outer(X, Y)) == [6, 24]
    handle = net.register_forward_pre_hook(lambda cell, args: (args[0] * 2, args[1]))
    assert plain(outer(X, Y)) == [12, 48]
    with net.register_forward_hook(lambda c, args, kwargs, y: y + args[0], with_kwargs=True):
        assert plain(outer(X, Y)) == [14, 52]
    handle.remove()
    assert plain(outer(X, Y)) == [6, 24]


def logger(log, name, change=lambda *_: None):
    def hook(*args):
        log.append((name, *plain([x for x in args if not isinstance(x, nn.Cell)])))
        return change(*args)

    return hook


def test_backward_hooks_run_in_order(wrap):
    net, log = Net(), []
    net.register_backward_hook(logger(log, "cell", lambda c, dx, dy: (dx[0] * 2, dx[1])))
    net.register_backward_pre_hook(logger(log, "pre", lambda c, dy: (dy[0] * 10,)))
    net.w.register_hook(logger(log, "w", lambda dw: dw * 3))
    first, second = logger(log, "z"), logger(log, "z2", lambda dz: dz + 1)
    insert, hook = ops.InsertGradientOf(logger(log, "insert")), ops.HookBackward(logger(log, "op"))

    def f(x, y):
        z = x * 2
        z.register_hook(first)
        z.register_hook(second)
        return insert(hook(net(z, y)))

    gradient = wrap(ms.grad(f, 0, net.w))
    for _ in range(2):
        log.clear()
        gradients = gradient(X, Y)
        log.remove(("w", [60, 160]))  # it is on a branch of its own
        assert log == [
            ("insert", [1, 1]),
            ("op", ([1, 1],)),
            ("pre", ([1, 1],)),
            ("cell", ([60, 120], [40, 120]), ([10, 10],)),
            ("z", [120, 240]),
            ("z2", [120, 240]),
        ]
        assert plain(gradients) == ([242, 482], [180, 480])


def test_a_backward_hook_runs_for_each_call_even_if_no_result_needs_it(wrap):
    net, log = Net(), []
    handle = net.register_backward_hook(logger(log, "cell"))
    gradient = wrap(ms.grad(lambda x: net(x, x) + net(x, Y), None, net.w))
    assert plain(gradient(X)) == [4, 12]
    ones = ([1, 1],)
    assert sorted(log) == [("cell", ([2, 6], [2, 6]), ones), ("cell", ([6, 12], [2, 6]), ones)]
    handle.remove()
    assert plain(gradient(X)) == [4, 12]
    assert len(log) == 2


def test_backward_hooks_in_loops_maps_and_higher_orders(wrap):
    net, log = Net(), []
    net.register_backward_hook(logger(log, "cell"))

    def grow(x):
        while x.sum() < 10:
            x = net(x, ops.ones_like(x))
        return x

    assert plain(wrap(ms.grad(grow))(X)) == [4, 9]
    assert [entry[2] for entry in log] == [([1, 1],), ([2, 3],)]
    log.clear()
    rows = ops.stack([X, Y])
    wrap(ms.grad(lambda x: ms.vmap(net)(x, x) * rows))(rows)
    assert [entry[2] for entry in log] == [([1, 2],), ([3, 4],)]
    assert plain(wrap(ms.grad(ms.grad(lambda x: net(x, x))))(X)) == [4, 6]
    net.register_backward_pre_hook(lambda cell, dy: (dy[0] * 2,))
    with pytest.raises(RuntimeError, match="replaces a gradient"):
        wrap(ms.grad(ms.grad(lambda x: net(x, x) ** 2)))(X)


def test_an_inserted_gradient_is_traced(wrap):
    def f(x):
        return ops.InsertGradientOf(lambda dx: dx * dx)(x) ** 2

    assert plain(wrap(ms.grad(ms.grad(f)))(X)) == [64 * 1, 64 * 4]


def test_a_warm_step_with_new_closures_compiles_nothing(monkeypatch):
    dense, log, compiled = nn.Dense(64, 64), [], []
    dense.register_backward_hook(lambda *_: log.append("cell"))
    compile_graph = _backends.compile_graph
    monkeypatch.setattr(
        _backends, "compile_graph", lambda g, **own: compiled.append(g) or compile_graph(g, **own)
    )

    def f(x):
        y = dense(x)
        y.register_hook(lambda _: log.append("tensor"))
        return y.sum()

    for _ in range(4):
        ms.grad(f, None, dense.weight)(Tensor(np.ones((64, 64), np.float32))).asnumpy()
    assert (len(compiled), log) == (1, ["tensor", "cell"] * 4)


def test_what_runs_in_the_backward_pass_makes_no_graph_stale(wrap):
    log = []

    def note(*args):
        log.append(len(log))

    class Counts(Cubed):
        calls = 0

        def bprop(self, x, out, dout):
            self.calls += 1
            return dout

    class Everything(nn.Cell):
        def __init__(self):
            super().__init__()
            self.layers = nn.SequentialCell(nn.ReLU(), Counts())
            self.hook, self.insert = ops.HookBackward(note), ops.InsertGradientOf(note)

        def construct(self, x):
            y = ops.HookBackward(note)(self.insert(self.hook(x)))
            y.register_hook(note)
            return self.layers(y)

    net = Everything()
    weight = net.layers[1].w
    net.layers.register_backward_hook(note)
    net.layers[0].register_backward_pre_hook(note)
    weight.register_hook(note)
    gradient = wrap(ms.grad(net, 0, weight))
    for _ in range(6):  # recompiling each time would warn
        gradient(X)
    assert (len(log), net.layers[1].calls) == (6 * 7, 6)


def test_a_hook_on_an_input():
    x = Tensor(X)
    with x.register_hook(lambda dx: dx * 2):
        assert plain(ms.grad(ms.jit(ops.square))(x)) == [4, 8]
        with pytest.warns(UserWarning, match="an input has a hook"):
            assert plain(ms.jit(ms.grad(ops.square))(x)) == [4, 8]
    assert plain(ms.jit(ms.grad(ops.square))(x)) == [2, 4]
