import struct
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

from runtime.plans import (
    FIXTURES,
    HEADER,
    affine_plan,
    argument,
    launch,
    output_of,
    plan,
    result,
    with_metadata,
)
from sporec_runtime import _spx, host_architecture, launch_count, load, save
from sporec_runtime.plan import Copy, TensorSpec

WEIGHT = np.float32([1, 2, 3, 4])
X = np.float32([10, 20, 30, 40])


@pytest.fixture
def path(tmp_path):
    save(tmp_path / "model.spx", affine_plan(4), {0: WEIGHT}, 0)
    return tmp_path / "model.spx"


def refusal(path, contents=None):
    """The cause, from an error that starts with the file's name."""
    if contents is not None:
        path.write_bytes(contents)
    with pytest.raises(ValueError) as caught:
        load(path)
    name, cause = str(caught.value).split(": ", 1)
    assert name == str(path)
    return cause


def test_weights_are_prepared_when_they_are_saved(path):
    before, model = launch_count(), load(str(path))
    assert np.array_equal(model(X), 4 * WEIGHT + X)
    assert np.array_equal(model(X[::-1]), 4 * WEIGHT + X[::-1])
    assert launch_count() - before == 2
    assert WEIGHT.tobytes() not in path.read_bytes()


def test_a_weight_that_a_run_reads_too_is_kept(path):
    base = affine_plan(4)
    save(
        path, replace(base, tasks=(*base.tasks, launch(1, argument(0), result(0)))), {0: WEIGHT}, 0
    )
    assert np.array_equal(load(path)(X), 5 * WEIGHT + X)


def test_weights_for_another_cpu_are_prepared_once_by_that_one(path):
    save(path, replace(affine_plan(4), features=("avx1024",)), {0: WEIGHT}, 0)
    path.write_bytes(with_metadata(path.read_bytes(), {"features": []}))
    before, model = launch_count(), load(path)
    for launches in (3, 4):
        assert np.array_equal(model(X), 4 * WEIGHT + X)
        assert launch_count() - before == launches


def test_outputs_keep_their_nesting(path):
    specs = (TensorSpec((), "int8"),) * 2
    copies = tuple(Copy(argument(n), result(n), 1) for n in range(2))
    outputs = (1, [0, None, ()], {"tuple": [1], "dict": {"a": 0}})
    save(path, plan(arguments=specs, results=specs, tasks=copies), {}, outputs)
    assert load(path)(np.int8(5), np.int8(7)) == (
        7,
        [5, None, ()],
        {"tuple": [7], "dict": {"a": 5}},
    )


def test_a_model_describes_its_inputs_and_its_flattened_outputs(path):
    weight, a, b = TensorSpec((4,), "float32"), TensorSpec((2,), "int8"), TensorSpec((), "bool")
    described = plan(arguments=(a, weight, b), parameters=(1,), results=(a, b, weight))
    save(path, described, {1: WEIGHT}, ({"z": 1, "a": [None, 0]}, 1))
    model = load(path)
    assert (model.inputs, model.results) == ((a, b), (b, a, b))


@pytest.mark.parametrize(
    "weight",
    [
        np.array([1.5, -2], ml_dtypes.bfloat16),
        np.array(True),
        np.zeros((0, 3), np.int16),
        np.arange(6.0).reshape(2, 3).T,
    ],
    ids=["bfloat16", "scalar", "empty", "transposed"],
)
def test_weights_round_trip(path, weight):
    specs = (TensorSpec(weight.shape, weight.dtype.name),)
    copy = Copy(argument(0), result(0), weight.nbytes)
    save(path, plan(arguments=specs, parameters=(0,), results=specs, tasks=(copy,)), {0: weight}, 0)
    np.testing.assert_array_equal(load(path)(), weight, strict=True)


def test_updated_weights_change_in_memory_only(path):
    base = affine_plan(4)
    training = replace(base, updated=(0,), tasks=(*base.tasks, launch(1, argument(1), argument(0))))
    save(path, training, {0: WEIGHT}, 0)
    contents = path.read_bytes()
    model = load(path)
    assert np.array_equal(model(X), 4 * WEIGHT + X)
    assert np.array_equal(model(X), 4 * (WEIGHT + X) + X)
    assert np.array_equal(load(path)(X), 4 * WEIGHT + X)
    assert path.read_bytes() == contents


def test_an_updated_input_changes_even_if_it_is_strided(path):
    tasks = (launch(1, argument(0), argument(1)),)
    save(path, replace(affine_plan(4), updated=(1,), results=(), tasks=tasks), {0: WEIGHT}, None)
    model, memory = load(path), np.zeros(8, np.float32)
    assert model(memory[::2]) is None
    assert memory.tolist() == [1, 0, 2, 0, 3, 0, 4, 0]
    with pytest.raises(ValueError, match="input 0 is updated in place"):
        model(np.frombuffer(bytes(16), np.float32))


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        ((X, X), TypeError, "the model takes 1 input, not 2"),
        ((X.tolist(),), TypeError, "input 0 must be a numpy array, not list"),
        ((np.zeros(4),), TypeError, "input 0 must have dtype float32, not float64"),
        ((X[:3],), ValueError, r"input 0 must have shape \(4,\), not \(3,\)"),
    ],
)
def test_bad_inputs(path, inputs, error, message):
    with pytest.raises(error, match=message):
        load(path)(*inputs)


def test_loading_needs_only_numpy(path):
    script = f"""
import sys
for name in ["torch_mlir", "llvmlite", "ml_dtypes", "sporec", "sporec_passes", "sporec_dialects"]:
    sys.modules[name] = None
import numpy as np, sporec_runtime
print(sporec_runtime.load({str(path)!r})(np.ones(4, np.float32)).tolist())"""
    assert output_of(script) == "[5.0, 9.0, 13.0, 17.0]"


def test_every_truncation_is_refused(path):
    contents = path.read_bytes()
    for size in range(1, len(contents)):
        assert "truncated" in refusal(path, contents[:size])


def test_every_damaged_byte_is_refused(path):
    contents = path.read_bytes()
    for position in range(len(contents)):
        damaged = bytearray(contents)
        damaged[position] ^= 0x10
        cause = refusal(path, damaged)
        assert position < 20 or cause == "the file is damaged: its checksum does not match"
    assert "damaged" in refusal(path, contents + b"\0")


@pytest.mark.parametrize("contents", [b"", b"hello", b"\x89PNG\r\n\x1a\n" + bytes(100)])
def test_a_foreign_file_is_refused(path, contents):
    assert refusal(path, contents) == "not a .spx file"


def test_a_newer_version_is_refused(path):
    contents = path.read_bytes()
    cause = refusal(path, contents[:8] + struct.pack("<I", 6) + contents[12:])
    assert "format version 6" in cause
    assert "newer sporec" in cause


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"features": ["avx1024"]}, "compiled for CPU features that this machine lacks: avx1024"),
        ({"architecture": "riscv64"}, "compiled for riscv64"),
        ({"outputs": 1}, "the outputs name result 1"),
        ({"outputs": "text"}, "malformed"),
        ({"weights": []}, "malformed"),
        ({"weights": [[0, 12]]}, "malformed"),
        ({"weights": [[1 << 40, 16]]}, "no blob lies at"),
        ({"tasks": [{"kind": "jump"}]}, "unknown kind of task 'jump'"),
        ({"kernels": None}, "malformed"),
        ({"arguments": [[[2], "object"], [[4], "float32"]]}, "unknown dtype 'object'"),
        ({"prepared": [0, 12]}, "the prepared weights must be 80 bytes"),
        ({"arena_bytes": -1}, "negative"),
        ({"arena_bytes": "many"}, "integer"),
    ],
)
def test_bad_metadata_is_refused(path, change, cause):
    assert cause in refusal(path, with_metadata(path.read_bytes(), change))


@pytest.mark.parametrize(
    ("weights", "outputs", "error", "message"),
    [
        ({}, 0, ValueError, r"weights must be for arguments \[0\], not \[\]"),
        ({0: WEIGHT[:2]}, 0, ValueError, "weight 0 must have shape"),
        ({0: WEIGHT}, (0, -1), ValueError, "the outputs name result -1"),
        ({0: WEIGHT}, {1: 0}, TypeError, "dicts with str keys"),
        ({0: WEIGHT}, True, TypeError, "not True"),
    ],
)
def test_bad_models_are_not_saved(path, weights, outputs, error, message):
    contents = path.read_bytes()
    with pytest.raises(error, match=message):
        save(path, affine_plan(4), weights, outputs)
    assert path.read_bytes() == contents


def test_a_failed_write_leaves_the_old_file(path):
    contents = path.read_bytes()
    script = f"""
import resource, numpy as np, plans, sporec_runtime
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
try:
    sporec_runtime.save({str(path)!r}, plans.affine_plan(4), {{0: np.zeros(4, np.float32)}}, 0)
except OSError as error:
    print(error.filename)"""
    assert output_of(script) == str(path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == contents


def test_a_file_of_version_1_opens_whole():
    """Saved by the release that wrote version 1, for x86-64 with SSE2 alone."""
    path = FIXTURES / "version1.spx"
    assert HEADER.unpack_from(path.read_bytes())[1] == 1
    weight, total = np.arange(24.0).reshape(3, 8), np.arange(16.0).reshape(2, 8)
    saved = _spx.read(path)
    assert (saved.plan.features, saved.plan.updated) == (("sse2",), (2,))
    assert (len(saved.plan.setup), len(saved.plan.tasks)) == (1, 3)
    assert np.array_equal(saved.weights[1], weight)
    assert np.array_equal(saved.weights[2], total)
    if host_architecture() != "x86_64":
        assert refusal(path) == f"compiled for x86_64, but this machine is {host_architecture()}"
        return
    model, x, bias = load(path), np.float32([[1, 2, 3], [-4, 5, 0.5]]), 2 * total
    for _ in range(3):
        outputs = model(x)
        assert (list(outputs), outputs["totals"][1]) == (["y", "totals"], None)
        assert np.array_equal(outputs["y"], x @ weight + bias)
        assert np.array_equal(outputs["totals"][0], total.sum(0))
        total = total[::-1] + outputs["y"]


def test_a_file_of_version_2_opens_whole():
    """It halves `x @ weight` until that is within a limit, and is for x86-64 with SSE2 alone."""
    path = FIXTURES / "version2.spx"
    assert HEADER.unpack_from(path.read_bytes())[1] == 2
    if host_architecture() != "x86_64":
        assert refusal(path) == f"compiled for x86_64, but this machine is {host_architecture()}"
        return
    model, x = load(path), np.float32([[1, 2, 3], [-4, 5, 0.5]])
    with pytest.raises(ValueError, match="the limit is -1"):
        model(x, np.float32(-1))
    outputs = model(x, np.float32(20))
    assert outputs["steps"] == 3
    assert np.array_equal(outputs["y"], x @ np.arange(24.0).reshape(3, 8) / 8)


@pytest.mark.parametrize(("version", "architecture"), [(3, "sm_80"), (4, "ascend910")])
def test_a_devices_file_opens_whole(path, version, architecture):
    contents = (FIXTURES / f"version{version}.spx").read_bytes()
    assert HEADER.unpack_from(contents)[1] == version
    path.write_bytes(contents)
    saved = _spx.read(path)
    assert (saved.plan.architecture, len(saved.plan.kernels)) == (architecture, 1)
    assert np.array_equal(saved.weights[1], WEIGHT)
    assert "truncated" in refusal(path, contents[:20])
    assert "truncated" in refusal(path, contents[:-1])
    assert "checksum" in refusal(path, contents.replace(WEIGHT.tobytes(), X.tobytes()))
