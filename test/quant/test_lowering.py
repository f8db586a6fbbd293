"""Networks lowered to integers, against their fake-quant form and against the export formulas."""

import re

import numpy as np
import pytest

import sporec as ms
import sporec_runtime
from compiler.test_replay import ms_opt
from sporec import nn, ops
from sporec.compression.quant import calibrate

RNG = np.random.default_rng(0)


def normal(*shape, scale=1.0):
    return (RNG.standard_normal(shape) * scale).astype(np.float32)


def rounded(x, low, high, **settings):
    ends = (ms.Tensor(np.float32([end])) for end in (low, high))
    return ops.FakeQuantPerLayer(training=False, **settings)(x, *ends)


def weight(w, per_channel=False, **settings):
    """What gives the rounded weight, in its own range."""
    rows, parameter = w.reshape(len(w) if per_channel else 1, -1), ms.Parameter(w, "w")
    ends = [ms.Tensor(np.minimum(rows.min(1), 0)), ms.Tensor(np.maximum(rows.max(1), 0))]
    if per_channel:
        op = ops.FakeQuantPerChannel(training=False, channel_axis=0, **settings)
    else:
        op = ops.FakeQuantPerLayer(training=False, **settings)
    return lambda: op(parameter, *ends)


def conv(x, w, **geometry):
    return ops.conv2d(x, w(), pad_mode="same", **geometry)


def lowered(function, *inputs, span, remarks=()):
    """Checks that the result, whose range has that span, is within a step of the float form."""
    exe = ms.compile(function, *inputs, integer=True)
    expected = function(*map(ms.Tensor, inputs)).asnumpy()
    steps = abs(exe(*inputs).asnumpy() - expected) / (span / 255)
    assert len(np.unique(expected)) > 10
    assert steps.max() < 1.001
    assert (steps > 0.5).mean() < 0.01  # it is only the ties that differ
    assert [re.sub(r".*?:\d+: ", "", text) for text in exe.remarks()] == list(remarks)
    return exe


def stored_activations(exe, size):
    """The dtypes of the tensors of at least that size which kernels hand on in each run."""
    calls = [line for line in exe.ir("fused").splitlines() if "call @" in line and "arena" in line]
    found = [re.findall(r"tensor<([\dx]+)x(\w+)>", line.rpartition("->")[2]) for line in calls]
    types = [each for results in found for each in results]
    return {t for shape, t in types if np.prod([*map(int, shape.split("x"))]) >= size}


WEIGHTS = {
    "asymmetric": {},
    "asymmetric by channel": {"per_channel": True},
    "symmetric by channel": {"per_channel": True, "symmetric": True},
    "narrow in 5 bits": {"symmetric": True, "narrow_range": True, "num_bits": 5},
}


@pytest.mark.parametrize("settings", WEIGHTS.values(), ids=WEIGHTS.keys())
def test_each_kind_of_layer_is_within_a_step(settings):
    full, grouped, depthwise, dense = (
        weight(normal(*shape, scale=scale) + 0.05, **settings)
        for shape, scale in [
            ((9, 32, 3, 3), 0.1),
            ((16, 16, 1, 3), 0.2),
            ((32, 1, 3, 3), 0.7),
            ((11, 6), 0.5),
        ]
    )
    bias = ms.Tensor(normal(11))

    def layers(x):
        x = rounded(x, -2, 3)
        results = [
            conv(x, full, stride=2),
            conv(x, grouped, groups=2, dilation=2),
            conv(x, depthwise, groups=32),
            ops.dense(x, dense(), bias),
        ]
        return rounded(ops.concat([y.reshape(-1) for y in results]), -4, 5)

    lowered(layers, normal(2, 32, 7, 6), span=9)


def test_codes_pass_through_a_residual_pooling_and_a_concatenation():
    first, second, side, head = (
        weight(normal(*shape, scale=0.15), per_channel=True, symmetric=True)
        for shape in [(8, 8, 3, 3), (8, 8, 1, 1), (8, 8, 1, 1), (40, 16)]
    )
    norm = nn.BatchNorm2d(8, gamma_init=ms.Tensor(normal(8)), beta_init=ms.Tensor(normal(8)))

    def stages(x):
        x = rounded(x, -3, 3)
        inner = rounded(ops.relu6(norm(conv(x, first)) * 4), -1, 7)
        total = rounded(ops.relu(conv(inner, second) + x), 0, 4)
        pooled = ops.max_pool2d(ops.pad(total, (1, 1, 1, 1)), 3, 2)
        other = ops.avg_pool2d(rounded(conv(x, side), -2, 2), 3, 2, padding=1)
        joined = rounded(ops.concat([pooled, other], 1), -1, 4)
        return rounded(ops.dense(rounded(joined.mean((2, 3)), -1, 3), head()), -1, 1)

    x = normal(2, 8, 12, 12)
    exe = ms.compile(stages, x, integer=True)
    assert exe.remarks() == []
    assert stored_activations(exe, 2 * 16 * 6 * 6) <= {"ui8", "i8", "i16"}
    assert abs(exe(x).asnumpy() - stages(ms.Tensor(x)).asnumpy()).max() < 2.001 * 2 / 255


JOINS = {
    "sum": lambda a, b: ops.relu(a + b * 0.5),
    "difference": lambda a, b: 1 - (a - b) / 3,
    "clip": lambda a, b: ops.clip(a, -0.5, 1.25) + ops.relu(b),
    "concatenation": lambda a, b: ops.concat([a, b], 1),
    "max pooling": lambda a, b: ops.max_pool2d(a - b, 3, 2, padding=1),
    "padded average": lambda a, b: ops.avg_pool2d(a, 3, 1, padding=1, count_include_pad=False),
    "slice": lambda a, b: a[:, 1:, ::2] + b[:, :-1, 1::2],
}


@pytest.mark.parametrize("join", JOINS.values(), ids=JOINS.keys())
def test_what_lies_between_layers_is_within_a_step(join):
    def function(a, b):
        return rounded(join(rounded(a, -2, 2.5), rounded(b, -3.1, 1)), -1.7, 2.2)

    lowered(function, normal(2, 5, 8, 9), normal(2, 5, 8, 9), span=3.9)


def exported(low, high, symmetric):
    """The step and the zero point within signed limits."""
    low, high = np.minimum(low, 0), np.maximum(high, 0)
    step = (2 * np.maximum(-low, high) if symmetric else high - low) / 254
    return step, 0 if symmetric else np.floor(-127 - low / step + 0.5)


@pytest.mark.parametrize("symmetric", [False, True])
def test_a_folded_layer_follows_the_export_formulas_and_keeps_the_bias(symmetric):
    x, w, bias = normal(50, 24), normal(10, 24, scale=0.3), normal(10)
    gamma, beta, mean, variance = normal(10), normal(10), normal(10), abs(normal(10)) + 0.5
    factor = gamma / np.sqrt(variance + 1e-5)
    folded, shift = w * factor[:, None], beta + (bias - mean) * factor
    observer = nn.FakeQuantWithMinMaxObserver.partial_init(
        per_channel=True, symmetric=symmetric, narrow_range=True
    )
    layer = nn.Conv2dBnFoldQuantOneConv(
        *(24, 10, 1),
        has_bias=True,
        weight_init=ms.Tensor(w[..., None, None]),
        bias_init=ms.Tensor(bias),
        gamma_init=ms.Tensor(gamma),
        beta_init=ms.Tensor(beta),
        mean_init=ms.Tensor(mean),
        var_init=ms.Tensor(variance),
        quant_config=nn.quant_config_default._replace(weight=observer),
    )
    layer.fake_quant_weight.minq.set_data(ms.Tensor(np.minimum(folded.min(1), 0)))
    layer.fake_quant_weight.maxq.set_data(ms.Tensor(np.maximum(folded.max(1), 0)))
    images = x[..., None, None]
    exe = ms.compile(lambda x: layer(rounded(x, -2, 3, narrow_range=True)), images, integer=True)

    (sx, zx), (sw, zw) = exported(-2, 3, False), exported(folded.min(1), folded.max(1), symmetric)
    qx = np.clip(np.floor(x / sx + zx + 0.5), -127, 127).astype(np.int64)
    qw = np.clip(np.round(folded.T / sw + zw), -127, 127).astype(np.int64)
    total = (qx - zx) @ (qw - zw) + (shift / (sx * sw)).astype(np.int32)
    # The bias is not truncated, and that is all the difference.
    assert abs(exe(images).asnumpy()[..., 0, 0] / (sx * sw) - total).max() < 1.05


@pytest.mark.parametrize("low", [-128, -100, 0])
def test_whole_numbers_are_multiplied_exactly(low):
    x, w = (
        RNG.choice([low, low + 255], shape).astype(np.float32) for shape in [(7, 250), (9, 250)]
    )
    x[0], x[1], w[0], w[1] = low, low + 255, low, low + 255
    exe = ms.compile(
        lambda x, w: ops.dense(*(rounded(a, low, low + 255) for a in (x, w))), x, w, integer=True
    )
    assert "ms.integer_matmul" in exe.ir("quantized")
    np.testing.assert_array_equal(exe(x, w).asnumpy(), x.astype(np.int64) @ w.T.astype(np.int64))


def test_halves_go_up_and_what_is_no_number_is_held_to_the_range():
    x = np.float32([-2.5, -0.5, 0.5, 1.5, 2.5, np.inf, -np.inf, np.nan, 1e30])
    exe = ms.compile(lambda x: rounded(rounded(x * 2, -200, 55) / 2, -10, 245), x, integer=True)
    assert exe(x).asnumpy().tolist() == [-2, 0, 1, 2, 3, 28, -10, -10, 28]


def test_a_zero_range_gives_zeros():
    w = normal(8, 12)
    w[3] = 0
    w, x = weight(w, per_channel=True, symmetric=True), normal(40, 12)

    def function(x):
        return ops.dense(rounded(x, -2, 2), w()), ops.dense(rounded(x, 0, 0), w()), rounded(x, 0, 0)

    live, *dead = (y.asnumpy() for y in ms.compile(function, x, integer=True)(x))
    np.testing.assert_allclose(live, function(ms.Tensor(x))[0].asnumpy(), atol=1e-5)
    assert not any(y.any() for y in (live[:, 3], *dead))


def test_what_stays_float_is_listed_with_the_reason():
    good, fine = weight(normal(6, 6)), weight(normal(6, 6), num_bits=12)
    plain, long = ms.Parameter(normal(6, 6), "head.weight"), weight(normal(6, 40000, scale=0.005))

    def function(x, wide):
        y = ops.dense(x, good())
        y += ops.dense(rounded(x, -3, 3), plain) + ops.dense(rounded(x, -3, 3), fine())
        y += ops.dense(rounded(wide, -3, 3), long())
        return rounded(ops.sigmoid(rounded(y, -9, 9)), 0, 1)

    with pytest.warns(UserWarning, match="no layer computes in integers"):
        exe = ms.compile(function, *(inputs := [normal(20, 6), normal(20, 40000)]), integer=True)
    first = function.__code__.co_firstlineno
    found = [text.removeprefix(f"{__file__}:").split(": ", 1) for text in exe.remarks()]
    assert {(int(line) - first, text) for line, text in found if "Add" not in text} == {
        (1, "Dense of w stays float, since its input has no range"),
        (2, "Dense of head.weight stays float, since its weights have no range of 8 bits or fewer"),
        (2, "Dense of w stays float, since its weights have no range of 8 bits or fewer"),
        (3, "Dense of w stays float, since a sum of 40000 products could overflow int32"),
        (4, "Sigmoid stays float, since it has no integer form"),
    }
    expected = function(*map(ms.Tensor, inputs)).asnumpy()
    np.testing.assert_allclose(exe(*inputs).asnumpy(), expected, atol=0.02)


def test_layers_within_a_loop_and_a_branch_are_lowered():
    w = weight(normal(16, 16, scale=0.25), symmetric=True)

    def function(x, count):
        while count > 0:
            if x.sum() < 1e9:
                x = ops.dense(rounded(x, -4, 4), w())
            count = count - 1
        return x

    x, count = normal(30, 16), np.array(1, np.int32)
    exe = ms.compile(function, x, count, integer=True)
    assert "ms.integer_matmul" in exe.ir("quantized")
    expected = function(ms.Tensor(x), ms.Tensor(count)).asnumpy()
    np.testing.assert_allclose(exe(x, count).asnumpy(), expected, atol=1e-5)


class Wide(nn.Cell):
    def __init__(self):
        super().__init__()
        self.entry, self.dense = nn.FakeQuantWithMinMaxObserver(), nn.DenseQuant(1024, 512)
        self.calls = ms.Parameter(np.int32(0), "calls", requires_grad=False)

    def construct(self, x):
        self.calls += 1
        return self.dense(self.entry(x)), self.calls * 1


def test_a_saved_model_has_int8_weights_and_the_current_values(tmp_path):
    net, x = Wide(), normal(4, 1024)
    net.set_train()(ms.Tensor(x))
    exe = ms.compile(net.set_train(False), x, integer=True)
    before = exe(x)[0].asnumpy()
    net.dense.weight.set_data(-net.dense.weight)
    exe.save(tmp_path / "int8.spx")
    ms.compile(net, x).save(tmp_path / "float.spx")
    assert (tmp_path / "int8.spx").stat().st_size < 0.27 * (tmp_path / "float.spx").stat().st_size
    model = sporec_runtime.load(tmp_path / "int8.spx")
    for _ in range(2):
        for saved, live in zip(model(x), exe(x), strict=True):
            np.testing.assert_array_equal(saved, live.asnumpy())
    assert abs(model(x)[0] + before).max() < 0.2 * abs(before).max()


def test_a_network_with_no_integer_layer_brings_a_warning():
    w = weight(normal(6, 6).astype(np.float16))
    with pytest.warns(UserWarning, match=r"no layer computes in integers:\n.*it is in float16"):
        x = normal(3, 6).astype(np.float16)
        ms.compile(lambda x: ops.dense(rounded(x, -1, 1), w()), x, integer=True)


@pytest.mark.parametrize("mode", ["float", "integer"])
def test_ms_opt_lowers_a_cell_as_compile_does(mode):
    net = nn.SequentialCell([nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 4, 1)])
    calibrate(net, [x := normal(1, 3, 6, 6)])
    plain, exe = ms.compile(net, x), ms.compile(net, x, integer=mode == "integer")
    lowered = ms_opt(plain.ir("ms"), f"--ms-lower-fake-quant=mode={mode}")
    assert "ms.fake_quant" in plain.ir("simplified")
    assert "ms.fake_quant" not in lowered
    assert lowered.count("ms.integer_conv") == 2 * (mode == "integer")
    assert ms_opt(lowered, "--ms-fuse") == ms_opt(exe.ir("simplified"), "--ms-fuse")


def test_bad_requests_name_the_cause():
    net, x = Wide(), normal(4, 1024)
    with pytest.raises(RuntimeError, match=r"test_lowering.py:\d+: .*entry: it has seen no data"):
        ms.compile(net, x, integer=True)
    with pytest.raises(ValueError, match=r"set_train\(False\)"):
        ms.compile(net.set_train(), x, integer=True)
    with pytest.raises(RuntimeError, match=r"entry: it is training; call set_train\(False\)"):
        ms.compile(lambda x: net(x), x, integer=True)  # noqa: PLW0108
    with pytest.raises(RuntimeError, match="has a minimum above its maximum"):
        ms.compile(lambda x: rounded(x, 1, -1), x, integer=True)
    with pytest.raises(ValueError, match="needs a network with fake-quant"):
        ms.compile(nn.Dense(1024, 2), x, integer=True)
