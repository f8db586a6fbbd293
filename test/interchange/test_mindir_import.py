"""Files that MindSpore 2.10 exported give its results. `check_mindir_import.py` records them."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sporec as ms
import sporec_runtime
from interchange.mindir.recordings import FOLDER, TOLERANCE, calls_of, error_of, leaves, model_of
from sporec import nn
from sporec._mindir_schema import Kind, message_class
from sporec.compression.quant import calibrate

NAMES = sorted(x.stem for x in FOLDER.glob("*.npz") if "." not in x.stem)


def cell_of(name):
    return nn.GraphCell(ms.load(model_of(name)))


@pytest.mark.parametrize("name", NAMES)
def test_a_recorded_network_gives_mindspores_results(name):
    assert error_of(name) < TOLERANCE


def test_the_weights_keep_their_names_and_statistics_do_not_train():
    cell, expected = cell_of("tiny_conv"), dict(np.load(FOLDER / "tiny_conv.mindir.expected.npz"))
    x, y = expected.pop("input"), expected.pop("output")
    np.testing.assert_allclose(cell(x).asnumpy(), y, atol=1e-6)
    np.testing.assert_equal({x.name: x.asnumpy() for x in cell.get_parameters()}, expected)
    fixed = {x.name for x in cell.untrainable_params()}
    assert fixed == {"bn.moving_mean", "bn.moving_variance"}
    assert not cell_of("counter").trainable_params()


def test_it_is_fine_tuned_as_the_network_itself_is():
    cell, (((x,), _),) = cell_of("lenet_small"), calls_of("lenet_small")
    layers = [nn.Conv2d(1, 2, 5, pad_mode="valid"), nn.ReLU(), nn.MaxPool2d(2, 2)]
    layers += [nn.Conv2d(2, 2, 5, pad_mode="valid"), nn.ReLU(), nn.MaxPool2d(2, 2), nn.Flatten()]
    layers += [nn.Dense(50, 6), nn.ReLU(), nn.Dense(6, 4), nn.ReLU(), nn.Dense(4, 10)]
    twin, losses = nn.SequentialCell(layers), []
    assert ms.load_param_into_net(twin, cell.parameters_dict()) == ([], [])
    for net in (cell, twin):
        optimizer = nn.SGD(net.trainable_params(), 0.1)
        step = ms.jit(nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), optimizer))
        losses.append([float(step(ms.Tensor(x), ms.ops.ones((2, 10)))) for _ in range(3)])
    np.testing.assert_allclose(*losses, rtol=1e-5)
    assert losses[0][2] < losses[0][0]


def test_a_gradient_passes_through_a_loop():
    cell, ((x, count), _) = cell_of("loop"), calls_of("loop")[2]
    weights = {x.name: x.asnumpy().astype(float) for x in cell.trainable_params()}

    def total(bias):
        y = x
        for _ in range(count):
            y = np.tanh(y @ weights["step.weight"].T + bias) + y
        return y.sum() * 2

    bias = weights["step.bias"]
    expected = [(total(bias + step) - total(bias - step)) / 2e-6 for step in np.eye(3) * 1e-6]
    gradient = ms.grad(lambda x: cell(x, count)[0].sum(), None, cell.parameters_dict()["step.bias"])
    np.testing.assert_allclose(gradient(ms.Tensor(x)).asnumpy(), expected, rtol=1e-4)


def test_its_layers_are_found_in_branches_too():
    assert [type(x) for x in cell_of("branches").cells()] == [nn.Dense] * 2


@pytest.mark.cpu_only
def test_it_is_quantized():
    cell, (((x,), (y,)),) = cell_of("lenet_small"), calls_of("lenet_small")
    calibrate(cell, [x])
    assert [type(x).__name__ for x in cell.cells()] == ["Conv2dQuant"] * 2 + ["DenseQuant"] * 3
    exe = ms.compile(cell, x, integer=True)
    assert "xi8>" in exe.ir("quantized")
    np.testing.assert_allclose(exe(x).asnumpy(), y, atol=0.03 * abs(y).max())


@pytest.mark.cpu_only
def test_it_is_sharded():
    ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel", device_num=2, full_batch=True)
    try:
        exe = ms.compile(cell_of("lenet_small"), calls_of("lenet_small")[0][0][0])
    finally:
        ms.reset_auto_parallel_context()
    assert "tensor<1x2x28x28xf32>" in exe.ir("partitioned")


@pytest.mark.cpu_only
def test_ms_compile_takes_it(tmp_path):
    command = [Path(sys.executable).with_name("ms-compile"), model_of("nested"), "-o", "model.spx"]
    summary = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    ((inputs, outputs),) = calls_of("nested")
    assert summary.stdout.count("\noutput") == len(outputs)
    results = leaves(sporec_runtime.load(tmp_path / "model.spx")(*inputs))
    np.testing.assert_allclose(results, outputs, rtol=1e-6)


def test_mutable_inputs_are_given_as_they_were_exported():
    (first, second, third, count), (expected, _) = calls_of("mutable")[0]
    result, _ = cell_of("mutable")((first, [second, third]), int(count))
    np.testing.assert_allclose(result.asnumpy(), expected, rtol=1e-6)
    with pytest.raises(TypeError, match=r"needs int64\[\] as 'count'"):
        cell_of("mutable")((first, (second, third)), 2.5)


def test_a_raise_in_the_model_is_raised():
    with pytest.raises(ValueError, match="it has a NaN"):
        cell_of("checked")(np.full((3, 2), np.nan, np.float32)).asnumpy()


def edited(edit):
    def damage(model):
        proto = message_class().FromString(model.read_bytes())
        edit(proto)
        model.write_bytes(proto.SerializeToString())

    return damage


def with_other_operators(proto):
    named = {x.op_type: x for x in proto.primitives}
    named["MatMul"].attribute.add(name="sparsity", type=Kind.INT64, i=2)
    named["BiasAdd"].op_type, named["Load"].op_type = "PyExecute", "Custom"


def with_location(location):
    return edited(
        lambda proto: setattr(proto.graph.parameter[0].external_data, "location", location)
    )


def weights_of(model):
    return model.parent / "split_variables/data_0"


DAMAGE = {
    "operators: Custom, MatMul with sparsity, PyExecute$": edited(with_other_operators),
    "no MindIR file": lambda model: model.write_bytes(b"PK\x03\x04 foreign"),
    "has no graph": lambda model: model.write_bytes(b""),
    "encrypted": lambda model: model.write_bytes(bytes.fromhex("d85e3a7f") + bytes(99)),
    "'split_variables/data_0' is missing": lambda model: weights_of(model).unlink(),
    "data_0' is cut short": lambda model: weights_of(model).write_bytes(bytes(70)),
    "'../data_0' is outside the model's folder": with_location("../data_0"),
    "'/data_0' is outside the model's folder": with_location("/data_0"),
    "bytes for float32": edited(lambda proto: proto.graph.parameter[0].dims.append(2)),
    "dtype complex64": edited(lambda x: setattr(x.graph.parameter[0], "data_type", Kind.COMPLEX64)),
    "nothing defines": edited(lambda proto: proto.graph.node.pop()),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_damage_is_refused_by_name(tmp_path, cause):
    shutil.copytree(FOLDER / "split_variables", tmp_path / "split_variables")
    DAMAGE[cause](model := Path(shutil.copy(model_of("split"), tmp_path)))
    with pytest.raises(ValueError, match=f"split_graph.mindir: .*{cause}"):
        ms.load(model)


def test_a_file_that_is_cut_short_anywhere_is_refused(tmp_path):
    data, path = model_of("nested").read_bytes(), tmp_path / "cut.mindir"
    for size in range(len(data) - 3, 0, -29):  # the last two bytes are a version number
        path.write_bytes(data[:size])
        with pytest.raises(ValueError, match=r"cut\.mindir: .*cut short"):
            ms.load(path)
