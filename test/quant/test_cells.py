"""The observer and the quantized layers, against `statement` and against the float layers."""

import copy
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sporec as ms
import sporec_passes
from quant import statement
from sporec import QuantDtype, Tensor, nn, ops

Observer = nn.FakeQuantWithMinMaxObserver
TWO, ONE, UNFOLDED = nn.Conv2dBnFoldQuant, nn.Conv2dBnFoldQuantOneConv, nn.Conv2dBnWithoutFoldQuant
FORMULAS = {TWO: "two_convs", ONE: "one_conv", UNFOLDED: "without_fold"}
folding = pytest.mark.parametrize("kind", [TWO, ONE])
SMALL, LARGE = (2, 3, 5, 6), (4, 3, 10, 12)  # PyNative interprets the one and compiles the other


def normal(shape, seed=0):
    return np.random.default_rng(seed).normal(0.2, 1.5, shape).astype(np.float32)


def close(tensor, expected, atol=1e-4):
    assert_allclose(tensor.asnumpy(), np.asarray(expected), 1e-4, atol, equal_nan=False)


def ends(observer):
    return observer.minq.tolist(), observer.maxq.tolist()


def by_last_name(cell):
    return {path.rpartition(".")[2]: p for path, p in cell.parameters_and_names()}


def with_state(cell, model):
    for name, parameter in by_last_name(cell).items():
        if hasattr(model, name):
            parameter.set_data(getattr(model, name))
    return cell


def conv_bn(kind, **settings):
    """A cell, and its statement."""
    model = statement.ConvBn(np.random.default_rng(0), 3, 4, eps=0.01, momentum=0.75)
    cell = kind(3, 4, 3, pad_mode="valid", has_bias=True, eps=0.01, momentum=0.75, **settings)
    return with_state(cell, model), model


def float_layers(model):
    conv = nn.Conv2d(3, 4, 3, pad_mode="valid", has_bias=True)
    return with_state(nn.SequentialCell(conv, nn.BatchNorm2d(4, model.eps, model.momentum)), model)


def gradients(net, x, function=None):
    """Of a weighted sum of the result, for x and for the parameters by their last names."""
    trained = {name: p for name, p in by_last_name(net).items() if p.requires_grad}

    def loss(x):
        y = (function or net)(x)
        return (y * Tensor(normal(y.shape, 9))).sum()

    dx, others = ms.grad(loss, 0, list(trained.values()))(Tensor(x))
    return {"x": dx, **dict(zip(trained, others, strict=True))}


def traced(net, *inputs):
    return ms.compile(net, *inputs).ir()


# The observer


@pytest.mark.parametrize("shape", [SMALL, LARGE], ids=["small", "large"])
@pytest.mark.parametrize("axis", [None, 1])
def test_training_moves_the_range_and_evaluation_leaves_it(mode, shape, axis):
    grid = {"symmetric": not axis, "narrow_range": not axis}
    observer = Observer(-1, 2, True, 0.75, bool(axis), 1, 3, QuantDtype.INT4, **grid)
    expected = np.float32([[-1], [2]]).repeat(3 if axis else 1, 1)
    for seed, training in enumerate([True, True, False, True]):
        x = normal(shape, seed)
        y = observer.set_train(training)(Tensor(x))
        expected = statement.updated_range(x, *expected, axis, 0.75) if training else expected
        assert_allclose(ends(observer), expected, atol=1e-6)
        close(y, statement.fake_quant(x, *expected, axis, num_bits=4, **grid))


def test_a_delay_tracks_the_range_and_recompiles_nothing(mode, monkeypatch):
    observer, x = Observer(quant_delay=2, quant_dtype=QuantDtype.UINT4), normal(LARGE)
    assert np.unique(observer(Tensor(x)).asnumpy()).size <= 16  # evaluation has no delay
    observer.set_train()
    assert_array_equal(observer(Tensor(x)).asnumpy(), x)
    assert ends(observer) == ([x.min()], [x.max()])
    monkeypatch.setattr(sporec_passes, "compile_module", None)
    assert_array_equal(observer(Tensor(x)).asnumpy(), x)
    close(observer(Tensor(x)), statement.observed(x, num_bits=4))


def test_a_disabled_observer_does_nothing(mode):
    net, x = nn.ActQuant(nn.Identity()).set_train(), normal(SMALL)
    observer = net.fake_quant_act
    close(net(Tensor(x)), statement.observed(x))
    before, observer.enabled = ends(observer), False
    assert_array_equal(net(Tensor(2 * x)).asnumpy(), 2 * x)
    assert ends(observer) == before
    observer.enabled = True
    close(net(Tensor(2 * x)), statement.observed(2 * x))


def test_the_op_names_its_layer_and_the_flaw_of_its_range():
    net, x = nn.SequentialCell(nn.ActQuant(nn.Identity())), Tensor([-6.0, 6.0])
    observer = net[0].fake_quant_act

    def flaw():
        text = traced(net, x)
        assert 'layer = "0.fake_quant_act"' in text
        return "".join(re.findall('flaw = "(.*?)"', text))

    assert flaw() == "has seen no data"
    net.set_train()
    assert flaw().startswith("is training")
    net.set_train(False)
    assert flaw() == "has seen no data"  # compiling ran nothing
    for low, expected in [(-5, ""), (np.nan, "not finite"), (7, "minimum above")]:
        observer.minq.set_data(low)
        assert expected in flaw() if expected else not flaw()
    net.set_train()(x)
    net.set_train(False)
    assert (flaw(), ends(observer)) == ("", ([-6], [6]))


def test_a_range_that_is_set_in_reverse_gives_nan(mode):
    observer, x = Observer(-1, 2, per_channel=True, num_channels=2), Tensor([[0.0, 0.0]])
    assert observer(x).tolist() == [[0, 0]]
    observer.minq.set_data(Tensor([-1.0, 3.0]))
    np.testing.assert_array_equal(observer(x).asnumpy(), [[0, np.nan]])


def test_a_new_range_recompiles_nothing(mode, monkeypatch):
    observer, x = Observer(-1, 2), normal(LARGE)
    close(observer(Tensor(x)), statement.fake_quant(x, [-1], [2]))
    monkeypatch.setattr(sporec_passes, "compile_module", None)
    observer.maxq.set_data(3.3)
    close(observer(Tensor(x)), statement.fake_quant(x, [-1], [3.3]))


def test_a_copy_has_its_own_range_and_delay():
    first, x = Observer(quant_delay=1).set_train(), Tensor([-1.0, 0.3, 2.0])
    second = copy.deepcopy(first)
    first(x)
    assert ends(second) == ([-6], [6])
    assert second(x).tolist() == x.tolist() != first(x).tolist()


def test_a_layers_own_settings_come_before_its_configs():
    recipe = Observer.partial_init(quant_dtype=QuantDtype.INT4, ema=True, symmetric=False)
    config = nn.QuantConfig(recipe.partial_init(symmetric=True, per_channel=True), recipe)
    weight = nn.DenseQuant(2, 3, quant_config=config).fake_quant_weight
    assert (weight.quant_dtype, weight.symmetric, weight.minq.shape) == (
        QuantDtype.INT4,
        True,
        (3,),
    )
    own = nn.ActQuant(nn.ReLU(), False, quant_config=config, quant_dtype=QuantDtype.INT5)
    assert (own.fake_quant_act.ema, own.fake_quant_act.quant_dtype) == (False, QuantDtype.INT5)
    assert nn.ActQuant(nn.ReLU(), quant_config=config).fake_quant_act.ema


def test_quant_dtypes():
    assert len(QuantDtype) == 32
    assert (QuantDtype.INT8.value(), QuantDtype.UINT16.value()) == (7, 115)
    assert (str(QuantDtype(103)), QuantDtype(103).num_bits) == ("UINT4", 4)
    assert ms.common.dtype.QuantDtype is QuantDtype


# The layers


def test_activations_sums_and_products(mode):
    x, other = normal(LARGE), normal(LARGE, 1)
    coarse = {"quant_dtype": QuantDtype.INT3}
    act = nn.ActQuant(nn.LeakyReLU(0.3), fake_before=True, **coarse).set_train()
    before = statement.observed(x, num_bits=3)
    close(act(Tensor(x)), statement.observed(np.maximum(before, 0.3 * before), num_bits=3))
    for kind, y in [(nn.TensorAddQuant, x + other), (nn.MulQuant, x * other)]:
        expected = statement.updated_range(y, [-6], [6], decay=0.5)
        result = kind(0.5, **coarse).set_train()(Tensor(x), Tensor(other))
        close(result, statement.fake_quant(y, *expected, num_bits=3))


def test_conv_and_dense_round_each_output_channels_weights(mode):
    config = nn.QuantConfig(Observer.partial_init(per_channel=True), Observer)
    settings = {"quant_config": config, "quant_dtype": QuantDtype.INT4}
    x, w, b = normal(LARGE), normal((4, 3, 3, 3), 1), normal(4, 2)
    inits = {"weight_init": Tensor(w), "bias_init": Tensor(b), "has_bias": True}
    conv = nn.Conv2dQuant(3, 4, 3, pad_mode="valid", **inits, **settings).set_train()
    rounded = statement.observed(w, 0, num_bits=4)
    close(conv(Tensor(x)), statement.conv(x, rounded) + b[:, None, None])

    x, w, rounded = normal((50, 27)), w.reshape(4, 27), rounded.reshape(4, 27)
    dense = nn.DenseQuant(27, 4, Tensor(w), Tensor(b), True, "relu", **settings).set_train()
    close(dense(Tensor(x)), np.maximum(y := x @ rounded.T + b, 0))
    found, dy = gradients(dense, x), normal(y.shape, 9) * (y > 0)
    close(found["x"], dy @ rounded)
    close(
        found["weight"],
        statement.gradient(dy.T @ x, w, *ends(dense.fake_quant_weight), 0, num_bits=4),
    )


@pytest.mark.parametrize("kind", FORMULAS)
def test_batchnorm_formulas(mode, kind):
    cell, model = conv_bn(kind)
    for seed, training in enumerate([True, True, False]):
        x = normal(LARGE, seed)
        close(cell.set_train(training)(Tensor(x)), getattr(model, FORMULAS[kind])(x, training))
        close(by_last_name(cell)["moving_mean"], model.moving_mean)
        close(by_last_name(cell)["moving_variance"], model.moving_variance)


@pytest.mark.parametrize("freeze_bn", [0, 2])
def test_freeze_bn(mode, freeze_bn):
    cell, model = conv_bn(TWO, freeze_bn=freeze_bn)
    for step in range(4):
        x = normal(SMALL, step)
        close(cell.set_train()(Tensor(x)), model.two_convs(x, True, frozen=step >= freeze_bn))
        close(cell.moving_mean, model.moving_mean)
        close(cell.moving_variance, model.moving_variance)
    cell.set_train(False)(Tensor(x))
    assert cell.step.tolist() == [4]


@folding
@pytest.mark.parametrize("training", [True, False])
def test_without_rounding_folding_has_the_float_gradients(kind, training):
    cell, model = conv_bn(kind, fake=False)
    expected = gradients(float_layers(model).set_train(training), normal(SMALL))
    found = gradients(cell.set_train(training), normal(SMALL))
    assert found.keys() == expected.keys() == {"x", "weight", "bias", "gamma", "beta"}
    for name in expected:
        close(found[name], expected[name])


def test_one_conv_has_the_gradients_of_its_formula():
    (cell, model), x = conv_bn(ONE, quant_dtype=QuantDtype.INT4), normal(LARGE)
    net, observer = float_layers(model).set_train(), Observer(quant_dtype=QuantDtype.INT4)
    (conv, batchnorm), observer = net, observer.set_train()

    def formula(x):
        factor = (batchnorm.gamma / Tensor(model.deviation))[:, None, None]
        t = ops.conv2d(x, observer(conv.weight * factor[:, None]))
        return batchnorm(t / factor + conv.bias[:, None, None])

    found = gradients(cell.set_train(), x)
    for name, expected in gradients(net, x, formula).items():
        close(found[name], expected, 1e-3)


@folding
@pytest.mark.parametrize("per_channel", [False, True])
def test_a_gamma_of_zero_gives_beta_and_finite_gradients(kind, per_channel):
    config = nn.QuantConfig(Observer.partial_init(per_channel=per_channel), Observer)
    (cell, model), x = conv_bn(kind, quant_config=config), normal(SMALL)
    model.gamma[:2] = 0, 1e-30
    with_state(cell, model)
    found = gradients(cell.set_train(), x)
    assert all(np.isfinite(gradient.asnumpy()).all() for gradient in found.values())
    net = float_layers(model).set_train()
    expected = gradients(net, x)
    close(cell.moving_variance[:2], net[1].moving_variance[:2])
    close(found["gamma"][0], expected["gamma"][0], 1e-3)  # so that it can leave 0
    for training in (True, False):
        y = cell.set_train(training)(Tensor(x))[:, :2]
        close(y, np.broadcast_to(model.beta[:2, None, None], y.shape))


@folding
def test_folding_keeps_the_convolutions_bias(kind):
    """MindSpore's export drops it."""
    cell, model = conv_bn(kind)
    y = cell(ops.zeros(SMALL))
    expected = model.beta + model.gamma * (model.bias - model.moving_mean) / model.deviation
    close(y, np.broadcast_to(expected[:, None, None], y.shape))


@pytest.mark.parametrize("kind", [nn.Conv2dQuant, *FORMULAS])
def test_in_evaluation_only_arithmetic_follows_one_convolution(kind):
    config = nn.QuantConfig(Observer.partial_init(quant_delay=5), Observer)
    text = traced(kind(3, 4, 3, has_bias=True, quant_config=config), Tensor(normal(SMALL)))
    names = re.findall(r'"ms\.(\w+)"', text)
    assert (names.count("conv"), names.count("fake_quant"), names.count("select")) == (1, 1, 0)
    on_images = re.findall(r'"ms\.(\w+)".*-> tensor<2x', text.partition('"ms.conv"')[2])
    assert {"add"} <= {*on_images} <= {"add", "sub", "mul", "broadcast", "transpose"}


@pytest.mark.parametrize("kind", FORMULAS)
@pytest.mark.parametrize("use_batch_statistics", [None, False, True])
def test_from_float_keeps_the_parameters_and_the_settings(kind, use_batch_statistics):
    conv = nn.Conv2d(4, 6, (2, 3), 2, "pad", (1, 0, 2, 1), 1, 2, True, data_format="NHWC")
    inits = (Tensor(np.abs(normal(6, seed))) for seed in range(4))
    batchnorm = nn.BatchNorm2d(6, 0.1, 0.6, False, *inits, use_batch_statistics, "NHWC")
    net = nn.SequentialCell(conv, batchnorm).set_train()
    twin, cell = copy.deepcopy(net), kind.from_float(conv, batchnorm)
    assert {*net.get_parameters()} < {*cell.get_parameters()}
    assert {*cell.trainable_params()} == {conv.weight, conv.bias}
    cell.fake_quant_weight.enabled, x = False, Tensor(normal((2, 5, 6, 4)))
    for training in (True, False):
        close(cell(x), twin.set_train(training)(x))
        close(batchnorm.moving_variance, twin[1].moving_variance)
        cell.set_train(False)


def test_from_float_of_single_layers():
    x = Tensor(normal(SMALL))
    for kind, layer in [
        (nn.Conv2dQuant, nn.Conv2d(3, 3, 2, dilation=2, group=3)),
        (nn.DenseQuant, nn.Dense(6, 2, activation="tanh")),
        (nn.DenseQuant, nn.Linear(6, 2, bias=False)),
    ]:
        cell = kind.from_float(layer, quant_dtype=QuantDtype.INT16).set_train()
        assert cell.weight is layer.weight
        assert cell.bias is layer.bias
        close(cell(x), layer(x), 1e-3)


@pytest.mark.parametrize("kind", FORMULAS)
def test_mixed_precision_leaves_the_state_in_f32(kind):
    (cell, model), x = conv_bn(kind), normal(SMALL)
    y = cell.to_float(ms.float16).set_train()(Tensor(x))
    assert (y.dtype, cell.fake_quant_weight.minq.dtype) == (ms.float16, ms.float32)
    close(y, getattr(model, FORMULAS[kind])(x, True), 0.1)


def test_a_hook_on_an_observer_runs_at_each_call():
    cell, seen = nn.DenseQuant(2, 2), []
    cell(ops.ones((1, 2)))
    cell.fake_quant_weight.register_forward_hook(lambda _, __, y: seen.append(y.asnumpy()))
    for _ in range(2):
        cell(ops.ones((1, 2)))
    assert len(seen) == 2


def test_parameters_have_mindspores_names():
    def names(cell):
        return {parameter.name for parameter in cell.get_parameters()}

    own = {"weight", "bias", "fake_quant_weight.minq", "fake_quant_weight.maxq"}
    statistics = {"gamma", "beta", "moving_mean", "moving_variance"}
    assert names(nn.DenseQuant(1, 1)) == names(nn.Conv2dQuant(1, 1, 1, has_bias=True)) == own
    assert names(conv_bn(ONE)[0]) == own | statistics
    assert names(conv_bn(TWO)[0]) == own | statistics | {"step"}
    assert names(conv_bn(UNFOLDED)[0]) == own | {f"batchnorm.{name}" for name in statistics}
    after = {"fake_quant_act.minq", "fake_quant_act.maxq"}
    assert names(nn.TensorAddQuant()) == names(nn.ActQuant(nn.ReLU())) == after


class Doubled(nn.Conv2d):
    def construct(self, x):
        return 2 * super().construct(x)


def hooked():
    conv = nn.Conv2d(1, 1, 1)
    conv.register_forward_hook(lambda *_: None)
    return conv


def misused(**settings):
    config = nn.QuantConfig(Observer, Observer.partial_init(per_channel=True, **settings))
    return nn.SequentialCell(nn.ActQuant(nn.ReLU(), quant_config=config))(ops.ones((2, 3)))


@pytest.mark.parametrize(
    ("use", "error", "message"),
    [
        (lambda: Observer(2, 2), ValueError, "Observer needs finite 'min_init' < 'max_init'"),
        (lambda: Observer(0, np.inf), ValueError, "finite"),
        (lambda: Observer(quant_delay=-1), ValueError, "'quant_delay' of at least 0"),
        (lambda: Observer(channel_axis=-1), ValueError, "'channel_axis' of at least 0"),
        (lambda: nn.MulQuant(1.5), ValueError, r"MulQuant needs 'ema_decay' in \[0, 1\]"),
        (lambda: nn.MulQuant(quant_config=None), TypeError, "needs a QuantConfig"),
        (lambda: nn.ActQuant("relu"), TypeError, "ActQuant needs a Cell or a Primitive"),
        (lambda: nn.DenseQuant(1, 1, quant_dtype=ms.int8), TypeError, "needs a QuantDtype"),
        (lambda: ONE(1, 1, 1, quant_dtype=QuantDtype.INT1), ValueError, "OneConv needs 2 to 16"),
        (lambda: TWO(1, 1, 1, freeze_bn=-1), ValueError, "FoldQuant needs 'freeze_bn'"),
        (lambda: misused(channel_axis=2), ValueError, "'channel_axis' in 0.fake_quant_act, got 2"),
        (lambda: misused(num_channels=2), ValueError, r"shape \[3\] .* in 0.fake_quant_act"),
        (lambda: misused(symmetric="no"), TypeError, "ActQuant needs a bool for 'symmetric'"),
        (lambda: nn.Conv2dQuant.from_float(Doubled(1, 1, 1)), TypeError, "got Doubled"),
        (lambda: nn.Conv2dQuant.from_float(hooked()), ValueError, "cannot keep the hooks"),
        (lambda: ONE.from_float(nn.Conv2d(1, 2, 1), nn.BatchNorm2d(3)), ValueError, "channels"),
        (lambda: TWO.from_float(nn.Conv2d(1, 2, 1), nn.BatchNorm1d(2)), TypeError, "BatchNorm2d"),
    ],
)
def test_bad_input(mode, use, error, message):
    with pytest.raises(error, match=rf"test_cells.py:\d+: .*{message}"):
        use()


def test_an_eager_call_and_then_its_gradient_count_once_towards_the_delay():
    observer, x = Observer(quant_delay=2).set_train().set_grad(), Tensor([-1.0, 0.3, 2.0])
    observer(x)
    ops.GradOperation()(observer)(x)
    assert [observer(x).asnumpy()[1] == np.float32(0.3) for _ in range(2)] == [True, False]
