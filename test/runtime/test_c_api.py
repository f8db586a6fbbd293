"""The C library: its example as a program, and its edges through ctypes."""

import ctypes
import json
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import sporec as ms
from runtime.plans import (
    FIXTURES,
    LONG_LOOP,
    affine_plan,
    argument,
    counting_plan,
    floats,
    launch,
    plan,
    result,
    with_metadata,
)
from sporec import nn
from sporec_runtime import _outputs, host_architecture, load, save
from sporec_runtime.plan import Call, TensorSpec

EXAMPLE = Path(__file__).parents[2] / "examples" / "c" / "run_model.c"
OK, BAD_ARGUMENT, CANNOT_READ, BAD_FILE, UNSUPPORTED, OUT_OF_MEMORY, RAISED = range(7)
X = np.float32([1, 2, 3, 4])


@pytest.fixture(scope="module")
def flags():
    command = [sys.executable, "-m", "sporec_runtime", "--cflags", "--libs"]
    return shlex.split(subprocess.check_output(command, text=True))


@pytest.fixture(scope="module")
def example(flags, tmp_path_factory):
    program = tmp_path_factory.mktemp("c") / "run_model"
    strictly = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(["cc", *strictly, EXAMPLE, *flags, "-o", program], check=True)
    return lambda *arguments: subprocess.run(
        [program, *arguments], env={}, capture_output=True, text=True, check=False
    )


class Library:
    def __init__(self, path):
        self.c = ctypes.CDLL(path)
        self.c.sporec_error_message.restype = ctypes.c_char_p

    def outcome(self, status):
        return (status, self.c.sporec_error_message().decode()) if status else OK

    def load(self, path):
        """The model, or else the status and the message."""
        model = ctypes.c_void_p()
        outcome = self.outcome(self.c.sporec_load(bytes(path), ctypes.byref(model)))
        assert (outcome == OK) == bool(model)
        return model or outcome

    def run(self, model, inputs, results):
        arguments = []
        for arrays in inputs, results:
            words = [word for x in arrays for word in (x.ctypes.data, x.nbytes)]
            arguments += [(ctypes.c_size_t * len(words))(*words), ctypes.c_size_t(len(arrays))]
        return self.outcome(self.c.sporec_run(model, *arguments))


@pytest.fixture(scope="module")
def library(flags):
    (folder,) = (x.removeprefix("-L") for x in flags if x.startswith("-L"))
    return Library(f"{folder}/libsporec.so")


@pytest.fixture
def path(tmp_path):
    save(tmp_path / "model.spx", affine_plan(4), {0: X}, 0)
    return tmp_path / "model.spx"


@pytest.mark.cpu_only
def test_the_example_runs_a_compiled_network(example, path, tmp_path):
    net = nn.SequentialCell([nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Flatten(), nn.Dense(512, 10)])
    images = np.random.default_rng(0).standard_normal((2, 3, 8, 8), np.float32)
    (executable := ms.compile(net, images)).save(path)
    assert example(path).stdout == (
        "input 0: float32[2, 3, 8, 8], 1536 bytes\nresult 0: float32[2, 10], 80 bytes\n"
    )
    images.tofile(tmp_path / "images")
    assert example(path, tmp_path / "images", tmp_path / "logits").returncode == 0
    assert (tmp_path / "logits").read_bytes() == executable(images).asnumpy().tobytes()

    failed = example(tmp_path / "images")
    assert (failed.returncode, failed.stderr) == (1, f"error: {tmp_path}/images: not a .spx file\n")


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (np.int8([[-1, 2], [3, -128]]), "[[-1, 2], [3, -128]]"),
        (np.uint64(2**64 - 1), "18446744073709551615"),
        (np.array([True, False]), "[True, False]"),
        (np.float32([0.3, np.nan, -np.inf]), "[0.3, nan, -inf]"),
        (np.float64(1 / 3), "0.3333333333333333"),
        (np.float16(-1.5), "-1.5"),
        (np.array(2.5, ml_dtypes.bfloat16), "2.5"),
        (np.zeros((0, 2), np.int32), "[]"),
        (np.arange(1001), "[0, 1, 2, ..., 998, 999, 1000]"),
    ],
)
def test_a_model_prints(example, path, value, text):
    spec, payload = TensorSpec(value.shape, value.dtype.name), {"parts": ["é \udcff", None, "!"]}
    buffers = argument(0), argument(1), result(0)
    call = Call("print", json.dumps(payload), (floats(4), spec), (floats(4),), buffers)
    printing = plan(
        arguments=(floats(4), spec), parameters=(0, 1), results=(floats(4),), tasks=(call,)
    )
    save(path, printing, {0: X, 1: value}, 0)
    assert example(path, path.with_suffix(".out")).stdout == f"é \ufffd{text}!"
    assert path.with_suffix(".out").read_bytes() == X.tobytes()


@pytest.mark.parametrize("version", [1, 2])
def test_older_files_give_what_they_give_in_python(library, version):
    path = FIXTURES / f"version{version}.spx"
    if host_architecture() != "x86_64":
        assert library.load(path)[0] == UNSUPPORTED
        return
    model, expected = library.load(path), load(path)
    inputs = [np.float32([[1, 2, 3], [-4, 5, 0.5]]), np.array(20, np.float32)][:version]
    results = [np.empty(*spec) for spec in expected.results]
    if version == 2:
        outcome = library.run(model, [inputs[0], np.array(-1, np.float32)], results)
        assert outcome == (RAISED, "ValueError: the limit is -1 (raised at model.py:11)")
    for _ in range(2):
        assert library.run(model, inputs, results) == OK
        np.testing.assert_equal(_outputs.arrange(expected._outputs, results), expected(*inputs))


@pytest.mark.parametrize(
    ("change", "status", "cause"),
    [
        ({"features": ["avx1024"]}, UNSUPPORTED, "lacks: avx1024"),
        ({"outputs": 1}, BAD_FILE, "the outputs name result 1"),
        ({"weights": []}, BAD_FILE, "the weights do not fit"),
        ({"weights": [[1 << 40, 16]]}, BAD_FILE, "no blob lies at"),
        ({"tasks": [{"kind": "jump"}]}, BAD_FILE, "unknown kind jump"),
        ({"kernels": None}, BAD_FILE, "malformed"),
        ({"results": [[[2], "object"]]}, BAD_FILE, "unknown dtype 'object'"),
        ({"arena_bytes": -1}, BAD_FILE, "negative"),
    ],
)
def test_bad_metadata_is_refused(library, path, change, status, cause):
    path.write_bytes(with_metadata(path.read_bytes(), change))
    given, message = library.load(path)
    assert given == status
    assert message.startswith(f"{path}: ")
    assert cause in message


def test_files_that_cannot_run_are_refused(library, path):
    gone = path.with_name("gone.spx")
    assert library.load(gone) == (CANNOT_READ, f"{gone}: No such file or directory")
    assert library.load(path.parent) == (BAD_FILE, f"{path.parent}: not a regular file")
    for version, architecture in (3, "sm_80"), (4, "ascend910"):
        status, message = library.load(FIXTURES / f"version{version}.spx")
        assert status == UNSUPPORTED
        assert f"compiled for {architecture}" in message


def test_buffers_that_do_not_fit_are_refused(library, path):
    model, y = library.load(path), np.zeros(4, np.float32)
    for inputs, results, cause in [
        ([], [y], "the model has 1 input, not 0"),
        ([X], [y[:3]], "result 0 must have 16 bytes, not 12"),
        ([np.zeros(20, np.uint8)[1:17]], [y], "input 0 must be aligned for float32"),
        ([y], [y], "result 0 shares memory with input 0"),
    ]:
        assert library.run(model, inputs, results) == (BAD_ARGUMENT, cause)
    assert library.run(None, [X], [y]) == (BAD_ARGUMENT, "the model is NULL")
    assert library.run(model, [X], [y]) == OK
    assert np.array_equal(y, 5 * X)


def test_an_arena_beyond_the_machine_is_an_error(library, path):
    path.write_bytes(with_metadata(path.read_bytes(), {"arena_bytes": 1 << 60}))
    assert library.run(library.load(path), [X], [X.copy()])[0] == OUT_OF_MEMORY


def test_an_input_is_updated_and_a_result_may_repeat(library, path):
    base = affine_plan(4)
    updating = replace(base, updated=(1,), tasks=(*base.tasks, launch(1, argument(0), argument(1))))
    save(path, updating, {0: X}, [0, {"again": 0}])
    x, results = X.copy(), np.zeros((2, 4), np.float32)
    assert library.run(library.load(path), [x], results) == OK
    assert np.array_equal([x, *results], [2 * X, 5 * X, 5 * X])


def test_threads_share_a_mapped_model_whose_file_changes(library, path):
    weight = np.arange(1 << 19, dtype=np.float32)
    save(path, affine_plan(weight.size), {0: weight}, 0)
    model = library.load(path)
    assert library.c.sporec_is_mapped(model)

    def is_right(n):
        if n == 16:
            path.write_bytes(b"")
        x, y = np.full_like(weight, n), np.empty_like(weight)
        return library.run(model, [x], [y]) == OK and np.array_equal(y, 4 * weight + n)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(is_right, range(48)))
    assert not library.c.sporec_is_mapped(model)
    library.c.sporec_free(model)


def test_threads_that_update_weights_run_one_at_a_time(library, path):
    save(path, counting_plan(), {0: np.float32([0])}, (0, 1))
    model, spans = library.load(path), np.zeros((3, 2, 1), np.float32)
    with ThreadPoolExecutor(3) as pool:
        outcomes = pool.map(lambda span: library.run(model, [np.array(LONG_LOOP)], span), spans)
    assert set(outcomes) == {OK}
    assert (np.sort(spans, axis=None) / LONG_LOOP).tolist() == [0, 1, 1, 2, 2, 3]
