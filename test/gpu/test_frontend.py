"""The GPU as a model's target, on the simulator: where things run, and what crosses over."""

import copy
import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sporec as ms
import sporec_runtime
from sporec import Tensor, _devices, nn, ops
from sporec_passes import GpuTarget
from sporec_runtime import gpu as devices
from sporec_runtime.gpu import _cuda

X = np.linspace(-1, 1, 24, dtype=np.float32).reshape(4, 6)


class Scale(nn.Cell):
    def __init__(self):
        super().__init__()
        self.weight = ms.Parameter(np.full(6, 2, np.float32))
        self.offset = Tensor(np.full(6, 0.5, np.float32))

    def construct(self, x):
        return ((x * self.weight + self.offset) ** 2).sum()


def training():
    net = Scale()
    return net, nn.TrainOneStepCell(net, nn.Momentum(net.trainable_params(), 0.01, 0.9))


def trained(steps):
    """The losses and the last weight, by hand."""
    weight, velocity, losses = np.full(6, 2.0), 0, []
    for _ in range(steps):
        losses.append(((y := X * weight + 0.5) ** 2).sum())
        velocity = 0.9 * velocity + (2 * y * X).sum(0)
        weight = weight - 0.01 * velocity
    return losses, weight


def traffic():
    device = devices.current()
    return np.array([device.uploaded_bytes, device.downloaded_bytes])


@pytest.fixture
def no_device(monkeypatch):
    def refuse():
        raise RuntimeError("no driver: set SPOREC_SIMULATE=1")

    monkeypatch.delenv("SPOREC_SIMULATE", raising=False)
    monkeypatch.setattr(_cuda, "_library", refuse)
    monkeypatch.setattr(devices._device, "_devices", {})
    _devices._gpu_target.cache_clear()
    yield
    _devices._gpu_target.cache_clear()


def test_a_warm_step_uploads_its_input_and_downloads_what_is_read(gpu, mode):
    (net, step), (losses, weight) = training(), trained(5)
    found = [float(step(Tensor(X))) for _ in range(4)]
    before = traffic()
    loss = step(Tensor(X))
    found.append(float(loss))
    assert (traffic() - before).tolist() == [X.nbytes, 4]
    assert (loss.device, net.weight.device) == ("GPU:0", "GPU:0")
    np.testing.assert_allclose(found, losses, rtol=1e-5)
    np.testing.assert_allclose(net.weight.asnumpy(), weight, rtol=1e-5)


def test_both_targets_train_the_same_parameters(gpu):
    (net, step), (losses, weight) = training(), trained(6)
    cpu, device = (ms.compile(step, X, target=target) for target in ("cpu", "gpu"))
    evaluations = [ms.compile(net, X, target=target) for target in ("cpu", "gpu")]
    for executable, loss in zip((cpu, device, device, cpu, cpu, device), losses, strict=True):
        found = [float(each(X)) for each in (*evaluations, executable)]
        np.testing.assert_allclose(found, [loss] * 3, rtol=1e-5)
    np.testing.assert_allclose(copy.deepcopy(net).weight.asnumpy(), weight, rtol=1e-5)


def test_one_function_follows_the_context(gpu):
    double, x = ms.jit(lambda x: x * 2), Tensor(X)
    for target in ("GPU", "CPU", "CPU", "GPU", "GPU"):
        ms.set_device(target)
        before = devices.current().launches
        results = [double(x), x * 2, ms.compile(lambda x: x * 2, x)(x)]
        ms.set_device("CPU")  # which must leave none of them to the CPU
        assert devices.current().launches - before == 3 * (target == "GPU")
        for result in results:
            assert result.device.startswith(target)
            np.testing.assert_array_equal(result.asnumpy(), X * 2)


def test_moves(gpu):
    before = sporec_runtime.launch_count()
    x = Tensor(X)
    there = [x.to("GPU"), x.move_to("GPU"), x.to(device="GPU:0"), Tensor(X, device="GPU")]
    back = [there[0].cpu(), there[0].move_to("CPU"), Tensor(there[0], device="CPU")]
    assert [y.device for y in (x, *there, *back)] == ["CPU", *["GPU:0"] * 4, *["CPU"] * 3]
    assert all(y.tolist() == X.tolist() for y in (*there, *back))
    assert sporec_runtime.launch_count() == before
    assert ms.grad(lambda x: (x.to("GPU") * 2).cpu().sum())(x).tolist() == [[2] * 6] * 4
    with pytest.raises(ValueError, match="asks for 'GPU:1', but the context's device_id is 0"):
        x.to("GPU:1")
    with pytest.raises(ValueError, match="'TPU'"):
        x.to("TPU")


def test_a_parameter_follows_the_device_id(gpu, monkeypatch):
    net, step = training()
    executable = ms.compile(step, X)
    monkeypatch.setattr(ms.context, "_device_id", None)  # so that it is restored
    try:
        for number in (1, 0, 1):
            ms.set_device("GPU", number)
            assert executable(X).device == net.weight.device == f"GPU:{number}"
    finally:
        ms.set_context(device_id=0)
    np.testing.assert_allclose(net.weight.asnumpy(), trained(3)[1], rtol=1e-5)


def test_an_index_is_checked_on_the_device(gpu):
    take = ms.jit(lambda x, at: x[at])
    assert take(Tensor(X), Tensor([3])).tolist() == X[[3]].tolist()
    with pytest.raises(IndexError, match="index 4 is out of bounds"):
        take(Tensor(X), Tensor([4]))


def test_only_running_needs_a_device(gpu, no_device, tmp_path):
    executable = ms.compile(training()[1], X)
    assert "sm_80" in executable.ir("fused")
    assert ".target sm_80" in executable.assembly()
    executable.save(tmp_path / "model.spx")
    for run in (
        lambda: executable(X),
        lambda: float(Tensor(1.0) + 1),
        lambda: ops.ones(3).tolist(),
        lambda: sporec_runtime.load(tmp_path / "model.spx"),
    ):
        with pytest.raises(RuntimeError, match="SPOREC_SIMULATE"):
            run()


def test_the_settings_of_the_target(gpu, no_device, monkeypatch):
    assert _devices.chosen() == GpuTarget("sm_80", False, False)
    monkeypatch.setenv("SPOREC_GPU_ARCH", "sm_90a")
    try:
        ms.set_context(gpu_config={"conv_allow_tf32": True, "conv_fprop_algo": "performance"})
        assert _devices.chosen() == GpuTarget("sm_90a", False, True)
        ms.set_context(gpu_config={"matmul_allow_tf32": True})
        assert _devices.chosen() == GpuTarget("sm_90a", True, True)
    finally:
        ms.set_context(gpu_config={"matmul_allow_tf32": False, "conv_allow_tf32": False})
    for config in ({"matmul_allow_fp8": True}, {"conv_allow_tf32": "no"}):
        with pytest.raises(ValueError, match="gpu_config"):
            ms.set_context(gpu_config=config)
    for name, value in [("device_id", -1), ("max_device_memory", "plenty")]:
        with pytest.raises(ValueError, match=name):
            ms.set_context(**{name: value})
    for name in ("SPOREC_GPU_ARCH", "SPOREC_SIMULATE"):
        monkeypatch.setenv(name, "sm_75")
        with pytest.raises(ValueError, match=name):
            ms.compile(Scale(), X)


def test_a_simulated_profile_has_no_times(gpu, tmp_path):
    net, step = training()
    profile = ms.compile(step, X).profile()
    assert profile.kernels
    assert all(kernel.calls == 1 and math.isnan(kernel.seconds) for kernel in profile.kernels)
    assert str(profile).startswith("simulated, and so no times")
    assert net.weight.tolist() == [2] * 6
    with pytest.raises(RuntimeError, match="needs a card"):
        profile.save_trace(tmp_path / "trace.json")


RANKS = """
import numpy as np, sporec as ms
from sporec import communication, ops
ms.set_context(device_target="GPU")
communication.init("nccl")
rank = communication.get_rank()
total = ms.jit(lambda x: ops.AllReduce()(x * 2) * 2)
for step in range(3):
    y = total(ms.Tensor(np.arange(16, dtype=np.float32) * (rank + step)))
    assert y.tolist() == (np.arange(16) * 4 * (1 + 2 * step)).tolist()
print(y.device)
"""


def test_two_ranks_add_up_on_devices_of_their_own():
    command = [Path(sys.executable).with_name("mpiexec"), "-n", "2", sys.executable, "-c", RANKS]
    variables = {**os.environ, "SPOREC_SIMULATE": "1"}
    done = subprocess.run(
        command, env=variables, capture_output=True, text=True, timeout=300, check=False
    )
    assert done.returncode == 0, done.stderr
    assert "GPU:0" in done.stdout
    assert "GPU:1" in done.stdout
