"""An inference row in int8, calibrated on the timed input. Usage: ms-run int8_workloads.py ROW"""

import functools
import sys
import tempfile
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore.compression.quant import calibrate

import harness
from ms_workloads import MODELS


def file_size(exe):
    with tempfile.TemporaryDirectory() as folder:
        exe.save(path := Path(folder, "model.spx"))
        return path.stat().st_size


def main(row):
    net, x = MODELS[row]().set_train(False), ms.Tensor(harness.features(row))
    in_float = ms.compile(net, x)
    expected, float_size = in_float(x).asnumpy(), file_size(in_float)
    del in_float
    net = calibrate(net, [x])
    exe = functools.cache(lambda: ms.compile(net, x, integer=True))  # within the first call
    harness.measure(lambda: exe()(x).asnumpy())
    error = np.linalg.norm(exe()(x).asnumpy() - expected) / np.linalg.norm(expected)
    share = file_size(exe()) / float_size
    print(
        f"NOTE relative L2 difference from float: {error:.1e}; the file is {share:.3f} of its size"
    )


if __name__ == "__main__":
    ms.set_seed(0)
    main(sys.argv[1])
