"""ONNX and MindIR files, checked, run by onnx's own evaluator, and read back."""

import itertools
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import sporec as ms
from compiler.test_ops import ROWS
from interchange.exporting.peer import leaves
from interchange.exporting.suites import normal, op_case, seeded
from sporec import nn, ops
from sporec._exporting import storage
from sporec._mindir_schema import message_class
from sporec.compression.quant import QuantizationAwareTraining, calibrate
from sporec_dialects import ops as core

FORMATS = pytest.mark.parametrize("format_", ["ONNX", "MINDIR"])
IMAGES, X = normal(2, 2, 6, 6), normal(2, 3)


@pytest.fixture
def export(tmp_path):
    def write(net, *inputs, format_="ONNX", **options):
        path = tmp_path / f"net.{format_.lower()}"
        ms.export(net, *map(ms.Tensor, inputs), file_name=path, file_format=format_, **options)
        if format_ == "ONNX":
            onnx.checker.check_model(path, full_check=True)
        return path

    return write


def run(net, *inputs):
    return [np.array(y.asnumpy()) for y in leaves(net(*map(ms.Tensor, inputs)))]


def evaluated(path, *inputs):
    model = ReferenceEvaluator(onnx.load(path))
    with np.errstate(all="ignore"):
        return model.run(None, dict(zip(model.input_names, inputs, strict=True)))


def loaded(path):
    return nn.GraphCell(ms.load(path))


def assert_close(found, expected, tolerance=1e-5):
    for a, b in zip(found, expected, strict=True):
        scale = abs(b[np.isfinite(b)].astype(float)).max(initial=1)
        if b.dtype.kind == "f":
            np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * scale, strict=True)
        else:
            np.testing.assert_array_equal(a, b, strict=True)


def operators(path):
    if path.suffix == ".onnx":
        names = [node.op_type for node in onnx.load(path).graph.node]
    else:
        nodes = message_class().FromString(path.read_bytes()).graph.node
        names = [node.op_type.removeprefix("REF::").partition(":")[0] for node in nodes]
    plumbing = "Constant Load TupleGetItem MakeTuple UpdateState Depend"
    return [name for name in names if name not in plumbing.split()]


def convolutional():
    layers = [nn.Conv2d(2, 4, 3, has_bias=True), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2, 2)]
    layers += [nn.Conv2dTranspose(4, 2, 3, 2), nn.ReLU6(), nn.AvgPool2d(3, 3), nn.Flatten()]
    return seeded(nn.SequentialCell([*layers, nn.Dense(8, 3), nn.LayerNorm([3]), nn.Softmax()]))


@pytest.mark.parametrize(
    ("format_", "expected"),
    [
        (
            "ONNX",
            "Conv BatchNormalization Relu MaxPool ConvTranspose Clip AveragePool Reshape Gemm "
            "LayerNormalization Softmax",
        ),
        (
            "MINDIR",
            "Conv2D BiasAdd BatchNorm ReLU MaxPool Conv2DTranspose ReLU6 AvgPool Reshape MatMul "
            "BiasAdd LayerNorm Softmax",
        ),
    ],
)
def test_layers_keep_their_operators_and_weights(export, format_, expected):
    net = convolutional()
    assert operators(export(net, IMAGES[:1], format_=format_)) == expected.split()
    path = export(net, IMAGES, format_=format_)
    assert operators(path) == expected.split()
    cell = loaded(path)
    assert_close(run(cell, IMAGES), run(net, IMAGES))
    ours, theirs = ({x.name: x.asnumpy() for x in each.get_parameters()} for each in (net, cell))
    np.testing.assert_equal(theirs, ours)


@pytest.mark.parametrize("opset", [13, 17, onnx.defs.onnx_opset_version()])
def test_each_opset_gets_the_operators_that_it_has(export, opset):
    norm = seeded(nn.LayerNorm([3]))

    def net(x):
        return norm(x), x.mean(0), x.max(1), x.sum(1)

    path = export(net, X, opset_version=opset)
    assert onnx.load(path).opset_import[0].version == opset
    assert ("LayerNormalization" in operators(path)) == (opset >= 17)
    assert_close(evaluated(path, X), run(net, X))


# The compiler makes these after the stage that is exported. Bitcast needs a later opset.
LATER = core.Mix, core.RangeSum, core.Dequantize, core.Requantize, core.PadCodes, core.Bitcast
LATER += core.IntegerMul, core.IntegerMatMul, core.IntegerConv


@FORMATS
def test_every_core_op_is_written_or_refused(export, format_):
    """One file holds them all, each in one of its dtypes."""
    cases = []
    for at, row in enumerate(ROWS):
        dtypes = [x for x in row.dtypes if x.itemsize != 2] or row.dtypes
        if isinstance(row.op, core.ConvInputGrad) and row.op.groups == 2:
            dtypes = dtypes[-1:]  # composed of other ops, as the evaluator's own fails on it
        op = row.op_for(dtype := dtypes[at % len(dtypes)])
        case = op_case(op, row.inputs(dtype))
        if not isinstance(op, LATER):
            cases.append(case)
        elif isinstance(op, core.RangeSum):
            with pytest.raises(NotImplementedError, match=r"needs ms\.range_sum of "):
                export(case.net, *case.calls[0], format_=format_)

    def net(*inputs):
        rest = iter(inputs)
        return [case.net(*itertools.islice(rest, len(case.calls[0]))) for case in cases]

    inputs = [x for case in cases for x in case.calls[0]]
    path = export(net, *inputs, format_=format_)
    expected = [y for case in cases for y in run(case.net, *case.calls[0])]
    if format_ == "ONNX":
        assert_close(evaluated(path, *inputs), expected)
    else:
        assert len(ms.load(path).outputs) == len(expected)


class Steered(nn.Cell):
    def __init__(self):
        super().__init__()
        self.step, self.gru = nn.Dense(3, 3), nn.GRU(3, 2, bidirectional=True)

    def construct(self, x, count):
        while count > 0:
            x = ops.tanh(self.step(x)) if x.sum() > 0 else -x
            count = count - 1
        return x, self.gru(x[:, None])[0]


@FORMATS
def test_branches_and_loops_follow_the_data(export, format_):
    path = export(net := seeded(Steered()), X, np.int32(1), format_=format_)
    cell = loaded(path)
    for inputs in ((X, np.int32(0)), (X, np.int32(3)), (-X, np.int32(3))):
        assert_close(run(cell, *inputs), run(net, *inputs))
        if format_ == "ONNX":
            assert_close(evaluated(path, *map(np.array, inputs)), run(net, *inputs))


@FORMATS
def test_an_index_wraps_or_stops_the_run(export, format_):
    def net(x, at):
        return x[at], ops.gather_elements(x, 1, at.reshape(2, 1))

    cell = loaded(export(net, X, good := np.array([-1, 0]), format_=format_))
    assert_close(run(cell, X, good), run(net, X, good))
    path = export(lambda x, at: net(x, at)[1], X, good, format_=format_)
    with pytest.raises(IndexError):
        run(loaded(path), X, np.array([3, 0]))  # which would be an element of the next row


class Tally(nn.Cell):
    def __init__(self):
        super().__init__()
        self.total = ms.Parameter(np.zeros((2, 3), np.float32), requires_grad=False)

    def construct(self, x):
        before = self.total * 1
        ops.assign_add(self.total, x)
        return before, [None, {"after": self.total * 1}]


def test_mindir_keeps_state_and_nesting(export):
    cell = loaded(export(Tally(), X, format_="MINDIR"))
    for call in range(2):
        before, (nothing, (after,)) = cell(ms.Tensor(X))
        assert nothing is None
        assert_close([before.asnumpy(), after.asnumpy()], [call * X, (call + 1) * X])


def test_onnx_leaves_out_statistics_that_no_result_reads(export):
    path = export(net := nn.BatchNorm2d(2, use_batch_statistics=True), IMAGES)
    assert [x.name for x in onnx.load(path).graph.initializer] == ["gamma", "beta"]
    assert_close(evaluated(path, IMAGES), run(net, IMAGES))


def test_onnx_draws_new_random_numbers_each_run(export):
    model = ReferenceEvaluator(str(export(lambda x: x + ops.rand(1000), np.float32(1))))
    first, second = (model.run(None, {"x": np.ones((), np.float32)})[0] for _ in range(2))
    assert 1 <= first.min() < 1.1 < 1.9 < first.max() <= 2
    assert (first != second).mean() > 0.99


def test_fake_quant_becomes_pairs_unless_floats_are_asked_for(export):
    net = calibrate(seeded(nn.SequentialCell([nn.Dense(3, 8), nn.ReLU(), nn.Dense(8, 2)])), X)
    counts = Counter(operators(path := export(net, X, opset_version=21)))
    assert counts["QuantizeLinear"] == counts["DequantizeLinear"] >= 4
    assert_close(evaluated(path, X), expected := run(net, X))
    assert_close(run(loaded(path), X), expected)
    path = export(net, X, quant_mode="NONQUANT")
    assert "QuantizeLinear" not in operators(path)
    assert_close(evaluated(path, X), expected)
    with pytest.raises(NotImplementedError, match="has seen no data"):
        export(QuantizationAwareTraining().quantize(nn.Dense(3, 2)), X)


def test_ports_take_the_given_names(tmp_path):
    class Two(nn.Dense):
        def construct(self, image, shift):
            return (y := super().construct(image)), y, shift

    def ports(**options):
        ms.onnx.export(net, X, X, file_name=tmp_path / "new/net", **options)
        onnx.checker.check_model(model := onnx.load(tmp_path / "new/net.onnx"), full_check=True)
        groups = model.graph.input, model.graph.output, model.graph.initializer
        return [" ".join(x.name for x in group) for group in groups]

    net = Two(3, 2)
    assert ports() == ["image shift", "output0 output1 output2", "weight bias"]
    named = ports(input_names=["shift"], output_names=["é y", "output2"])
    assert named[:2] == ["shift shift_1", "é y output2 output2_1"]
    assert ports(export_params=False)[::2] == ["image shift weight bias", ""]
    assert ports(keep_initializers_as_inputs=True)[::2] == [
        "image shift weight bias",
        "weight bias",
    ]


@FORMATS
def test_large_weights_go_in_a_second_file(export, monkeypatch, format_):
    monkeypatch.setattr(storage, "LARGEST", 3000)
    dense, table = seeded(nn.Dense(3, 300)), ms.Tensor(normal(300))

    def net(x):
        return dense(x) * table

    path = export(net, X, format_=format_)
    assert path.stat().st_size < 3000 < path.with_name(f"{path.name}.data").stat().st_size
    assert_close(run(loaded(path), X), run(net, X))


def test_all_that_cannot_be_written_is_one_error_and_the_older_file_stays(export):
    older = (path := export(nn.ReLU(), X)).read_bytes()
    tally = Tally()

    def net(x):
        print(x)
        if x.sum() > 9:
            raise ValueError("too large")
        return ops.nextafter(x, x + 1), tally(x)

    with pytest.raises(NotImplementedError) as caught:
        export(net, X)
    first = net.__code__.co_firstlineno
    problems = str(caught.value).splitlines()[1:]
    for line, text in ((1, "prints"), (3, "raises"), (4, "NextAfter needs ms.bitcast")):
        assert any(f"{__file__}:{first + line}: " in x and text in x for x in problems)
    assert problems[-1] == "  it updates 'total'"
    assert [x.read_bytes() for x in path.parent.iterdir()] == [older]


def test_a_write_to_an_input_is_warned_of(export):
    def net(x):
        x[0] = 0
        return x + 1

    with pytest.warns(UserWarning, match="does not see the write to input 0"):
        path = export(net, X)
    assert_close(evaluated(path, X), run(net, X))


def test_open_sizes_are_refused_or_warned_of(export, tmp_path):
    net, any_batch = nn.Dense(3, 2), ms.Tensor(shape=[None, 3], dtype=ms.float32)
    with pytest.raises(NotImplementedError, match="cannot leave a size open"):
        ms.export(net, any_batch, file_name=tmp_path / "net", file_format="MINDIR")
    net.set_inputs(any_batch)
    with pytest.warns(UserWarning, match="for the examples' shapes"):
        export(net, X)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"dynamic_axes": {"x": {0: "batch"}}}, NotImplementedError, "'dynamic_axes'"),
        ({"enc_key": b"0" * 16}, NotImplementedError, "'enc_key'"),
        ({"opset_version": 11}, ValueError, "needs 13 to .* as 'opset_version', got 11"),
        ({"input_names": "x"}, ValueError, "a list of names as 'input_names'"),
        ({"output_names": ["a", "b"]}, ValueError, "2 'output_names', but the network has 1"),
        ({"input_names": ["bias"]}, ValueError, "two tensors the name 'bias'"),
        ({"format_": "MINDIR", "input_names": ["x"]}, ValueError, "only with file_format='ONNX'"),
        ({"format_": "MINDIR", "quant_mode": "QUANT"}, ValueError, "quant_mode='QUANT'"),
        ({"verbose": True}, TypeError, "'verbose'"),
    ],
)
def test_an_option_is_refused_by_name(export, tmp_path, options, error, message):
    with pytest.raises(error, match=message):
        export(nn.Dense(3, 2), X, **options)
    assert not list(tmp_path.iterdir())
