import numpy as np
import pytest

import sporec as ms
import sporec_runtime
from quant.networks import PER_CHANNEL, Residual, close, convolutional, dense, draw, run, seeded
from sporec import nn
from sporec.compression.quant import QuantizationAwareTraining, calibrate, leave_float
from sporec.train.serialization import export

X, IMAGES = draw(5, 6), draw(3, 2, 6, 6)


def exported(folder, net, x, **options):
    ms.export(net, ms.Tensor(x), file_name=folder / "net", file_format="SPX", **options)
    return sporec_runtime.load(folder / "net.spx")(x)


def on_grid(x, zero, std_dev):
    return (np.clip(np.floor(x * std_dev + 0.5) + zero, 0, 255) - zero) / std_dev


def test_a_float_network_is_saved_as_it_evaluates(tmp_path):
    net = convolutional()
    expected = run(net, IMAGES)
    net.set_train()[0].set_train(False)
    export(net, IMAGES, file_name=str(tmp_path / "v1.2.spx"), file_format="SPX")
    close(sporec_runtime.load(tmp_path / "v1.2.spx")(IMAGES), expected)
    assert (net.training, net[0].training, net[1].training) == (True, False, True)


@pytest.mark.parametrize(("make", "x"), [(Residual, X), (convolutional, IMAGES)])
def test_a_trained_network_gives_what_it_simulated(tmp_path, make, x):
    net = QuantizationAwareTraining().quantize(make())
    run(net.set_train(), x)
    result = exported(tmp_path, net, x)
    expected = run(net.set_train(False), x)
    np.testing.assert_allclose(result, expected, atol=0.02 * abs(expected).max())


def test_weights_take_a_byte_each_unless_floats_are_asked_for(tmp_path):
    x = draw(2, 512)
    layer, sizes = calibrate(nn.Dense(512, 512), x), {}
    for quant_mode in ("QUANT", "NONQUANT"):
        close(exported(tmp_path, layer, x, quant_mode=quant_mode), run(layer, x))
        sizes[quant_mode] = (tmp_path / "net.spx").stat().st_size
    assert sizes["QUANT"] < 1.3 * 512 * 512 < 4 * 512 * 512 < sizes["NONQUANT"]


def test_asymmetric_weights_of_few_outputs_take_a_byte_each(tmp_path):
    x = draw(2, 30000)
    layer = calibrate(nn.Dense(30000, 6), x, symmetric=False, narrow_range=False)
    close(exported(tmp_path, layer, x), run(layer, x))
    assert (tmp_path / "net.spx").stat().st_size < 0.3 * layer.weight.nbytes


def test_mean_and_std_dev_replace_the_inputs_observer(tmp_path):
    layer = calibrate(seeded(nn.Dense(6, 3)), X / 10)
    result = exported(tmp_path, layer, X, mean=20.4, std_dev=16)
    close(result, dense(layer, on_grid(X, 20, 16), **PER_CHANNEL))


def test_an_input_without_an_observer_gets_the_default_grid(tmp_path):
    layer = nn.DenseQuant.from_float(seeded(nn.Dense(6, 3)))
    run(layer.set_train(), X)
    with pytest.warns(UserWarning, match="clips it to"):
        exported(tmp_path, layer, np.zeros_like(X))
    close(sporec_runtime.load(tmp_path / "net.spx")(X), dense(layer, on_grid(X, 128, 127.5)))


def test_a_first_layer_in_float_gets_no_grid(tmp_path):
    net = leave_float(calibrate(Residual(), X), "stem")
    expected = run(net, X)
    np.testing.assert_allclose(
        exported(tmp_path, net, X), expected, atol=0.02 * abs(expected).max()
    )


@pytest.mark.parametrize(
    ("is_converted", "options", "message"),
    [
        (False, {"file_format": "AIR"}, "use file_format='SPX'"),
        (False, {"quant_mode": "INT8"}, "'quant_mode'"),
        (False, {"quant_mode": "QUANT"}, "fake-quant"),
        (False, {"mean": 0}, "only for a quantized network"),
        (True, {"std_dev": 0}, "positive 'std_dev'"),
        (True, {}, "fake_quant_input: it has seen no data"),
    ],
)
def test_a_refusal_writes_nothing(tmp_path, is_converted, options, message):
    layer = nn.Dense(6, 3).set_train()
    if is_converted:
        QuantizationAwareTraining().quantize(layer)
    with pytest.raises((ValueError, RuntimeError), match=message):
        ms.export(layer, X, file_name=tmp_path / "net", **{"file_format": "SPX"} | options)
    assert layer.training
    assert not list(tmp_path.iterdir())
