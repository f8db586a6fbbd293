"""An ONNX model as a Cell: its control flow, what can be done with it, and bad files."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import sporec as ms
from contexts import context
from interchange.onnx_models import cell_of, expected_of, model_of, results_of
from parallel.ranks import launch
from sporec import nn
from sporec.compression.quant import calibrate

RNG = np.random.default_rng(0)
IMAGES = RNG.standard_normal((8, 3, 6, 6), np.float32)


def normal(*shape):
    return RNG.standard_normal(shape, np.float32) / 4


WEIGHTS = {"f": normal(8, 3, 3, 3), "b": normal(8), "w": normal(128, 4), "c": normal(4)}
CLASSIFIER = """g (float[batch, 3, 6, 6] x) => (float[batch, 4] y) {
    a = Conv(x, f, b)  r = Relu(a)
    first = Shape<end=1>(r)  rest = Constant<value_ints=[-1]>()  shape = Concat<axis=0>(first, rest)
    flat = Reshape(r, shape)  y = Gemm(flat, w, c)
}"""


@pytest.fixture
def model():
    return model_of(CLASSIFIER, **WEIGHTS)


def check(model, folder, *cases, tolerance=1e-5):
    net = cell_of(model, folder)
    for inputs in cases:
        for y, expected in zip(results_of(net, *inputs), expected_of(model, *inputs), strict=True):
            np.testing.assert_allclose(y, expected, tolerance, tolerance, strict=True)
    return net


@pytest.mark.filterwarnings("error")
def test_shape_arithmetic_is_folded_for_each_batch(model, tmp_path, mode):
    net = check(model, tmp_path, [IMAGES], [IMAGES[:3]])
    assert "i64>" not in ms.compile(net, IMAGES).ir("simplified")


@pytest.mark.parametrize(("device", "tolerance"), [("GPU", 1e-5), ("Ascend", 1e-2)])
def test_it_runs_on_the_simulators(model, tmp_path, monkeypatch, device, tolerance):
    monkeypatch.setenv("SPOREC_SIMULATE", "1")
    with context(device_target=device):
        check(model, tmp_path, [IMAGES], tolerance=tolerance)


def test_it_trains_as_the_same_layers_do_and_keeps_its_names(model, tmp_path):
    own = nn.SequentialCell(
        nn.Conv2d(3, 8, 3, 1, "valid", has_bias=True), nn.ReLU(), nn.Flatten(), nn.Dense(128, 4)
    )
    for parameter, name in zip(own.trainable_params(), "fbwc", strict=True):
        parameter.set_data(ms.Tensor(WEIGHTS[name].T if name == "w" else WEIGHTS[name]))
    nets, target, losses = (cell_of(model, tmp_path), own), ms.Tensor(normal(8, 4)), []
    for net in nets:
        optimizer = nn.SGD(net.trainable_params(), 0.01)
        step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), optimizer)
        losses.append([float(step(ms.Tensor(IMAGES), target)) for _ in range(5)])
    np.testing.assert_allclose(*losses, 1e-4)
    assert losses[0][-1] < losses[0][0] / 2
    ms.save_checkpoint(nets[0], str(tmp_path / "tuned.ckpt"))
    saved = ms.load_checkpoint(str(tmp_path / "tuned.ckpt"))
    assert saved.keys() == WEIGHTS.keys()
    ms.load_checkpoint(str(tmp_path / "tuned.ckpt"), again := cell_of(model, tmp_path))
    np.testing.assert_allclose(results_of(again, IMAGES), results_of(own, IMAGES), atol=1e-5)


@pytest.mark.parametrize("level", ["O2", "O3"])
def test_it_runs_in_mixed_precision(model, tmp_path, level):
    (y,) = results_of(ms.amp.auto_mixed_precision(cell_of(model, tmp_path), level), IMAGES)
    assert 0 < abs(y - expected_of(model, IMAGES)[0]).max() < 0.02


@pytest.mark.cpu_only
def test_its_weights_are_split_among_ranks(model, tmp_path):
    onnx.save(model, tmp_path / "model.onnx")
    np.savez(tmp_path / "case.npz", x=IMAGES, y=expected_of(model, IMAGES)[0])
    script = Path(__file__).with_name("shard_on_ranks.py")
    assert launch(2, script, tmp_path).stdout.count("(2, 128)") == 2


@pytest.mark.cpu_only
def test_it_is_calibrated_and_runs_in_integers(model, tmp_path):
    calibrate(net := cell_of(model, tmp_path), [IMAGES])
    executable = ms.compile(net, IMAGES, integer=True)
    text, (expected,) = executable.ir("quantized"), expected_of(model, IMAGES)
    assert "ms.integer_conv" in text and "ms.integer_matmul" in text
    assert abs(executable(ms.Tensor(IMAGES)).asnumpy() - expected).max() < abs(expected).max() / 20


@pytest.mark.cpu_only
def test_quantize_pairs_take_the_integer_path(tmp_path):
    scales, step = np.linspace(0.002, 0.004, 8, dtype=np.float32), np.float32(0.05)
    model = model_of(
        """g (float[8, 3, 6, 6] x) => (float[8, 8, 4, 4] y) {
            codes = QuantizeLinear(x, step, zero)  rounded = DequantizeLinear(codes, step, zero)
            f = DequantizeLinear<axis=0>(f8, scales, zeros)
            b = DequantizeLinear<axis=0>(b32, products, wide_zeros)
            a = Conv(rounded, f, b)
            later = QuantizeLinear(a, step, zero)  y = DequantizeLinear(later, step, zero)
        }""",
        f8=RNG.integers(-127, 128, (8, 3, 3, 3), np.int8),
        b32=RNG.integers(-5000, 5000, 8, np.int32),
        scales=scales,
        products=scales * step,
        step=np.array(step),
        zero=np.array(120, np.uint8),
        zeros=np.zeros(8, np.int8),
        wide_zeros=np.zeros(8, np.int32),
    )
    net, (expected,) = cell_of(model, tmp_path), expected_of(model, IMAGES)
    executable = ms.compile(net, IMAGES, integer=True)
    assert "ms.integer_conv" in executable.ir("quantized")
    for run in net, executable:
        steps = np.round(abs(results_of(run, IMAGES)[0] - expected) / step)
        assert steps.max() <= 1 and steps.mean() < 0.01


@pytest.mark.filterwarnings("error")
def test_branches_and_loops_are_those_of_one_graph(tmp_path):
    text = """g (float[3] x, bool c, int64 n) => (float[3] y, float[3] z, float[20, 3] steps) {
        y = If(c) <then_branch = a () => (float[3] r) { r = Mul(x, w) },
                   else_branch = b () => (float[3] r) { r = Neg(x) }>
        yes = Constant<value = bool {1}>()  twenty = Constant<value_int=20>()
        z = Loop(n, yes, y) <body = b (int64 i, bool go, float[3] v) => (bool on, float[3] u) {
            u = Add(v, w)  total = ReduceMax<keepdims=0>(u)  most = Constant<value_float=9.0>()
            on = Less(total, most) }>
        last, steps = Loop(twenty, yes, x) <body = b (int64 i, bool go, float[3] v)
                => (bool on, float[3] u, float[3] shown) {
            on = Identity(go)  u = Sin(v)  shown = Mul(u, w) }>
    }"""
    x, flags = normal(3), [(True, 2), (False, 99), (True, 0)]
    cases = [(x, np.array(c), np.array(n)) for c, n in flags]
    model = model_of(text, w=np.float32([1, 2, 3]))
    net = cell_of(model, tmp_path)
    for case in cases:
        y, z, steps = results_of(net, *case)
        expected = expected_of(model, *case)
        np.testing.assert_allclose([y, z], expected[:2], 1e-5)
        np.testing.assert_allclose(steps, expected[2], 1e-5)
    text = ms.compile(net, *cases[0]).ir("simplified")
    assert all(op in text for op in ("scf.if", "scf.while", "ms.scan"))


def test_a_models_own_function_takes_the_attributes_of_its_call(tmp_path):
    text = """g (float[3] x) => (float[3] y) { a = own.Leak<k=0.5>(x)  y = own.Leak<k=0.1>(a) }
        <domain: "own", opset_import: ["": 19]> Leak<k>(x) => (y) {
            y = LeakyRelu<alpha: float = @k>(x) }"""
    net = cell_of(model_of(text), tmp_path)
    np.testing.assert_allclose(results_of(net, np.float32([-2, 0, 3])), [[-0.1, 0, 3]], 1e-6)


def test_a_shape_that_depends_on_data_runs_eagerly_and_says_so(tmp_path):
    model = model_of("g (float[4] x) => (int64[1, n] y) { a = Relu(x)  y = NonZero(a) }")
    with pytest.warns(UserWarning, match=r"runs eagerly.*model.onnx:2"):
        check(model, tmp_path, [np.float32([1, -1, 0, 2])], [np.float32([0, 1, 0, 0])])


@pytest.mark.cpu_only
def test_quantize_pairs_round_halves_to_even(tmp_path):
    def pair(source, grid, result):
        codes = f"{result}_codes = QuantizeLinear({source}, {grid})"
        return f"{codes}  {result} = DequantizeLinear({result}_codes, {grid})"

    model = model_of(
        f"""g (float[600] x, float[600] z) => (float[600] a, float[600] b, float[600] c) {{
            {pair("x", "one, odd", "a")}  {pair("z", "tenth, signed", "c")}
            clipped = Clip(a, lowest, highest)  {pair("clipped", "two, odd", "b")}
        }}""",
        one=np.float32(1),
        two=np.float32(2),
        tenth=np.float32(0.1),
        lowest=np.float32(-7),
        highest=np.float32(53),
        odd=np.uint8(121),
        signed=np.int8(-4),
    )
    halves = np.arange(-300, 300, dtype=np.float32) / 2
    inputs = halves, halves * np.float32(0.1)
    net, expected = cell_of(model, tmp_path), expected_of(model, *inputs)
    np.testing.assert_array_equal(results_of(net, *inputs), expected)
    in_integers = results_of(ms.compile(net, *inputs, integer=True), *inputs)
    np.testing.assert_allclose(in_integers, expected, atol=1e-5)


def test_the_state_has_each_weight_once_by_the_files_name(tmp_path):
    weights = {"matmul2.weight": normal(3, 3), "w": normal(3, 3), "matmul1": normal(3)}
    text = """g (float[2, 3] x) => (float[2, 3] y) {
        a = MatMul(x, "matmul2.weight")  b = MatMul(a, w)  y = Add(b, matmul1)
    }"""
    net = cell_of(model_of(text, **weights), tmp_path)
    state = net.state_dict()
    assert list(state) == [x.name for x in net.trainable_params()] == list(weights)
    assert all(x.name == name for name, x in state.items())
    assert list(nn.SequentialCell(net).state_dict()) == [f"0.{name}" for name in weights]
    zeros = {name: ms.ops.zeros_like(x) for name, x in state.items()}
    assert not any(net.load_state_dict(zeros | {"matmul1.weight": zeros["w"]}))
    assert not net(ms.ops.ones((2, 3))).any()
    net.load_state_dict({"matmul1.weight": zeros["w"] + 1}, strict=False)
    assert (net.matmul1.weight == 1).all()


def test_a_wrong_input_is_named(model, tmp_path):
    net = cell_of(model, tmp_path)
    with pytest.raises(ValueError, match=r"needs float32\[batch, 3, 6, 6\] as 'x', got"):
        net(ms.Tensor(IMAGES[:, :2]))
    with pytest.raises(TypeError, match=r"takes 1 inputs \(x\), got 0"):
        net()


def test_all_unsupported_operators_are_listed(tmp_path):
    text = """g (float x, bool c) => (float y) {
        a = own.Warp(x)  b = Relu<leak=1>(a)  drawn = Bernoulli(b)
        y = If(c) <then_branch = t () => (float r) { r = Multinomial(b) },
                   else_branch = e () => (float r) { r = own.Warp(b) }>
    }"""
    listed = "Bernoulli, Multinomial, Relu with leak, own.Warp"
    with pytest.raises(ValueError, match=rf"model.onnx: .*: {listed}$"):
        cell_of(model_of(text), tmp_path)


def test_a_file_that_is_cut_short_or_foreign_is_refused(model, tmp_path):
    whole, path = model.SerializeToString(), tmp_path / "bad.onnx"
    pointer = b"version https://git-lfs.github.com/spec/v1\n"
    for data in (*(whole[:end] for end in range(0, len(whole) - 12, 97)), pointer, b"PK\3\4" * 9):
        path.write_bytes(data)
        with pytest.raises(ValueError, match=r"bad.onnx: it is cut short, damaged or no ONNX"):
            ms.load(path)


def test_a_value_that_nothing_computes_is_named(tmp_path):
    with pytest.raises(ValueError, match=r"model.onnx: nothing computes 'a' before it is read"):
        cell_of(model_of("g (float x) => (float y) { y = Relu(a)  a = Neg(x) }"), tmp_path)


@pytest.fixture
def split(model, tmp_path):
    """A model in a folder of its own, with its weights in a file beside it."""
    (folder := tmp_path / "mödel").mkdir()
    keywords = {"save_as_external_data": True, "location": "weights", "size_threshold": 0}
    onnx.save(model, folder / "a.ONNX", "protobuf", **keywords)
    return folder / "a.ONNX"


def test_external_weights_are_read_from_the_models_folder(split):
    expected = expected_of(model_of(CLASSIFIER, **WEIGHTS), IMAGES)
    actual = results_of(nn.GraphCell(ms.load(split)), IMAGES)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("gone", "is missing"),
        ("short", "is cut short"),
        ("../outside", "is outside the model's folder"),
        ("{parent}/outside", "is outside the model's folder"),
        ("link", "is a link that leads outside"),
        (".", "is not a regular file"),
    ],
)
def test_a_bad_weights_file_is_refused_by_name(split, tmp_path, location, cause):
    data, location = split.with_name("weights").read_bytes(), location.format(parent=tmp_path)
    (tmp_path / "outside").write_bytes(data)
    split.with_name("short").write_bytes(data[:-1])
    split.with_name("link").symlink_to(tmp_path / "outside")
    model = onnx.load(split, "protobuf", load_external_data=False)
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = location
    split.write_bytes(model.SerializeToString())
    with pytest.raises(ValueError, match=rf"a.ONNX: its weights file '{location}' {cause}"):
        ms.load(split)
