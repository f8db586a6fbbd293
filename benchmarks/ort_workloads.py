"""Runs a model exported by torch_workloads.py, without torch counting towards peak RSS.

Usage: python ort_workloads.py ROW run|quantize FILE.onnx   (quantize rewrites the file as int8)
"""

import functools
import sys
from pathlib import Path

import numpy as np
import onnxruntime as ort

import harness
import spec


def quantize(row, path):
    """Static QDQ: uint8 activations, per-channel int8 weights, calibrated on the timed input."""
    from onnxruntime import quantization as q

    class Reader(q.CalibrationDataReader):
        feeds = iter([{"x": harness.features(row)}])

        def get_next(self):
            return next(self.feeds, None)

    q.quant_pre_process(path, path + ".pre.onnx", skip_symbolic_shape=True)
    q.quantize_static(
        path + ".pre.onnx",
        path,
        Reader(),
        quant_format=q.QuantFormat.QDQ,
        per_channel=True,
        activation_type=q.QuantType.QUInt8,
        weight_type=q.QuantType.QInt8,
    )
    Path(path + ".pre.onnx").unlink()


def run(row, path):
    @functools.cache
    def session():  # made in the first step, so that first-call time includes optimisation
        options = ort.SessionOptions()
        options.intra_op_num_threads = spec.THREADS
        return ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    feed = {"x": harness.features(row)}
    harness.measure(lambda: session().run(None, feed)[0])
    expected = np.fromfile(path + ".expected", np.float32)
    got = session().run(None, feed)[0].ravel()
    error = np.linalg.norm(got - expected) / np.linalg.norm(expected)
    print(f"NOTE relative L2 difference from torch fp32: {error:.1e}")


if __name__ == "__main__":
    {"run": run, "quantize": quantize}[sys.argv[2]](sys.argv[1], sys.argv[3])
