"""A network goes to MLIR with its weights beside it, and comes back as a Cell."""

import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import sporec as ms
from sporec import nn, ops
from sporec.compression.quant import calibrate

RNG = np.random.default_rng(0)
TABLE, SCALE = RNG.standard_normal((2, 5, 3), np.float32)
X, ROWS = RNG.standard_normal((2, 3), np.float32), np.array([4, 0], np.int32)


class Busy(nn.Cell):
    """Has namesakes, state, a loop, a branch, a checked index, a print and a write to an input."""

    def __init__(self):
        super().__init__(auto_prefix=False)
        self.table = ms.Parameter(TABLE, name='wé/"1"')
        self.scale = ms.Parameter(SCALE[0], name="other", requires_grad=False)
        self.scale.name = self.table.name
        self.calls = ms.Parameter(np.int32(0), name="ms.token", requires_grad=False)
        self.shift = ms.Tensor(SCALE[1:3])

    def construct(self, x, rows):
        self.calls += 1
        print("call", self.calls + 0)
        y = self.table[rows] * self.scale + self.shift
        while y.abs().sum() < 100:
            y = y * 2
        if x.sum() > 0:
            y = -y
        x[0] = 7.0
        return {"y": y, "more": [self.calls + 0, None]}


def expected_of(x):
    y = TABLE[ROWS] * SCALE[0] + SCALE[1:3]
    while abs(y).sum() < 100:
        y = y * 2
    return -y if x.sum() > 0 else y


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlir")
    ms.export(Busy(), ms.Tensor(X), ms.Tensor(ROWS), file_name=folder / "né t", file_format="MLIR")
    return folder / "né t.mlir"


def test_a_network_comes_back_with_its_effects_and_nesting(busy, capsys):
    assert sorted(x.name for x in busy.parent.iterdir()) == ["né t.mlir", "né t.mlir.safetensors"]
    cell = nn.GraphCell(ms.load(busy))
    assert [x.name for x in cell.trainable_params()] == ['wé/"1"']
    for call, sign in enumerate((1, -1), 1):
        result = cell(x := ms.Tensor(sign * X), ms.Tensor(ROWS))
        np.testing.assert_allclose(result["y"].asnumpy(), expected_of(sign * X), rtol=1e-5)
        assert result["more"] == [call, None]
        np.testing.assert_array_equal(x.asnumpy(), [[7, 7, 7], sign * X[1]])
    assert capsys.readouterr().out.split() == ["call", "1", "call", "2"]
    with pytest.raises(IndexError):
        cell(ms.Tensor(X), ms.Tensor(ROWS + 1))


def test_a_training_step_goes_on_training(tmp_path):
    net = nn.Dense(3, 5, ms.Tensor(TABLE), has_bias=False)
    step = nn.TrainOneStepCell(
        nn.WithLossCell(net, nn.MSELoss()), nn.SGD(net.trainable_params(), 0.1)
    )
    labels = np.ones((2, 5), np.float32)
    ms.export(step, X, labels, file_name=tmp_path / "step", file_format="MLIR")
    cell, weight = nn.GraphCell(ms.load(tmp_path / "step.mlir")), TABLE
    for _ in range(3):
        error = X @ weight.T - labels
        np.testing.assert_allclose(cell(X, labels).asnumpy(), (error**2).mean(), rtol=1e-5)
        weight = weight - 0.1 * 2 * error.T @ X / error.size
    np.testing.assert_array_equal(net.weight.asnumpy(), TABLE)


def test_a_loaded_network_has_gradients(tmp_path):
    net = nn.Dense(3, 5, ms.Tensor(TABLE), has_bias=False)
    ms.export(net, X, file_name=tmp_path / "net", file_format="MLIR")
    cell = nn.GraphCell(ms.load(tmp_path / "net.mlir"))
    (gradient,) = ms.grad(lambda x: cell(x).sum(), None, cell.trainable_params())(ms.Tensor(X))
    np.testing.assert_allclose(gradient.asnumpy(), np.tile(X.sum(0), (5, 1)), rtol=1e-5)


@pytest.mark.parametrize(("mode", "is_quantized"), [(None, True), ("NONQUANT", False)])
def test_the_file_says_whether_to_compute_in_integers(tmp_path, mode, is_quantized):
    calibrate(net := nn.SequentialCell(nn.Dense(3, 5)), [X])
    ms.export(net, X, file_name=tmp_path / "net", file_format="MLIR", quant_mode=mode)
    assert ms.load(tmp_path / "net.mlir").is_quantized == is_quantized


def test_a_module_written_by_hand_needs_no_attributes(tmp_path):
    (tmp_path / "sum.mlir").write_text("""
    func.func @f(%w: tensor<3xf32> {ms.parameter = "w"}, %x: tensor<3xf32>) -> tensor<3xf32> {
      %0 = "ms.add"(%x, %w) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
      return %0 : tensor<3xf32>
    }""")
    save_file({"w": X[0]}, tmp_path / "sum.mlir.safetensors")
    result = nn.GraphCell(ms.load(tmp_path / "sum.mlir"))(X[1])
    np.testing.assert_array_equal(result.asnumpy(), X[0] + X[1])


def edited(old, new):
    return lambda model, _: model.write_text(model.read_text().replace(old, new, 1))


def with_table(table):
    return lambda _, file: save_file({**load_file(file), 'wé/"1"': table}, file)


DAMAGE = {
    "weights file .* is missing": lambda _, file: file.unlink(),
    "weights file .* is damaged": lambda _, file: file.write_bytes(file.read_bytes()[:-1]),
    "checksum": lambda _, file: file.write_bytes(file.read_bytes()[:-1] + b"!"),
    "lacks .* and \\d more": lambda _, file: save_file({"a": X}, file),
    r"as float32\[2, 3\], but the model needs float32\[5, 3\]": with_table(X),
    "outside the model's folder": edited('ms.weights = "', 'ms.weights = "../'),
    "stage 'fused'": edited("ms.weights", 'ms.stage = "fused", ms.weights'),
    "several devices": edited("ms.weights", "ms.ranks = 2, ms.weights"),
    "ms.outputs is malformed": edited('ms.outputs = "', 'ms.outputs = "]'),
    "calls a Python function": edited('function = "print"', 'function = "python"'),
    r"line \d+, column \d+": lambda model, _: model.write_bytes(model.read_bytes()[:900]),
    "needs a public function": lambda model, _: model.write_text(""),
    "line 1|neither MLIR": lambda model, _: model.write_bytes(b"\xff\xfe\x00 foreign"),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_damage_is_refused_by_name(busy, tmp_path, cause):
    model = shutil.copytree(busy.parent, tmp_path / "copy") / busy.name
    DAMAGE[cause](model, model.with_suffix(".mlir.safetensors"))
    with pytest.raises(ValueError, match=f"né t.mlir: .*({cause})"):
        ms.load(model)


def test_a_failed_export_leaves_the_files_as_they_were(tmp_path):
    (tmp_path / "net.mlir").write_text("old")
    (tmp_path / "net.mlir.safetensors").mkdir()
    with pytest.raises(OSError, match="directory"):
        ms.export(nn.Dense(3, 5), X, file_name=tmp_path / "net", file_format="MLIR")
    with pytest.raises(TypeError, match="one graph"):
        ms.export(ops.nonzero, ms.Tensor(X), file_name=tmp_path / "net", file_format="MLIR")
    assert (tmp_path / "net.mlir").read_text() == "old"
    assert len([*tmp_path.iterdir()]) == 2
