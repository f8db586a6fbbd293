"""What the comparisons with MindSpore leave out of convolution, pooling, resizing and boxes."""

import numpy as np
import pytest

import sporec as ms
from sporec import Tensor, nn, ops


def sample(*shape, seed=0):
    return np.random.RandomState(seed).uniform(-1, 1, shape)


GRID, FILTERS = Tensor(sample(1, 2, 3, 2, seed=1)), Tensor(sample(2, 3, 2, 2, seed=2))
OF_IMAGES = {
    "group_norm": lambda x: ops.group_norm(x, 2),
    "conv_transpose2d": lambda x: ops.conv_transpose2d(x, FILTERS, stride=2, output_padding=1),
    "adaptive_max_pool2d": lambda x: ops.adaptive_max_pool2d(x, (2, 3)),
    "bicubic": lambda x: ops.interpolate(x, (4, 3), mode="bicubic"),
    "grid_sample": lambda x: ops.grid_sample(x, GRID),
    "fold": lambda x: ops.fold(ops.unfold(x, 2), (3, 4), 2),
}


@pytest.mark.parametrize("name", OF_IMAGES)
def test_vmap_agrees_with_a_loop(name):
    function, examples = OF_IMAGES[name], sample(2, 1, 2, 3, 4)
    expected = [function(Tensor(x)).asnumpy() for x in examples]
    np.testing.assert_allclose(ms.vmap(function)(Tensor(examples)).asnumpy(), expected, 1e-9)


@pytest.mark.parametrize("name", OF_IMAGES)
def test_second_derivative_agrees_with_finite_differences(name):
    x, direction, step = sample(1, 2, 3, 4), sample(1, 2, 3, 4, seed=3), 1e-6
    first = ms.grad(lambda x: (OF_IMAGES[name](x) ** 3).sum())
    second = ms.grad(lambda x: (first(x) * Tensor(direction)).sum())(Tensor(x))
    after, before = (first(Tensor(x + side * step * direction)).asnumpy() for side in (1, -1))
    np.testing.assert_allclose(second.asnumpy(), (after - before) / (2 * step), 1e-5, 1e-7)


def test_suppression_is_one_loop_however_many_boxes():
    def lines(count):
        boxes = Tensor(sample(count, 5), ms.float32)
        return ms.compile(lambda x: ops.NMSWithMask()(x)[2], boxes).ir("ms").count("\n")

    assert lines(8) == lines(64)


def test_instance_norm_tracks_its_samples_only_in_training():
    layer, x = nn.InstanceNorm1d(3), sample(2, 3, 4).astype(np.float32)
    layer(Tensor(x))
    assert not layer.moving_mean.asnumpy().any()
    layer.set_train()(Tensor(x))
    np.testing.assert_allclose(layer.moving_mean.asnumpy(), 0.9 * x.mean((0, 2)), 1e-5)
    variance = 0.1 + 0.9 * x.var(2, ddof=1).mean(0)
    np.testing.assert_allclose(layer.moving_variance.asnumpy(), variance, 1e-5)


def test_a_channels_last_layer_has_a_channels_last_weight():
    first = nn.Conv2d(2, 3, (2, 3))
    last = nn.Conv2d(2, 3, (2, 3), weight_init=first.weight.permute(0, 2, 3, 1), data_format="NHWC")
    x = Tensor(sample(1, 2, 4, 5), ms.float32)
    found = last(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
    np.testing.assert_allclose(found.asnumpy(), first(x).asnumpy(), atol=1e-6)


@pytest.mark.parametrize(
    ("make", "fan_in"),
    [
        (lambda: nn.Conv1d(40, 60, 3, group=2), 20 * 3),
        (lambda: nn.Conv2dTranspose(40, 60, 3), 60 * 9),
        (lambda: nn.BiDense(40, 9, 60), 40),
    ],
)
def test_default_weights_fill_mindspores_range(make, fan_in):
    assert 0.98 < np.abs(make().weight.asnumpy()).max() * fan_in**0.5 <= 1.000001


@pytest.mark.parametrize(
    ("mode", "scale", "row"),
    [
        ("nearest", 1.2, [0, 1, 2, 3]),
        ("trilinear", 1.2, [0, 1, 2, 3]),
        ("nearest", 2.2, [0, 0, 1, 1, 2, 2, 3, 3]),
    ],
)
def test_a_scale_that_rounds_to_a_whole_one_shifts_nothing(mode, scale, row):
    x = Tensor(np.arange(4, dtype="f4").reshape(1, 1, 1, 1, 4))
    assert ops.interpolate(x, None, scale, mode)[0, 0, 0, 0].tolist() == row


@pytest.mark.parametrize(
    ("pool", "value"),
    [
        (lambda x: ops.avg_pool2d(x, 2, 2), 100),
        (lambda x: ops.avg_pool2d(x, 17, 17, 1, count_include_pad=False), 100),
        (lambda x: ops.adaptive_avg_pool2d(x, 2), 100),
        (lambda x: ops.lp_pool2d(x, 2, 2), 200),
    ],
)
def test_the_sum_of_a_window_of_bytes_does_not_wrap(pool, value):
    y = pool(Tensor(np.full((1, 1, 33, 33), 100, "u1")))
    assert y.dtype == ms.uint8
    assert np.unique(y.asnumpy()).tolist() == [value]


def test_fold_takes_one_sample():
    columns = Tensor(sample(8, 4))
    assert ops.fold(columns, (3, 3), 2).tolist() == ops.fold(columns[None], (3, 3), 2)[0].tolist()
