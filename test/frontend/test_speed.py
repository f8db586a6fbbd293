"""The profile, and what the frontend does for speed."""

import json

import numpy as np
import pytest

import sporec as ms
from sporec import Tensor, nn, ops

X = Tensor(np.ones((32, 64), np.float32))


def test_a_profile_has_each_kernels_line_and_work(tmp_path):
    def function(x):
        y = ops.matmul(x, x.T)
        return y, x.sum(1)

    profile = ms.compile(function, X).profile(runs=3)
    found = {kernel.kernel: kernel for kernel in profile.kernels}
    product = found["matmul 32x64x32"]
    assert product.source == f"{__file__}:{function.__code__.co_firstlineno + 1}"
    assert (product.calls, product.flops) == (1, 2 * 32 * 64 * 32)
    assert found["reduce 32"].bytes == 4 * (32 * 64 + 32)
    assert product.gflops == product.flops / product.seconds / 1e9
    assert min(profile.roofline) > 0
    assert "test_speed.py:" in str(profile).splitlines()[2]
    profile.save_trace(tmp_path / "trace.json")
    first, second = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {first["name"], second["name"]} == found.keys()
    assert first["ts"] + first["dur"] <= second["ts"] + 1e-6


def test_a_profile_counts_a_loops_steps_and_changes_no_weight():
    net = nn.RNN(64, 16)
    step = ms.grad(lambda x: net(x)[0].sum(), None, net.trainable_params())
    optimizer, x = nn.SGD(net.trainable_params()), X.reshape(8, 4, 64)
    before = net.weight_ih_l0.asnumpy()
    executable = ms.compile(lambda x: optimizer(step(x)), x)
    assert max(kernel.calls for kernel in executable.profile(x * 2).kernels) == 8
    np.testing.assert_array_equal(net.weight_ih_l0.asnumpy(), before)
    with pytest.raises(ValueError, match="was compiled as"):
        executable.profile(X)
    with pytest.raises(ValueError, match="at least 1 run"):
        executable.profile(runs=0)


def test_a_call_like_the_last_one_still_sees_what_changed():
    scale = 2
    function = ms.jit(lambda a, b: (a if a is b else a - b) * scale)
    a, b, rows = Tensor([3.0]), Tensor([1.0]), Tensor([[1.0], [5.0]])
    row = rows[1]
    assert [function(a, b).item() for _ in range(2)] == [4, 4]
    assert function(a, a).item() == 6
    assert function(a, b).item() == 4
    scale = 3
    assert function(a, b).item() == 6
    rows[1] = 7
    assert function(row, b).item() == 18
    assert function(a + 1, b).item() == 9
    assert function(a.int(), b.int()).dtype == ms.int32
    assert ms.grad(function)(a, b).item() == 3


def test_winograd_can_be_turned_off(monkeypatch):
    x, w = np.ones((1, 64, 40, 40), np.float32), ops.ones((64, 64, 3, 3))
    x[0, 0, 5, 5] = np.inf
    assert "ms.mix" in ms.compile(ops.conv2d, Tensor(x), w).ir("fused")
    monkeypatch.setenv("SPOREC_WINOGRAD", "0")
    y = ms.compile(ops.conv2d, Tensor(x), w)(Tensor(x), w).asnumpy()
    assert (np.isposinf(y).sum(), np.isnan(y).sum()) == (64 * 9, 0)
    monkeypatch.setenv("SPOREC_WINOGRAD", "no")
    with pytest.raises(ValueError, match="SPOREC_WINOGRAD must be 0 or 1, not 'no'"):
        ms.compile(ops.conv2d, Tensor(x), w)
