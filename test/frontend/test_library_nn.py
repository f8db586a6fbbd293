"""Layers, losses, optimizers and initializers against numpy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import sporec as ms
from sporec import Tensor, nn
from sporec.common import initializer as init

rng = np.random.default_rng(0)
IMAGES = rng.normal(size=(2, 4, 7, 6)).astype("f4")
LOGITS, LABELS = rng.normal(size=(4, 3)).astype("f4"), np.array([2, 0, 1, 2], "i4")
SCORES = np.log(np.exp(LOGITS) / np.exp(LOGITS).sum(1, keepdims=True))


def check(result, expected):
    assert result.shape == np.shape(expected)
    np.testing.assert_allclose(result.asnumpy(), expected, rtol=2e-5, atol=2e-6)


def windows(size, stride, padding, fill, dilation=1):
    padded = np.pad(IMAGES, [(0, 0), (0, 0), padding[:2], padding[2:]], constant_values=fill)
    seen = sliding_window_view(padded, ((size - 1) * dilation + 1,) * 2, (2, 3))
    return seen[:, :, ::stride, ::stride, ::dilation, ::dilation]


@pytest.mark.parametrize(
    ("options", "padding"),
    [
        ({"pad_mode": "valid"}, (0, 0, 0, 0)),
        ({"stride": 2}, (1, 1, 0, 1)),
        ({"dilation": 2, "group": 2}, (2, 2, 2, 2)),
        ({"pad_mode": "pad", "padding": (0, 1, 2, 3), "group": 4}, (0, 1, 2, 3)),
    ],
)
def test_conv2d(mode, options, padding):
    conv = nn.Conv2d(4, 8, 3, has_bias=True, **options)
    seen = windows(3, options.get("stride", 1), padding, 0, options.get("dilation", 1))
    groups = zip(
        np.split(seen, conv.group, 1), np.split(conv.weight.asnumpy(), conv.group), strict=True
    )
    expected = np.concatenate([np.einsum("nchwij,ocij->nohw", x, w) for x, w in groups], 1)
    check(conv(Tensor(IMAGES)), expected + conv.bias.asnumpy()[:, None, None])


@pytest.mark.parametrize(
    ("layer", "padding", "fill", "reduce"),
    [
        (nn.MaxPool2d(3, 2), (0, 0, 0, 0), 0, np.max),
        (nn.MaxPool2d(3, 2, "same"), (1, 1, 0, 1), -np.inf, np.max),
        (nn.MaxPool2d(3, 2, "pad", 1, ceil_mode=True), (1, 1, 1, 2), -np.inf, np.max),
        (nn.AvgPool2d(3, 2, "same"), (1, 1, 0, 1), np.nan, np.nanmean),
        (nn.AvgPool2d(3, 2, "pad", 1), (1, 1, 1, 1), 0, np.mean),
        (nn.AvgPool2d(3, 2, "pad", 1, True, False), (1, 1, 1, 2), np.nan, np.nanmean),
    ],
)
def test_pooling(mode, layer, padding, fill, reduce):
    check(layer(Tensor(IMAGES)), reduce(windows(3, 2, padding, fill), (4, 5)))


@pytest.mark.parametrize(("kind", "x"), [(nn.BatchNorm2d, IMAGES), (nn.BatchNorm1d, LOGITS)])
def test_batch_norm_trains_and_then_infers(mode, kind, x):
    norm = kind(x.shape[1], momentum=0.7, gamma_init=2, beta_init=3).set_train()
    over = {"axis": (0, *range(2, x.ndim)), "keepdims": True}
    check(norm(Tensor(x)), (x - x.mean(**over)) / np.sqrt(x.var(**over) + 1e-5) * 2 + 3)
    mean, variance = 0.3 * x.mean(**over), 0.7 + 0.3 * x.var(ddof=1, **over)
    check(norm.set_train(False)(Tensor(x)), (x - mean) / np.sqrt(variance + 1e-5) * 2 + 3)
    check(norm.moving_variance, variance.ravel())


def test_losses(mode):
    logits, labels, picked = Tensor(LOGITS), Tensor(LABELS), SCORES[range(4), LABELS]
    hot, weight = np.eye(3, dtype="f4")[LABELS], np.array([1, 2, 4], "f4")
    check(nn.SoftmaxCrossEntropyWithLogits(True, "mean")(logits, labels), -picked.mean())
    check(nn.SoftmaxCrossEntropyWithLogits()(logits, Tensor(hot)), -picked)
    check(nn.MSELoss("sum")(logits, Tensor(hot)), ((LOGITS - hot) ** 2).sum())
    each = -((hot * 0.9 + 0.1 / 3) * weight * SCORES).sum(1)
    loss, kept = nn.CrossEntropyLoss(Tensor(weight), 1, label_smoothing=0.1), LABELS != 1
    check(loss(logits, labels), each[kept].sum() / weight[LABELS][kept].sum())
    check(loss(logits, Tensor(hot)), each.mean())


def momentum_step(g, m, v, step):
    m = 0.9 * m + g
    return 0.1 * m, m, v


def nesterov_step(g, m, v, step):
    m = 0.9 * m + g
    return 0.1 * (0.9 * m + g), m, v


def adam_step(g, m, v, step):
    m, v = 0.9 * m + 0.1 * g, 0.99 * v + 0.01 * g * g
    return 0.1 * np.sqrt(1 - 0.99**step) / (1 - 0.9**step) * m / (np.sqrt(v) + 1e-8), m, v


@pytest.mark.parametrize(
    ("kind", "options", "reference"),
    [
        (nn.Momentum, {"momentum": 0.9}, momentum_step),
        (nn.Momentum, {"momentum": 0.9, "use_nesterov": True}, nesterov_step),
        (nn.Adam, {"beta2": 0.99}, adam_step),
    ],
)
def test_training_steps(mode, kind, options, reference):
    x, y = LOGITS, SCORES[:, :2]
    net = nn.Dense(3, 2, weight_init=0.25, has_bias=False)
    optimizer = kind(net.trainable_params(), 0.1, weight_decay=0.2, loss_scale=8, **options)
    train = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), optimizer, sens=8)
    w, m, v = np.full((2, 3), 0.25), 0, 0
    for step in (1, 2, 3):
        error = x @ w.T - y
        check(train(Tensor(x), Tensor(y)), (error**2).mean())
        change, m, v = reference(2 * error.T @ x / error.size + 0.2 * w, m, v, step)
        w = w - change
        check(net.weight, w)
    assert int(optimizer.global_step) == 3


def test_containers_name_their_parameters_and_repeat_cells():
    shared = nn.Dense(3, 3, weight_init=Tensor(2 * np.eye(3, dtype="f4")), has_bias=False)
    check(nn.SequentialCell(shared, nn.ReLU(), shared)(Tensor(LOGITS)), 4 * LOGITS.clip(0))
    cells = nn.CellList([nn.ReLU(), nn.SequentialCell({"head": nn.Dense(2, 2)})])
    assert len(cells[1:]) == 1
    assert [p.name for p in cells.get_parameters()] == ["1.head.weight", "1.head.bias"]


@pytest.mark.parametrize(
    ("initial", "deviation"),
    [
        ("normal", 0.01),
        ("HeNormal", (2 / 450) ** 0.5),
        ("xavier_uniform", (2 / 1350) ** 0.5),
        (init.HeUniform(mode="fan_out"), (2 / 900) ** 0.5),
        (init.TruncatedNormal(1.0), 0.8796),
    ],
)
def test_initializers_follow_the_seed_and_have_their_spread(initial, deviation):
    drawn = []
    for seed in (1, 1, 2):
        ms.set_seed(seed)
        drawn.append(init.initializer(initial, (100, 50, 3, 3)).asnumpy())
    assert np.array_equal(drawn[0], drawn[1])
    assert not np.array_equal(drawn[0], drawn[2])
    assert drawn[0].std() == pytest.approx(deviation, rel=0.02)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nn.Conv2d(3, 8, 3)(Tensor(IMAGES)), ValueError, "Conv2D.*3 input channels, got 4"),
        (lambda: nn.Conv2d(4, 8, 3, padding=1), ValueError, "'padding'"),
        (lambda: nn.BatchNorm2d(3)(Tensor(IMAGES)), ValueError, "BatchNorm.*3 channels"),
        (lambda: nn.Dense(4, 2)(Tensor(LOGITS)), ValueError, r"Dense.*float32\[4, 3\]"),
        (lambda: nn.Adam([ms.Parameter(1.0)], -0.1), ValueError, "learning_rate"),
    ],
)
def test_bad_arguments_are_refused_by_name(call, error, message):
    with pytest.raises(error, match=message):
        call()
