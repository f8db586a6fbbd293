"""`ms-compile`, mostly in this process, which saves importing the compiler each time."""

import contextlib
import os
import pty
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser
from onnx.reference import ReferenceEvaluator

import sporec as ms
import sporec_runtime
from sporec import nn
from sporec_passes import target
from sporec_runtime import _spx
from sporec_tools import _compile, _machines

pytestmark = pytest.mark.cpu_only

RNG = np.random.default_rng(0)
W = RNG.standard_normal((4, 3), np.float32)
X, B = RNG.standard_normal((2, 5, 4), np.float32), RNG.standard_normal((2, 5, 3), np.float32)
SIZES = ["--input-shape", "batch=2", "--input-shape", "se=q=5"]


def save_onnx(path, text, **weights):
    model = parser.parse_model(f'<ir_version: 9, opset_import: ["": 19]> {text}')
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())
    onnx.save(model, path)
    return path


@pytest.fixture
def model(tmp_path):
    text = """g (float[batch, seq, 4] x, float[batch, seq, 3] b) => (float[batch, seq, 3] y) {
        product = MatMul(x, w)
        y = Add(product, b)
    }"""
    proto = onnx.load(path := save_onnx(tmp_path / "mö del.onnx", text, w=W))
    proto.graph.input[0].name = proto.graph.node[0].input[0] = "in/x.1:0"
    for value in proto.graph.input:
        value.type.tensor_type.shape.dim[1].dim_param = "se=q"
    onnx.save(proto, path, save_as_external_data=True, location="weights", size_threshold=0)
    return path


@pytest.fixture
def run(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["ms-compile", *map(str, arguments)])
        assert _compile.main() == 0
        return capsys.readouterr().out

    monkeypatch.setattr(signal, "signal", lambda *_: None)
    return run


def assert_is_the_model(path):
    np.testing.assert_allclose(sporec_runtime.load(path)(X, B), X @ W + B, atol=1e-5)


def test_the_command_shows_progress_on_a_terminal_and_a_summary(model):
    ours, theirs = pty.openpty()
    command = [Path(sysconfig.get_path("scripts")) / "ms-compile", model, *SIZES]
    summary = subprocess.run(command, stdout=subprocess.PIPE, stderr=theirs, text=True, check=True)
    os.close(theirs)
    with os.fdopen(ours, "rb", buffering=0) as terminal:
        assert b"[2/3] Compiling for" in terminal.read(4096)
    memory = f"memory   packed weights {len(_spx.read(model.with_suffix('.spx')).prepared)} B"
    for part in ("in/x.1:0: float32[2, 5, 4]", "y: float32[2, 5, 3]", "1 in a run", memory):
        assert part in summary.stdout
    assert_is_the_model(model.with_suffix(".spx"))


def test_an_inputs_shape_settles_the_dimensions_that_it_shares(model, run, tmp_path):
    assert not run(model, "--input-shape=in/x.1:0=2,5,4", "-o", tmp_path / "out", "-q")
    run(model, "--input-shape=b=2x5x3", "-o", tmp_path / "out")  # which replaces a model
    assert_is_the_model(tmp_path / "out")


def test_an_only_input_needs_no_name(run, tmp_path):
    path = save_onnx(tmp_path / "m.onnx", "g (float[?, ?] x) => (float[?, ?] y) { y = Neg(x) }")
    assert "y: float32[2, 3]" in run(path, "--input-shape", "2,3")


def test_mlir_is_compiled_with_its_weights_after_ms_opt(run, tmp_path):
    net = nn.Dense(4, 3, ms.Tensor(W.T), has_bias=False)
    ms.export(net, X, file_name=tmp_path / "net", file_format="MLIR")
    ms_opt = Path(sysconfig.get_path("scripts")) / "ms-opt"
    passes = ["--ms-simplify", "--canonicalize", "--emit-bytecode"]
    subprocess.run([ms_opt, "net.mlir", *passes, "-o", "new.mlir"], cwd=tmp_path, check=True)
    run(tmp_path / "new.mlir")
    np.testing.assert_allclose(sporec_runtime.load(tmp_path / "new.spx")(X), X @ W, atol=1e-5)


@pytest.mark.parametrize(("flags", "stored"), [([], np.int8), (["--float"], np.float32)])
def test_a_quantized_model_is_compiled_to_integers_unless_asked(run, tmp_path, flags, stored):
    text = """g (float[10, 4] x) => (float[10, 3] y) {
        codes = QuantizeLinear(x, scale, zero)
        left = DequantizeLinear(codes, scale, zero)
        right = DequantizeLinear(w, scale)
        y = MatMul(left, right)
    }"""
    grid = {"scale": np.array(0.03, np.float32), "zero": np.array(128, np.uint8)}
    path = save_onnx(tmp_path / "q.onnx", text, w=(W * 30).astype(np.int8), **grid)
    assert ("int8" in run(path, *flags)) == (stored == np.int8)
    weights = _spx.read(path.with_suffix(".spx")).weights.values()
    assert any(x.dtype.itemsize == 1 for x in weights) == (stored == np.int8)
    (expected,) = ReferenceEvaluator(str(path)).run(None, {"x": (x := X.reshape(10, 4))})
    np.testing.assert_allclose(sporec_runtime.load(tmp_path / "q.spx")(x), expected, atol=1e-5)


def test_a_file_for_a_named_machine_owes_nothing_to_this_one(model, run, monkeypatch):
    output, arch = model.with_suffix(".spx"), sporec_runtime.host_architecture()
    base = {"x86_64": "sse2", "aarch64": "neon"}[arch]
    assert f"needs    {arch} with {base}\n" in run(model, *SIZES, "--arch", arch)
    assert_is_the_model(output)
    first = output.read_bytes()
    monkeypatch.setattr(sporec_runtime, "host_features", frozenset)
    monkeypatch.setattr(sporec_runtime, "thread_count", lambda: 77)
    monkeypatch.setattr(sporec_runtime, "cache_sizes", lambda: (1 << 20, 1 << 24))
    run(model, *SIZES, "--arch", arch)
    assert output.read_bytes() == first


def test_a_file_for_another_architecture_is_written_but_does_not_load(model, run):
    other, elf = {"x86_64": ("aarch64", 183), "aarch64": ("x86_64", 62)}[
        sporec_runtime.host_architecture()
    ]
    run(model, *SIZES, "--arch", other)
    assert {x.code[18] for x in _spx.read(model.with_suffix(".spx")).plan.kernels} == {elf}
    with pytest.raises(ValueError, match=other):
        sporec_runtime.load(model.with_suffix(".spx"))


@pytest.mark.parametrize(
    ("flag", "needs"), [("--arch=sm_90", "sm_90"), ("--target=Ascend", "ascend910")]
)
def test_a_device_need_not_be_present(model, run, flag, needs):
    assert f"needs    {needs}" in run(model, *SIZES, flag)
    assert _spx.read(model.with_suffix(".spx")).plan.architecture == needs


def test_a_feature_brings_those_that_it_rests_on():
    cpu = _machines.machine(None, "x86-64", "+avx512bw", 3)
    assert {*cpu.features} == {*"sse2 sse4.2 avx avx2 fma f16c avx512f avx512bw".split()}
    assert (cpu.vector_bytes, cpu.threads) == (64, 3)
    for architecture, names in target._FEATURES.items():
        assert {*_machines.machine(None, architecture, ",".join(names), None).features} == {*names}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], r"for 'batch', 'se=q'\n  input in/x.1:0: float32\[batch, se=q, 4\]\n  input b"),
        (SIZES[:2], r"for 'se=q'\n  input in/x.1:0: float32\[2, se=q, 4\]"),
        (["--input-shape=z=1"], "no input or dimension 'z'\n  input"),
        (["--input-shape=b=2,5"], "does not fit"),
        (["--input-shape=b=2,5,4"], "does not fit"),
        (["--input-shape=b=-1,5,3"], "whole numbers"),
        (["--input-shape=2,5,3"], "INPUT=SIZE"),
        (["--input-shape=batch=1,2"], "takes one size"),
        (["--input-shape=b=1,5,3", *SIZES], "'batch' is 1 by 'b=1,5,3', but 2 by 'batch=2'"),
        (["--arch=pdp11"], "one of native, x86-64"),
        (["--arch=sm_80", "--target=cpu"], "is for --target gpu"),
        (["--arch=aarch64", "--features=avx2"], "aarch64 has no feature 'avx2'"),
        (["--target=gpu", "--threads=2"], "for --target cpu"),
        (["--threads=0"], "1 to 1024"),
        ([*SIZES, "-o", "./mö del.onnx"], "would replace the model"),
        ([*SIZES, "-o", "weights"], "is no .spx file"),
        ([*SIZES, "-o", "."], "not a regular file"),
        ([*SIZES, "-o", "nowhere/out.spx"], "no such folder"),
    ],
)
def test_a_mistake_is_a_short_error_that_changes_no_file(model, run, arguments, message):
    before = {path: path.read_bytes() for path in model.parent.iterdir()}
    with contextlib.chdir(model.parent), pytest.raises(SystemExit, match=f"error: .*{message}"):
        run(model, *arguments)
    assert {path: path.read_bytes() for path in model.parent.iterdir()} == before


def test_a_model_that_cannot_be_compiled_is_refused_by_name(run, tmp_path):
    text = "g (float[4] x, int64[2] sizes) => (float[a, b] y) { y = Reshape(x, sizes) }"
    with pytest.raises(SystemExit, match=r"shapes depend on its data.*\n.*m\.onnx"):
        run(path := save_onnx(tmp_path / "m.onnx", text))
    path.write_bytes(path.read_bytes()[:20])
    with pytest.raises(SystemExit, match=r"m\.onnx: it is cut short"):
        run(path)
    assert [*tmp_path.iterdir()] == [path]
