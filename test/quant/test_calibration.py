import numpy as np
import pytest

import sporec as ms
from quant.networks import (
    PER_CHANNEL,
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
from quant.statement import fake_quant, observed
from sporec import nn
from sporec.common.dtype import QuantDtype
from sporec.compression.quant import (
    QuantizationAwareTraining,
    calibrate,
    error_report,
    leave_float,
)
from sporec.dataset import NumpySlicesDataset

X, IMAGES = draw(12, 6), draw(4, 2, 6, 6)
LABELS = np.arange(12, dtype=np.int32)


def two_layers():
    return seeded(nn.SequentialCell(nn.Dense(6, 5), nn.ReLU(), nn.Dense(5, 3)))


def exact(layer, x):
    return x @ layer.weight.asnumpy().T + layer.bias.asnumpy()


@pytest.mark.parametrize(
    "batches",
    [
        lambda: X,
        lambda: iter(map(ms.Tensor, np.split(X, 3))),
        lambda: [(X[:6], LABELS[:6]), (X[6:], LABELS[6:])],
        lambda: NumpySlicesDataset((X, LABELS), ["x", "label"]).batch(4),
    ],
    ids=["array", "tensors", "tuples", "dataset"],
)
def test_the_ranges_are_those_of_all_batches_in_float(batches):
    net = two_layers()
    hidden = np.maximum(exact(net[0], X), 0)
    assert calibrate(net, batches()) is net
    x = np.maximum(dense(net[0], observed(X), **PER_CHANNEL), 0)
    close(run(net, X), dense(net[2], fake_quant(x, [0], [hidden.max()]), **PER_CHANNEL))


def test_an_optional_input_is_not_taken_for_a_label():
    class Scaling(Residual):
        def construct(self, x, scale=1):
            return super().construct(x * scale)

    with pytest.raises(TypeError, match="give 'num_inputs'"):
        calibrate(Scaling(), [(X, X)])
    net = calibrate(Scaling(), [(X, X, LABELS)], num_inputs=2)
    close(range_of(net.stem.fake_quant_input), [[0], [(X * X).max()]])


def test_nothing_else_changes(mode):
    net = convolutional().set_train()
    before = values(net)
    calibrate(net, [IMAGES])
    np.testing.assert_equal({name: values(net)[name] for name in before}, before)
    assert not any(cell.training for _, cell in net.cells_and_names())


def test_the_network_is_traced_once():
    calls = []

    class Counting(Residual):
        def construct(self, x):
            calls.append(1)
            return super().construct(x)

    calibrate(Counting(), np.split(X, 4))
    assert calls == [1]


def test_a_folded_network_gets_the_ranges_of_its_folded_weights():
    net = QuantizationAwareTraining().quantize(convolutional())
    calibrate(net, IMAGES)
    factor = net[1].gamma.asnumpy() / np.sqrt(net[1].moving_variance.asnumpy() + 1e-5)
    folded = net[0].weight.asnumpy() * factor[:, None, None, None]
    close(range_of(net[0].fake_quant_weight), [[folded.min()], [folded.max()]])
    with pytest.raises(ValueError, match="quantized already"):
        calibrate(net, IMAGES, symmetric=True)


def test_settings_are_followed():
    layer = calibrate(
        seeded(nn.Dense(6, 3)), X, quant_dtype=QuantDtype.INT4, symmetric=(False, True)
    )
    x = observed(X, num_bits=4, symmetric=True)
    close(run(layer, X), dense(layer, x, axis=0, num_bits=4, narrow_range=True))


def test_a_layer_that_does_not_run_is_named():
    class Partial(Residual):
        def construct(self, x):
            return self.head(self.left(self.stem(x)))

    with pytest.warns(UserWarning, match=r"never reached.*\['right.fake_quant_input'"):
        calibrate(Partial(), X)


def test_a_branch_that_no_batch_takes_gets_no_range():
    class Branching(Residual):
        def construct(self, x):
            if x.sum() < 1e6:
                return self.left(x)
            return self.right(x)

    with pytest.warns(UserWarning, match="never reached") as warnings:
        net = calibrate(Branching(), X)
    assert "right.fake_quant_input" in str(warnings[0].message)
    assert "left" not in str(warnings[0].message)
    with pytest.raises(RuntimeError, match=r"right.fake_quant_\w+: it has seen no data"):
        ms.compile(net, X, integer=True)


@pytest.mark.parametrize(
    ("batches", "error", "message"),
    [
        ([], ValueError, "at least one batch"),
        ([X, X * np.nan], ValueError, "NaN or an infinity in batch 2"),
        ([np.sign(draw(5, 6, seed=1)) * 3e38], ValueError, "infinity at '2.fake_quant_input'"),
        ([X[:0]], ValueError, "batch 1 has none"),
        ([X[:, :5]], ValueError, "Dense|dense"),
        (3, TypeError, "batches to iterate over"),
    ],
)
def test_bad_batches_leave_the_network_as_it_was(batches, error, message):
    net = two_layers().set_train()
    text, result = repr(net), run(net, X)
    with pytest.raises(error, match=message):
        calibrate(net, batches)
    assert repr(net) == text
    assert net[0].training
    np.testing.assert_array_equal(run(net, X), result)


def test_the_report_gives_each_layers_range_and_error():
    net = calibrate(two_layers(), X).set_train()
    before = values(net)
    report = error_report(net, np.split(X, 2))
    hidden = np.maximum(exact(net[0], X), 0)
    rounded = np.maximum(dense(net[0], observed(X), **PER_CHANNEL), 0)

    def second(x):
        return dense(net[2], fake_quant(x, [0], [hidden.max()]), **PER_CHANNEL)

    def snr(y):
        wanted = exact(net[2], hidden)
        return pytest.approx(
            20 * np.log10(np.linalg.norm(wanted) / np.linalg.norm(y - wanted)), 1e-3
        )

    assert [(layer.name, layer.snr) for layer in report.layers] == [
        ("0", snr(exact(net[2], rounded))),
        ("2", snr(second(hidden))),
    ]
    assert report.snr == snr(second(rounded))
    weight = net[0].weight.asnumpy()
    close(report.layers[0][1:3], [(X.min(), X.max()), (weight.min(), weight.max())])
    assert f"0 to {hidden.max():.3g}" in str(report).splitlines()[2]
    np.testing.assert_equal(values(net), before)
    assert net[0].training


def test_the_report_finds_the_layer_that_hurts():
    net = seeded(nn.SequentialCell([nn.Dense(6, 6) for _ in range(3)]))
    net[0].bias[0] = 300  # an outlier, which the next layer ignores but must make room for
    net[1].weight[:, 0] = 0
    report = error_report(calibrate(net, X), X)
    assert report.worst() == ["1"]
    after = error_report(leave_float(net, *report.worst()), X)
    assert [layer.name for layer in after.layers] == ["0", "2"]
    assert after.snr > report.snr + 15
