import copy
import pickle

import numpy as np
import pytest

import sporec as ms
from quant import statement
from quant.networks import (
    Residual,
    close,
    convolutional,
    dense,
    draw,
    range_of,
    run,
    seeded,
    values,
)
from quant.statement import observed
from sporec import nn, ops
from sporec.compression.common import QuantDtype
from sporec.compression.quant import (
    QuantizationAwareTraining,
    create_quant_config,
    leave_float,
    load_nonquant_param_into_quant_net,
)
from sporec.train.quant import quant as classic

X, IMAGES = draw(5, 6), draw(3, 2, 6, 6)


def quantize(network, **settings):
    """In training, where the first call rounds each tensor within its own range."""
    return QuantizationAwareTraining(**settings).quantize(network).set_train()


def residual_in_numpy(net):
    x = observed(np.maximum(dense(net.stem, observed(X)), 0))
    return dense(net.head, observed(np.concatenate([dense(net.left, x) + x, dense(net.right, x)])))


def roundings(network, x):
    return ms.compile(network.set_train(False), ms.Tensor(x)).ir().count('"ms.fake_quant"')


def test_every_reader_gets_the_one_rounded_tensor(mode):
    net = quantize(Residual())
    close(run(net, X), residual_in_numpy(net))
    assert roundings(net, X) == 4 + 3
    close(range_of(net.right.fake_quant_input), range_of(net.left.fake_quant_input))


def test_gradients_pass_straight_through_a_shared_tensor(mode):
    net = quantize(Residual())
    stem, left, right, head = (observed(layer.weight.asnumpy()) for layer in net.cells())
    hidden = np.maximum(dense(net.stem, observed(X)), 0)
    x = observed(hidden)
    joined = np.concatenate([dense(net.left, x) + x, dense(net.right, x)])

    def through(dy, x):
        return statement.gradient(dy, x, *statement.updated_range(x, [0], [0]))

    a, b = np.split(through(np.ones((10, 6)) @ head, joined), 2)
    expected = through((through(a @ left + a + b @ right, hidden) * (hidden > 0)) @ stem, X)
    close(ms.grad(net)(ms.Tensor(X)).asnumpy(), expected)


def test_reading_values_on_the_way_changes_nothing():
    class Peeking(Residual):
        def construct(self, x):
            x = ops.relu(self.stem(x))
            x.asnumpy()
            left = self.left(x)
            left.asnumpy()
            return self.head(ops.concat([left + x, self.right(x)]))

    net = quantize(Peeking(), quant_dtype=QuantDtype.INT8)
    net.right.fake_quant_input.minq.set_data(-100.0)  # which would show, if it rounded
    close(run(net, X), residual_in_numpy(net))


def test_only_what_the_network_made_is_changed(mode):
    class Older(nn.Cell):
        def __init__(self):
            super().__init__()
            self.layer, self.table, self.held = nn.Dense(6, 6), ms.Parameter(X), ms.Tensor(X) * 1

        def construct(self, x):
            for source in (x, self.table, self.held):
                self.layer(source)
            return x + self.table + self.held

    net, x = quantize(Older(), quant_dtype=QuantDtype.INT3), ms.Tensor(X) + 0
    close(net(x).asnumpy(), 3 * X)
    for tensor in (x, net.table, net.held):
        np.testing.assert_array_equal(tensor.asnumpy(), X)


def test_a_tensor_that_is_written_is_rounded_again(mode):
    class Writing(Residual):
        def construct(self, x):
            x = self.stem(x)
            self.left(x)
            x[0] = 0.123
            return self.right(x)

    net = quantize(Writing(), quant_dtype=(QuantDtype.INT8, QuantDtype.INT4))
    x = observed(dense(net.stem, observed(X, num_bits=4)), num_bits=4)
    x[0] = 0.123
    close(run(net, X), dense(net.right, observed(x, num_bits=4)))


def test_a_branch_shares_nothing_with_the_other(mode):
    class Branching(Residual):
        def construct(self, x):
            return self.left(x) if x.sum() > 100 else self.right(x)

    net = quantize(Branching())
    close(run(net, X), dense(net.right, observed(X)))


def test_a_loop_shares_what_it_carries(mode):
    class Looping(Residual):
        def construct(self, x):
            x, count = x + 1, ms.Tensor(0)
            while count < 2:
                x, count = self.left(x) + x, count + 1
            return x

    net, x = quantize(Looping(), ema_decay=0), X + 1
    for _ in range(2):
        x = dense(net.left, observed(x)) + observed(x)
    close(run(net, X), x)


def test_ranges_start_at_the_first_batch_and_then_move():
    layer = quantize(nn.Dense(6, 2), ema_decay=0.75)
    run(layer, X * 100)
    run(layer, X * 20)
    close(range_of(layer.fake_quant_input), [[80 * X.min()], [80 * X.max()]])


def test_nothing_is_rounded_during_the_delay():
    net = Residual()
    in_float = run(net, X)
    quantize(net, quant_delay=1, ema_decay=0)
    close(run(net, X), in_float)
    close(run(net, X), residual_in_numpy(net))


@pytest.mark.parametrize("is_block", [True, False], ids=["block", "neighbours"])
@pytest.mark.parametrize(
    ("settings", "formula"),
    [
        ({}, "one_conv"),
        ({"one_conv_fold": False}, "two_convs"),
        ({"bn_fold": False}, "without_fold"),
    ],
)
def test_the_three_treatments_of_batch_norm(is_block, settings, formula):
    model = statement.ConvBn(np.random.default_rng(0), 2, 3, 1e-5, 0.8)
    block = nn.Conv2dBnAct(
        2, 3, 3, pad_mode="valid", has_bias=True, has_bn=True, momentum=0.8, after_fake=False
    )
    net = block if is_block else nn.SequentialCell(block.conv, block.batchnorm)
    before = dict(net.parameters_and_names())
    for path, parameter in before.items():
        parameter.set_data(getattr(model, path.rpartition(".")[2]))
    quantize(net, **settings)
    for training in (True, False):
        expected = getattr(model, formula)(observed(IMAGES), training)
        close(run(net.set_train(training), IMAGES), expected)
    assert {p: path for path, p in before.items()}.items() <= {
        p: p.name if is_block else path for path, p in net.parameters_and_names()
    }.items()


def test_a_folded_batch_norm_can_be_frozen():
    net = quantize(convolutional())
    before = net[1].moving_mean.asnumpy()
    net[1].set_train(False)
    run(net, IMAGES)
    np.testing.assert_array_equal(net[1].moving_mean.asnumpy(), before)


def test_a_shared_convolution_is_not_folded():
    conv = nn.Conv2d(2, 2, 1)
    quantize(nn.SequentialCell(conv, nn.BatchNorm2d(2), conv))
    assert isinstance(conv, nn.Conv2dQuant)


@pytest.mark.parametrize(
    ("activation", "expected"),
    [
        (None, lambda y: y),
        ("relu6", lambda y: np.clip(y, 0, 6)),
        ("sigmoid", lambda y: 1 / (1 + np.exp(-y))),
        ("leakyrelu", lambda y: np.maximum(observed(y), 0.2 * observed(y))),
    ],
)
def test_a_block_rounds_around_its_activation(activation, expected):
    block = quantize(seeded(nn.DenseBnAct(6, 4, activation=activation)))
    close(run(block, X), observed(expected(dense(block.dense, observed(X)))))


def test_a_grid_is_seen_through_pooling_and_reshapes():
    first = nn.Conv2dBnAct(2, 2, 3, activation="relu")
    between = nn.MaxPool2d(2, 2), nn.Flatten(), nn.Dropout(p=0.5)
    net = quantize(nn.SequentialCell(first, *between, nn.DenseBnAct(18, 2)))
    assert roundings(net, IMAGES) == 2 + 3


def test_primitives_round_their_results(mode):
    class Gated(nn.Cell):
        def __init__(self):
            super().__init__()
            self.add, self.mul, self.sub = ops.TensorAdd(), ops.Mul(), ops.Sub()

        def construct(self, x):
            return self.mul(self.add(x, 0.3), x)[self.sub(ms.Tensor(3), 1)]

    close(run(quantize(Gated()), X), observed(observed(X + 0.3) * X)[2])


def test_average_pooling_rounds_its_input():
    expected = observed(IMAGES).mean((2, 3), keepdims=True)
    close(run(quantize(nn.AdaptiveAvgPool2d(1)), IMAGES), expected)


def test_a_layer_is_converted_wherever_it_is_held():
    class Holding(nn.Cell):
        def __init__(self):
            super().__init__()
            self.shared = nn.Dense(6, 6)
            self.list = nn.CellList([self.shared, nn.Linear(6, 6)])
            self.dict = nn.CellDict({"last": nn.Dense(6, 6)})
            self.plain = [*self.list, self.dict["last"]]

        def construct(self, x):
            for layer in self.plain:
                x = layer(x)
            return x

    net = seeded(Holding())
    parameters = net.trainable_params()
    expected = X
    for layer in net.plain:
        expected = dense(layer, observed(expected))
    close(run(quantize(net), X), expected)
    assert list(map(id, net.trainable_params())) == list(map(id, parameters))
    assert len(net.parameters_dict()) == 3 * 6


class Doubling(nn.Dense):
    def construct(self, x):
        return super().construct(x + 1) * 2


def test_a_subclass_keeps_its_construct_and_a_layer_its_hooks(mode):
    layer = seeded(Doubling(6, 3))
    layer.register_forward_hook(lambda cell, args, y: y - 5)
    run(layer, X)  # its graph must not outlive the conversion
    close(run(quantize(layer), X), dense(layer, observed(X + 1)) * 2 - 5)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_a_copy_is_a_network_of_its_own(clone):
    net = quantize(seeded(nn.SequentialCell(Doubling(6, 3), nn.Dense(3, 3))))
    twin, before = clone(net), values(net)
    result = run(twin, X)
    np.testing.assert_equal(values(net), before)
    close(result, run(net, X))


def test_a_checkpoint_loads_into_a_fresh_conversion(tmp_path):
    net, fresh = quantize(convolutional()), quantize(convolutional())
    run(net, IMAGES)
    ms.save_checkpoint(net, tmp_path / "net.ckpt")
    assert ms.load_param_into_net(fresh, ms.load_checkpoint(tmp_path / "net.ckpt")) == ([], [])
    close(run(fresh.set_train(False), IMAGES), run(net.set_train(False), IMAGES))


class OwnProduct(nn.Dense):
    def construct(self, x):
        return x @ self.weight.T


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: OwnProduct(3, 3), TypeError, "the OwnProduct '1', whose construct"),
        (lambda: nn.DenseBnAct(3, 3, activation="tanh"), ValueError, "Tanh of the DenseBnAct '1'"),
    ],
)
def test_a_failure_names_the_layer_and_changes_nothing(make, error, message):
    net = nn.SequentialCell(convolutional(), make())
    text, before, result = repr(net), values(net), run(net, IMAGES)
    with pytest.raises(error, match=message):
        quantize(net)
    assert repr(net) == text
    np.testing.assert_equal(values(net), before)
    np.testing.assert_array_equal(run(net, IMAGES), result)
    assert isinstance(quantize(leave_float(net, "1"))[0][5], nn.DenseQuant)


def test_converting_again_takes_only_what_is_new():
    inner = quantize(Residual())
    with pytest.raises(ValueError, match="quantized already"):
        quantize(inner)
    outer = quantize(nn.SequentialCell(inner, seeded(nn.Dense(6, 2))))
    close(run(outer, X), dense(outer[1], observed(residual_in_numpy(inner))))


@pytest.mark.parametrize("is_converted", [False, True])
def test_a_layer_is_left_in_float(is_converted, mode):
    net = Residual()
    if is_converted:
        run(quantize(net), X)
        leave_float(net, "left", "head")
    else:
        quantize(leave_float(net, "left", "head"))

    def exact(layer, x):
        return x @ layer.weight.asnumpy().T + layer.bias.asnumpy()

    x = np.maximum(dense(net.stem, observed(X)), 0)
    joined = np.concatenate([exact(net.left, x) + x, dense(net.right, observed(x))])
    close(run(net, X), exact(net.head, joined))


@pytest.mark.parametrize(("name", "message"), [("5.typo", "no layer '5.typo'"), ("2", "a ReLU")])
def test_a_wrong_name_leaves_none_in_float(name, message):
    net = convolutional()
    with pytest.raises(ValueError, match=message):
        leave_float(net, "5", name)
    assert isinstance(quantize(net)[5], nn.DenseQuant)


def test_the_classic_converter_takes_bit_widths():
    layer = classic.convert_quant_network(
        seeded(nn.Dense(6, 3)), num_bits=(3, 5), per_channel=[True, False], symmetric=[True, False]
    )
    expected = dense(layer, observed(X, num_bits=5), axis=0, num_bits=3, symmetric=True)
    close(run(layer.set_train(), X), expected)


def test_a_config_serves_cells_that_are_made_by_hand():
    config = create_quant_config(quant_dtype=(QuantDtype.INT4, QuantDtype.INT8), narrow_range=True)
    layer = nn.DenseQuant.from_float(seeded(nn.Dense(6, 3)), quant_config=config)
    close(run(layer.set_train(), X), dense(layer, X, num_bits=4, narrow_range=True))


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"per_channel": True}, ValueError),
        ({"symmetric": (True,) * 3}, ValueError),
        ({"quant_delay": (0, -1)}, ValueError),
        ({"ema_decay": 2}, ValueError),
        ({"quant_dtype": 8}, TypeError),
        ({"bn_fold": "yes"}, TypeError),
        ({"optimize_option": "LEARNED_SCALE"}, TypeError),
    ],
)
def test_a_bad_setting_is_named(settings, error):
    with pytest.raises(error, match=next(iter(settings))):
        QuantizationAwareTraining(**settings)


def test_float_weights_load_by_name_or_in_order():
    source = seeded(nn.SequentialCell(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4)))
    saved = source.parameters_dict() | {"moments.0.weight": ms.Tensor(draw(4, 2, 3, 3))}
    converted = quantize(nn.SequentialCell(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4)))
    for net, cell in ((converted, converted[0]), (nn.Conv2dBnFoldQuant(2, 4, 3),) * 2):
        load_nonquant_param_into_quant_net(net, saved)
        for name in ("0.weight", "1.gamma", "1.moving_variance"):
            close(getattr(cell, name[2:]).asnumpy(), saved[name].asnumpy())

    biased = nn.Conv2dQuant(2, 4, 3, has_bias=True, weight_init="ones")
    with pytest.raises(ValueError, match="cannot find 'bias'"):
        load_nonquant_param_into_quant_net(biased, saved)
    assert (biased.weight.asnumpy() == 1).all()
    load_nonquant_param_into_quant_net(biased, saved, ["bias"])
    close(biased.weight.asnumpy(), saved["0.weight"].asnumpy())


@pytest.mark.parametrize(
    "layers", [("0", "1.0", "1.1"), ("fc", "block.fc", "block.out")], ids=["numbered", "named"]
)
def test_a_block_whose_names_repeat_others_is_no_optimizer(layers):
    weights = [draw(2, 2) + at for at in range(3)]
    saved = {f"{name}.weight": ms.Tensor(w) for name, w in zip(layers, weights, strict=True)}
    saved |= {f"moments.{name}": x * 0 for name, x in saved.items()}
    net = nn.SequentialCell([nn.DenseQuant(2, 2, has_bias=False) for _ in layers])
    load_nonquant_param_into_quant_net(net, saved)
    np.testing.assert_array_equal([layer.weight.asnumpy() for layer in net], weights)


def test_an_observed_primitive_keeps_its_settings(mode):
    class Pooled(nn.Cell):
        def __init__(self):
            super().__init__()
            self.mean = ops.ReduceMean(keep_dims=True)

        def construct(self, x):
            y = self.mean(x, (2, 3))
            return y[:, :, 0, 0] if self.mean.keep_dims else y

    close(run(quantize(Pooled()), IMAGES), observed(IMAGES).mean((2, 3)))


def test_a_loss_gets_no_observer():
    class Weighted(nn.LossBase):
        def construct(self, logits, labels):
            return self.reduce_mean(self.mul(logits, labels))

    net = QuantizationAwareTraining().quantize(nn.WithLossCell(nn.Dense(6, 6), loss := Weighted()))
    assert not list(loss.get_parameters())
    close(run(net.set_train(), X, X), (run(net.backbone_network, X) * X).mean())
