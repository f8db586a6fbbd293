"""The primitives of simulated quantization, against `statement`."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sporec as ms
from quant import statement
from sporec import Tensor, nn, ops
from sporec.ops.operations import _grad_ops, _quant_ops

SMALL, LARGE = (3, 4, 5), (3, 4, 101)  # PyNative interprets the one and compiles the other
sizes = pytest.mark.parametrize("shape", [SMALL, LARGE], ids=["small", "large"])
LOWS, HIGHS = [-1.3, 0.0, -2.0, 0.5], [2.1, 1.7, 0.25, 1.0]
KINDS = [
    {},
    {"num_bits": 2, "narrow_range": True},
    {"num_bits": 4, "symmetric": True},
    {"symmetric": True, "narrow_range": True},
    {"num_bits": 16},
]


class Calling(nn.Cell):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def construct(self, *inputs):
        return self.function(*inputs)


def tensors(*arrays):
    return [Tensor(np.asarray(array, np.float32)) for array in arrays]


def run(function, *arrays):
    """In the current mode."""
    result = Calling(function)(*tensors(*arrays))
    return result.asnumpy() if isinstance(result, Tensor) else [y.asnumpy() for y in result]


def normal(shape, seed=0):
    return np.random.default_rng(seed).normal(0, 1.5, shape).astype(np.float32)


def slope(function):
    """For x, which is the first argument."""
    return ms.grad(lambda *inputs: function(*inputs).sum())


def assert_rounded(y, x, *ends, **settings):
    """An x within a float's error of a tie may go either way."""
    options = [statement.fake_quant(x + nudge, *ends, **settings) for nudge in (0, -1e-6, 1e-6)]
    assert np.abs(y - np.stack(options)).min(0).max() < 2e-6


@sizes
def test_values_and_gradients(mode, shape):
    x, dy = normal(shape), normal(shape, 1)
    cases = [(kind, None, LOWS[:1], HIGHS[:1]) for kind in KINDS[:3]]
    cases += [(kind, 1, LOWS, HIGHS) for kind in KINDS]
    quantizers = [
        (ops.FakeQuantPerChannel if axis else ops.FakeQuantPerLayer)(**kind)
        for kind, axis, _, _ in cases
    ]

    def everything(x, dy, *ends):
        results = []
        for quantize, low, high in zip(quantizers, ends[::2], ends[1::2], strict=True):
            y, pull = ms.vjp(quantize, x, low, high)
            results += [y, *pull(dy)]
        return results

    results = run(everything, x, dy, *(end for case in cases for end in case[2:]))
    for at, (kind, axis, low, high) in enumerate(cases):
        y, dx, *of_range = results[4 * at : 4 * at + 4]
        assert_rounded(y, x, low, high, axis, **kind)
        assert_array_equal(dx, statement.gradient(dy, x, low, high, axis, **kind))
        assert_array_equal(of_range, np.zeros((2, len(low))))


@pytest.mark.parametrize("repeats", [1, 300])
def test_halves_round_up_and_the_ends_have_a_gradient(mode, repeats):
    quantize = ops.FakeQuantPerLayer(num_bits=3)
    x = np.tile([-3.5, -3, -2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 4, 4.5], repeats)
    # The zero point is a tie too: 2.5 becomes 3, so the grid is -3, -2, ... 4.
    y, dx = run(lambda *a: (quantize(*a), slope(quantize)(*a)), x, [-2.5], [4.5])
    assert_array_equal(y, np.tile([-3, -3, -2, -1, 0, 1, 2, 3, 4, 4], repeats))
    assert_array_equal(dx, np.tile([0, 1, 1, 1, 1, 1, 1, 1, 1, 0], repeats))


def test_half_precision_is_rounded_in_f32():
    x, ends = normal(SMALL).astype(np.float16), np.float16([[-1.3], [2.1]])
    y = ops.FakeQuantPerLayer()(Tensor(x), *map(Tensor, ends))
    assert y.dtype == ms.float16
    assert_array_equal(y.asnumpy(), statement.fake_quant(x, *ends).astype(np.float16))


@sizes
def test_range_updates(mode, shape):
    x = normal(shape)
    cases = [
        (axis, decay, *(end[: 4 if axis else 1] for end in (LOWS, HIGHS)))
        for axis, decay in itertools.product([None, 1], [None, 0.0, 0.9, 1.0])
    ]

    def everything(x):
        results = []
        for axis, decay, *ends in cases:
            kind = ops.MinMaxUpdatePerChannel if axis else ops.MinMaxUpdatePerLayer
            results += (kind() if decay is None else kind(True, decay))(x, *tensors(*ends))
        return results

    results = run(everything, x)
    for at, (axis, decay, *ends) in enumerate(cases):
        expected = statement.updated_range(x, *ends, axis, decay or 0)
        assert_allclose(results[2 * at : 2 * at + 2], expected, atol=1e-6)


def test_a_range_update_has_no_gradient_and_stores_nothing():
    update, (x, low, high) = ops.MinMaxUpdatePerLayer(True, 0.5), tensors([-3, 5], [-1], [1])
    low, high = ms.Parameter(low), ms.Parameter(high)
    total, (dx, others) = ms.value_and_grad(lambda x: sum(update(x, low, high)), 0, (low, high))(x)
    assert (total.item(), low.item(), high.item()) == (1, -1, 1)
    assert not any(gradient.any() for gradient in (dx, *others))


@sizes
def test_vmap(mode, shape):
    x, per_layer = normal(shape), ops.FakeQuantPerLayer()
    per_channel, update = ops.FakeQuantPerChannel(channel_axis=0), ops.MinMaxUpdatePerLayer()

    def mapped(x, low, high):
        own = low[:3, None], high[:3, None]
        return [
            ms.vmap(per_layer)(x, *own),
            ms.vmap(slope(per_layer))(x, *own),
            ms.vmap(per_channel, (0, None, None))(x, low, high),
            ms.vmap(update)(x, *own)[1],
        ]

    by_example, dx, by_channel, highs = run(mapped, x, LOWS, HIGHS)
    assert_rounded(by_example, x, LOWS[:3], HIGHS[:3], 0)
    assert_array_equal(dx, statement.gradient(1, x, LOWS[:3], HIGHS[:3], 0))
    assert_rounded(by_channel, x, LOWS, HIGHS, 1)
    assert_array_equal(highs[:, 0], x.max((1, 2)))


@sizes
def test_quant_delay_passes_the_first_training_calls(mode, shape):
    x, quantize = normal(shape), ops.FakeQuantPerLayer(quant_delay=2)

    def step(*inputs):
        y, pull = ms.vjp(quantize, *inputs)
        return y, pull(ops.ones_like(y))[0]

    net = Calling(step)
    for call in range(4):
        y, dx = (result.asnumpy() for result in net(*tensors(x, [-1], [2])))
        if call < 2:
            assert_array_equal(y, x)
            assert_array_equal(dx, np.ones(shape))
        else:
            assert_rounded(y, x, [-1], [2])
            assert_array_equal(dx, statement.gradient(1, x, [-1], [2]))


@pytest.mark.parametrize("settings", [{}, {"quant_delay": 5, "training": False}])
def test_without_a_delay_the_graph_has_the_bare_op(settings):
    inputs = tensors(normal(SMALL), [-1], [2])
    executable = ms.compile(Calling(ops.FakeQuantPerLayer(**settings)), *inputs)
    assert executable.ir().count("ms.fake_quant") == 1
    assert "select" not in executable.ir()
    assert_rounded(executable(*inputs).asnumpy(), normal(SMALL), [-1], [2])


def test_an_attribute_may_be_set_later():
    quantize = ops.FakeQuantPerChannel().add_prim_attr("num_bits", 2)
    y = quantize(*tensors([0.4, 0.6], [0, 0], [3, 3]))  # a vector's channels are its elements
    assert y.tolist() == [0, 1]


def test_mindspores_private_module_has_them():
    assert _quant_ops.FakeQuantPerLayer is ops.operations.FakeQuantPerLayer
    assert _quant_ops.MinMaxUpdatePerChannel is ops.MinMaxUpdatePerChannel


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: ops.FakeQuantPerLayer(1), ValueError, r"PerLayer needs 'num_bits' in \[2, 16\]"),
        (lambda: ops.FakeQuantPerChannel(17), ValueError, "PerChannel needs 'num_bits'.*got 17"),
        (lambda: ops.FakeQuantPerLayer(8.0), TypeError, "needs an int for 'num_bits'"),
        (lambda: ops.FakeQuantPerLayer(quant_delay=-1), ValueError, "'quant_delay'"),
        (lambda: ops.FakeQuantPerChannel(channel_axis=-1), ValueError, "'channel_axis'"),
        (lambda: ops.FakeQuantPerChannel(channel_axis=3), ValueError, "'channel_axis', got 3"),
        (lambda: ops.FakeQuantPerChannel(channel_axis=0), ValueError, r"range of shape \[3\]"),
        (ops.FakeQuantPerLayer, ValueError, r"range of shape \[1\].*got \[4\] and \[4\]"),
        (ops.MinMaxUpdatePerLayer, ValueError, r"UpdatePerLayer needs a range of shape \[1\]"),
        (lambda: ops.MinMaxUpdatePerChannel(True, 1.5), ValueError, r"'ema_decay' in \[0, 1\]"),
        (lambda: ops.MinMaxUpdatePerChannel(channel_axis=3), ValueError, "'channel_axis', got 3"),
    ],
)
def test_bad_input(make, error, message):
    with pytest.raises(error, match=rf"test_formulas.py:\d+: \w*.*{message}"):
        make()(*tensors(normal(SMALL), LOWS, HIGHS))


@pytest.mark.parametrize("is_computed", [False, True])
def test_a_minimum_above_its_maximum_is_refused(mode, is_computed):
    def rounded(x, low, high):
        return ops.FakeQuantPerLayer()(x, low * x.abs().max() if is_computed else low, high)

    x = normal(LARGE)
    assert run(rounded, x, [-1], [1]).max() < 2
    with pytest.raises(ValueError, match=r"py:\d+: FakeQuantPerLayer has a minimum above its max"):
        run(rounded, x, [1], [-1])


def test_integers_are_refused():
    with pytest.raises(TypeError, match="FakeQuantPerLayer needs floating-point tensors"):
        ops.FakeQuantPerLayer()(Tensor([1, 2]), *tensors([0], [1]))


# MindSpore's own kernels have made each of the mistakes below.


def test_symmetric_channels_each_use_their_own_minimum():
    quantize = ops.FakeQuantPerChannel(3, symmetric=True, narrow_range=True, channel_axis=0)
    assert run(quantize, [[-9, 9], [-9, 9]], [-0.5, -6], [3, 3]).tolist() == [[-3, 3], [-6, 6]]


def test_symmetric_mode_leaves_the_stored_range(mode):
    low, high = (ms.Parameter(end) for end in tensors([-1], [3]))
    quantize = ops.FakeQuantPerLayer(3, symmetric=True, narrow_range=True)
    assert run(lambda x: quantize(x, low, high), [-2.2]).tolist() == [-2]
    assert (low.item(), high.item()) == (-1, 3)


@pytest.mark.parametrize("ema", [False, True])
def test_the_zero_clamp_applies_to_the_new_range(ema):
    update = ops.MinMaxUpdatePerChannel(ema, 0.5, channel_axis=0)
    low, high = run(update, [[5, 9], [-9, -5]], [-1, -1], [1, 1])
    assert (low.tolist(), high.tolist()) == (([0, -5], [5, 0]) if ema else ([0, -9], [9, 0]))


def test_the_decay_weighs_the_old_range():
    low, high = run(ops.MinMaxUpdatePerLayer(True, 0.75), [-8, 16], [-4], [4])
    assert (low.item(), high.item()) == (-5, 7)


@sizes
def test_a_zero_range_gives_zeros(shape):
    x, quantize = normal(shape), ops.FakeQuantPerChannel(channel_axis=0)
    y, dx = run(lambda *a: (quantize(*a), slope(quantize)(*a)), x, [0, 2, -1], [0, 2, 1])
    assert_array_equal([y[:2], dx[:2]], 0)
    assert_rounded(y[2], x[2], [-1], [1])


@pytest.mark.parametrize("kind", [ops.FakeQuantPerLayer, ops.FakeQuantPerChannel])
@pytest.mark.parametrize(
    ("settings", "ends", "lowest", "highest"),
    [
        ({"narrow_range": True}, ([-1], [5]), -1, 5),
        ({"symmetric": True}, ([-1], [3.5]), -4, 3),
        ({"symmetric": True, "narrow_range": True}, ([-1], [3]), -3, 3),
    ],
)
def test_the_gradient_has_the_forward_bounds(kind, settings, ends, lowest, highest):
    quantize = kind(3, **settings)
    x = [[lowest - 0.01], [lowest], [highest], [highest + 0.01]]
    assert run(slope(quantize), x, *ends).ravel().tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_channel_axis_is_honoured(axis):
    x = normal((4, 4, 4))
    assert_rounded(
        run(ops.FakeQuantPerChannel(channel_axis=axis), x, LOWS, HIGHS), x, LOWS, HIGHS, axis
    )
    ends = run(ops.MinMaxUpdatePerChannel(channel_axis=axis), x, LOWS, HIGHS)
    assert_array_equal(ends, statement.updated_range(x, LOWS, HIGHS, axis))


@pytest.mark.parametrize("shape", [(1, 2, 4, 7), (2, 3, 21, 10)])
def test_the_argmax_pools_gradient_finds_the_row_when_height_and_width_differ(shape):
    x, pool = normal(shape), ops.MaxPoolWithArgmax(3, 1)
    y, places = run(pool, x)
    assert_array_equal(y, np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3)).max((4, 5)))
    dy, expected = normal(y.shape, 1), np.zeros(shape, np.float32)
    (height, width), (sample, channel, _, _) = shape[2:], np.indices(y.shape)
    np.add.at(expected, (sample, channel, places // width % height, places % width), dy)

    def gradients(x, dy):
        explicit = _grad_ops.MaxPoolGradWithArgmax(3, 1)(x, dy, pool(x)[1])
        return ms.grad(lambda x: (pool(x)[0] * dy).sum())(x), explicit

    assert_allclose(run(gradients, x, dy), [expected] * 2, atol=1e-5)
