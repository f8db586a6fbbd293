"""Whole models, as they are trained, edited, saved and misused."""

import subprocess
import sys

import numpy as np
import pytest

import sporec as ms
from contexts import context
from sporec import nn, ops

RNG = np.random.default_rng(0)
IMAGES = RNG.standard_normal((4, 2, 4, 4), np.float32)
LABELS = np.array([0, 2, 1, 2], np.int32)
DEPLOYED = """
import sys
import numpy as np

for name in ["torch_mlir", "llvmlite", "sporec"]:
    sys.modules[name] = None
import sporec_runtime

infer, train = sporec_runtime.load("infer.spx"), sporec_runtime.load("train.spx")
x, y = np.load("x.npy"), np.load("y.npy")
np.savez("results.npz", logits=infer(x), losses=[train(x, y) for _ in range(3)])
"""


@pytest.fixture(autouse=True)
def _restore_mode():
    with context(mode=ms.get_context("mode")):
        yield


def model():
    ms.set_seed(1)
    layers = [nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.Tanh(), nn.Flatten(), nn.Dense(48, 3)]
    net = nn.SequentialCell(layers)
    loss = nn.WithLossCell(net, nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean"))
    return net, nn.TrainOneStepCell(loss, nn.Adam(net.trainable_params(), 0.01))


def inferred(net):
    """The logits of `model` by numpy, from its current parameters."""
    conv, norm, _, _, dense = net
    padded = np.pad(IMAGES, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    y = np.einsum("nchwij,ocij->nhwo", windows, conv.weight.asnumpy())
    y = (y - norm.moving_mean.asnumpy()) / np.sqrt(norm.moving_variance.asnumpy() + 1e-5)
    y = np.tanh(y * norm.gamma.asnumpy() + norm.beta.asnumpy()).transpose(0, 3, 1, 2)
    return y.reshape(4, -1) @ dense.weight.asnumpy().T + dense.bias.asnumpy()


def close(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)


def test_modes_agree_and_inference_follows_every_change_of_weights():
    x, y, losses = ms.Tensor(IMAGES), ms.Tensor(LABELS), []
    for mode in (ms.GRAPH_MODE, ms.PYNATIVE_MODE):
        ms.set_context(mode=mode)
        net, step = model()
        exe = ms.compile(net, x)
        losses.append([])
        for number in range(4):
            held, before = net[0].weight.value(), net[0].weight.asnumpy()
            losses[-1].append(step.set_train()(x, y).item())
            np.testing.assert_array_equal(held.asnumpy(), before)
            net.set_train(False)
            close(net(x).asnumpy(), inferred(net))
            close(exe(x).asnumpy(), inferred(net))
            changed = (net[0].weight, net[1].moving_variance, net[4].weight, net[1].gamma)[number]
            changed.set_data(changed.asnumpy() * 1.5)
            close(net(x).asnumpy(), inferred(net))
            close(exe(x).asnumpy(), inferred(net))
    close(*losses)


def test_saved_models_run_without_the_compiler(tmp_path):
    ms.set_context(mode=ms.GRAPH_MODE)
    net, step = model()
    train = ms.compile(step.set_train(), IMAGES, LABELS)
    train(IMAGES, LABELS)
    train.save(tmp_path / "train.spx")
    ms.compile(net.set_train(False), IMAGES).save(tmp_path / "infer.spx")
    np.save(tmp_path / "x.npy", IMAGES)
    np.save(tmp_path / "y.npy", LABELS)
    subprocess.run([sys.executable, "-c", DEPLOYED], cwd=tmp_path, check=True)
    with np.load(tmp_path / "results.npz") as results:
        close(results["logits"], inferred(net))
        close(results["losses"], [train(IMAGES, LABELS).item() for _ in range(3)])
        assert results["losses"][2] < results["losses"][0]


@pytest.mark.parametrize("wrap", [lambda f: f, ms.jit], ids=["eager", "jit"])
def test_tied_weights_get_the_sum_of_their_gradients_to_second_order(wrap):
    first, second = nn.Dense(3, 3, has_bias=False), nn.Dense(3, 3, has_bias=False)
    second.weight = first.weight
    net, x = nn.SequentialCell(first, second), IMAGES[0, 0, :, :3]
    (weight,) = net.trainable_params()
    w, ones = weight.asnumpy(), np.ones_like(x)
    (gradient,) = wrap(ms.grad(net, None, [weight]))(ms.Tensor(x))
    close(gradient.asnumpy(), ones.T @ x @ w.T + (ones @ w).T @ x)
    penalty = wrap(ms.grad(ms.grad(net), None, weight))(ms.Tensor(x))
    close(penalty.asnumpy(), ones.T @ ones @ w.T + w.T @ ones.T @ ones)


def test_an_optimizer_refuses_to_update_a_parameter_twice():
    weight = ms.Parameter([1.0], name="tied")
    with pytest.raises(ValueError, match="'tied' more than once"):
        nn.Adam([weight, weight])


@pytest.mark.parametrize("wrap", [lambda f: f, ms.jit], ids=["eager", "jit"])
def test_of_ops_that_change_nothing_only_views_follow_their_parameter(wrap):
    p = ms.Parameter([1.0, 2.0])

    def step():
        views = [p.reshape(2), p.T, p.flatten(), p.squeeze(), p[:], p[...], ops.Reshape()(p, (2,))]
        values = [p.astype(ms.float32), ops.cast(p, ms.float32), ops.broadcast_to(p, (2,)), +p]
        values += [ops.concat([p]), ops.Cast()(p, ms.float32), nn.Identity()(p)]
        ops.assign_add(p, 1)
        return views, values

    views, values = wrap(step)()
    assert [x.tolist() for x in views] == [[2, 3]] * len(views)
    assert [x.tolist() for x in values] == [[1, 2]] * len(values)


def ones(*shape, dtype=np.float32):
    return ms.Tensor(np.ones(shape, dtype))


@pytest.mark.parametrize("mode", [ms.GRAPH_MODE, ms.PYNATIVE_MODE], ids=["graph", "pynative"])
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.Dense(3, 2)(ones(4, 5)), r"Dense.*\[4, 5\]"),
        (lambda: nn.Dense(3, 2)(ones(4, 3, dtype=np.float64)), "Dense.*float64"),
        (lambda: nn.Conv2d(3, 2, 1)(ones(1, 4, 5, 5)), r"Conv2.*\[1, 4, 5, 5\]"),
        (lambda: nn.Conv2d(3, 2, 1)(ones(5, 5)), r"Conv2.*\[5, 5\]"),
        (lambda: nn.Conv2d(3, 2, 1)(ones(1, 3, 5, 5, dtype=np.uint8)), "Conv2.*uint8"),
        (lambda: nn.BatchNorm2d(3)(ones(1, 1, 5, 5)), r"BatchNorm.*\[1, 1, 5, 5\]"),
        (lambda: nn.BatchNorm2d(3)(ones(1, 3, 5, 5, dtype=np.int32)), "BatchNorm.*int32"),
        (lambda: ops.matmul(ones(2, 3), ones(3, 2, dtype=np.int32)), "(?i:matmul).*int32"),
        (lambda: ms.compile(ops.relu, ones(2))(ones(3)), r"input 0.*\[2\], got float32\[3\]"),
        (lambda: ms.compile(ops.relu, ones(2))(ones(2), ones(2)), "takes 1 tensor"),
    ],
)
def test_bad_inputs_get_a_short_error_at_the_callers_line(mode, call, message):
    ms.set_context(mode=mode)
    line = call.__code__.co_firstlineno
    with pytest.raises((ValueError, TypeError), match=rf"models.py:{line}: .*{message}") as caught:
        call()
    assert len(str(caught.value).removeprefix(__file__)) < 160


def test_settings_that_change_no_result_are_kept():
    ms.set_context(save_graphs=False, max_call_depth=2000, jit_config={"jit_level": "O2"})
    assert ms.get_context("max_call_depth") == 2000
    for refused in [{"save_graphs": 4}, {"max_call_depth": 0}, {"jit_config": {"level": 1}}]:
        with pytest.raises(ValueError, match=next(iter(refused))):
            ms.set_context(**refused)


@pytest.mark.parametrize("mode", [ms.GRAPH_MODE, ms.PYNATIVE_MODE], ids=["graph", "pynative"])
def test_setting_a_parameters_attribute_to_a_tensor_sets_its_data(mode):
    class Counter(nn.Cell):
        def __init__(self):
            super().__init__()
            self.count = ms.Parameter(0.0)

        def construct(self):
            self.count = self.count + 1
            return self.count * 2

    ms.set_context(mode=mode)
    net = Counter()
    assert [net().item() for _ in range(3)] == [2, 4, 6]
    assert [p.item() for p in net.get_parameters()] == [3]


def test_a_function_that_switches_modes_and_back_is_traced_once():
    norm, x, seen = nn.BatchNorm2d(2).set_train(), ms.Tensor(IMAGES), []

    @ms.jit
    def infer(x):
        seen.append(x.shape)
        y = norm.set_train(False)(x)
        norm.set_train()
        return y

    for _ in range(2):
        close(infer(x).asnumpy(), IMAGES)
    assert len(seen) == 1


def test_appending_to_a_slice_replaces_no_layer():
    tail = nn.SequentialCell(nn.Identity(), nn.ReLU(), nn.Tanh())[1:]
    tail.append(nn.Sigmoid())
    assert [type(cell) for cell in tail] == [nn.ReLU, nn.Tanh, nn.Sigmoid]
