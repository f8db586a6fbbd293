"""The calls of cuda-bindings, against a mock of NVIDIA's driver. No card is involved."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def on_the_mock(tmp_path_factory):
    """Runs Python on a copy of the runtime that has no native module."""
    folder = tmp_path_factory.mktemp("driver")
    flags = ["-std=c++17", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1"]
    subprocess.run(
        ["c++", *flags, HERE / "mock_driver.cpp", "-o", folder / "libcuda.so.1", "-ldl"], check=True
    )
    shutil.copy(HERE / "check_driver.py", folder)
    (folder / "sitecustomize.py").write_text(
        "import sys\nsys.modules['sporec_runtime._native'] = sys.modules['torch'] = None\n"
    )
    variables = {k: v for k, v in os.environ.items() if not k.startswith(("SPOREC", "CUDA_"))}
    variables |= {"LD_LIBRARY_PATH": str(folder), "PYTHONPATH": str(folder)}

    def run(*arguments):
        command = [sys.executable, *arguments]
        process = subprocess.run(
            command, env=variables, capture_output=True, text=True, timeout=300, check=False
        )
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout

    return run


def test_the_check_for_a_card_passes(on_the_mock):
    assert "Mock Card: sm_90" in on_the_mock(HERE / "check_driver.py")


SCRIPT = """
import ctypes, os, sys
from dataclasses import replace
from unittest import mock
from check_driver import *

def refusal(expected, plan=chain(ADD_ONE), kind=RuntimeError, **variables):
    with mock.patch.dict(os.environ, variables):
        assert expected in error_of(kind, Program(plan).run, [X])

with mock.patch.dict(sys.modules, {"cuda.bindings": None}):
    refusal("pip install 'sporec[cuda]', or set SPOREC_SIMULATE=1")
with mock.patch("cuda.bindings.driver.cuInit", side_effect=RuntimeError("no libcuda.so.1")):
    refusal("no NVIDIA driver: install one, or set SPOREC_SIMULATE=1")
refusal("CUDA_VISIBLE_DEVICES, or set SPOREC_SIMULATE=1", MOCK_INIT="100")
refusal("does not start (CUDA_ERROR_SYSTEM_DRIVER_MISMATCH)", MOCK_INIT="803")
refusal("for CUDA 11.8, but sporec needs 12.1", MOCK_VERSION="11080")
refusal("Mock Card has compute capability 7.5, but sporec needs 8.0", MOCK_CAPABILITY="75")
gpu.select(2)
refusal("device_id is 2, but this machine has 1")

os.environ["MOCK_CARDS"] = "5"
cards = [(4, 120, "sm_90a", "sm_80"), (2, 86, "sm_90", "sm_80"), (3, 100, "sm_90a", "sm_90")]
for ordinal, capability, architecture, best in cards:
    gpu.select(ordinal)
    os.environ["MOCK_CAPABILITY"] = str(capability)
    assert gpu.architecture() == best
    newer = replace(chain(ADD_ONE), architecture=architecture)
    refusal(f"compile with SPOREC_GPU_ARCH={best}", newer, ValueError)
    same(Program(replace(newer, architecture=best)).run([X])[0], X + 1)
gpu.select(None)
os.environ["MPI_LOCALRANKID"] = "6"
assert gpu.current().driver.ordinal == 1

refusal("add_one of model.py:1 failed: cuLaunchKernel gave CUDA_ERROR_LAUNCH", MOCK_LAUNCH="701")
large = replace(chain(ADD_ONE), arena_bytes=2 << 20)
refusal("Mock Card has no more", large, MemoryError, MOCK_MEGABYTES="1")

calls = ctypes.CDLL("libcuda.so.1").mock_calls
names = b"cuLaunchKernel cuGraphLaunch cuGraphExecKernelNodeSetParams_v2 cuMemAlloc_v2"
names = [*names.split(), b"cuStreamSynchronize"]
program, x = Program(chain(*[ADD_ONE] * 100), device_results=True), gpu.asarray(X)
for _ in range(3):
    before = [*map(calls, names)]
    (x,) = program.run([x])
assert [calls(name) - count for name, count in zip(names, before)] == [0, 1, 2, 0, 0]
same(x.numpy(), X + 300)
unloaded = calls(b"cuGraphExecDestroy")
del program
gpu.current().synchronize()
assert calls(b"cuGraphExecDestroy") == unloaded + 1

waits = calls(b"cuStreamWaitEvent"), calls(b"cuCtxSynchronize")
gpu.to_dlpack(x, stream=7)
del x
assert (calls(b"cuStreamWaitEvent") - 1, calls(b"cuCtxSynchronize") - 1) == waits

os.environ["CUDA_LAUNCH_BLOCKING"] = "1"
program = Program(chain(ADD_ONE, FAIL_IF_NEGATIVE, ADD_ONE))
program.run([X])
message = error_of(RuntimeError, program.run, [X - 9])
assert "in the kernel fail_if_negative of model.py:2;" in message
print("done")
"""


def test_errors_and_the_calls_of_a_warm_run(on_the_mock):
    assert on_the_mock("-c", SCRIPT).endswith("done\n")


def test_a_saved_model_loads_without_the_native_module(on_the_mock):
    saved = HERE.parent / "runtime" / "fixtures" / "version3.spx"
    on_the_mock("-c", f"import sporec_runtime; sporec_runtime.load({str(saved)!r})")
