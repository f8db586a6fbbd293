"""Uses each part of an installed wheel's compiler once. Run it with `ms-run`."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import nn

import sporec_runtime


@ms.jit(fullgraph=True)
def square_root(a):
    x = a
    while abs(x * x - a) > 1e-5:
        x = (x + a / x) / 2
    return x


def main():
    assert Path(ms.__file__).is_relative_to(sys.prefix), "this is no installed wheel"
    ms.set_seed(0)
    np.testing.assert_allclose(ms.grad(square_root)(ms.Tensor(4.0)).asnumpy(), 0.25, rtol=1e-4)

    ms.set_context(mode=ms.GRAPH_MODE)
    x = np.random.default_rng(0).standard_normal((32, 4), np.float32)
    y = x.sum(1, keepdims=True)
    net = nn.Dense(4, 1)
    optimizer = nn.SGD(net.trainable_params(), 0.2)
    step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), optimizer)
    for _ in range(100):
        step(ms.Tensor(x), ms.Tensor(y))

    for target in ("cpu", "gpu", "ascend"):
        exe = ms.compile(net, ms.Tensor(x), target=target)
        np.testing.assert_allclose(exe(ms.Tensor(x)).asnumpy(), y, atol=1e-2)

    ms.export(net, ms.Tensor(x), file_name="net", file_format="MINDIR")
    subprocess.run(["ms-compile", "-q", "net.mindir"], check=True)
    np.testing.assert_allclose(sporec_runtime.load("net.spx")(x), y, atol=1e-4)
    ms.export(net, ms.Tensor(x), file_name="net", file_format="MLIR")
    assert b"vector<" in subprocess.check_output(["ms-opt", "net.mlir", "--ms-to-cpu"])
    print("The compiler works, for all three targets.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(SPOREC_SIMULATE="1", SPOREC_CACHE_DIR=folder)
        os.chdir(folder)
        main()
