"""Runs the node tests of the installed onnx package that are on plain numeric tensors.

It fails if fewer than 80% pass, or if any gives a wrong answer or an error that is no refusal.
A test that asks for more digits than its graph's own rounding leaves is listed as "rounded", and
does not pass.
"""

import argparse
import re
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests
from onnx.reference import ReferenceEvaluator

import sporec as ms

PLAIN = "BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 FLOAT16 BFLOAT16 FLOAT DOUBLE"
CODES = {getattr(onnx.TensorProto, name) for name in PLAIN.split()}


def is_plain(model):
    values = [*model.graph.input, *model.graph.output]
    return all(x.type.tensor_type.elem_type in CODES for x in values)


def array(x):
    return onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x)


def outcome(case, path):
    """One of "passed", "refused", "rounded", "wrong" and "crashed", and the message."""
    onnx.save(case.model, path)
    for inputs, outputs in case.data_sets:
        try:
            results = ms.nn.GraphCell(ms.load(path))(*(ms.Tensor(array(x)) for x in inputs))
            results = [y.asnumpy() for y in (results if isinstance(results, tuple) else [results])]
        except Exception as error:
            is_refusal = isinstance(error, ValueError) and "sporec " in str(error)
            cause = str(error) if is_refusal else traceback.format_exception(error, limit=0)[0]
            return "refused" if is_refusal else "crashed", cause.replace(str(path), "").strip()
        try:
            for actual, expected in zip(results, map(array, outputs), strict=True):
                compare(actual, expected, case)
        except AssertionError as error:
            kind = "rounded" if is_rounding(case, inputs, results) else "wrong"
            return kind, " ".join(str(error).split())[:300]
    return "passed", ""


def is_rounding(case, inputs, results):
    """Whether onnx's own evaluator gives the same, to two roundings of the largest element."""
    feed = {x.name: array(value) for x, value in zip(case.model.graph.input, inputs, strict=True)}
    return all(
        (a.dtype.kind, a.dtype, a.shape) == ("f", b.dtype, b.shape)
        and abs(a - b).max() <= 2 * np.finfo(a.dtype).eps * abs(b).max()
        for a, b in zip(results, ReferenceEvaluator(case.model).run(None, feed), strict=True)
    )


def compare(actual, expected, case):
    """As the package's own runner does."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), (
        f"{actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
    )
    if actual.dtype.name == "bfloat16":
        actual, expected = actual.astype(np.float32), expected.astype(np.float32)
        np.testing.assert_allclose(actual, expected, max(case.rtol, 2**-6), case.atol)
    else:
        np.testing.assert_allclose(actual, expected, case.rtol, case.atol)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="of the tests' names")
    pattern, counts = parser.parse_args().pattern, Counter()
    warnings.simplefilter("ignore")  # many tests give shapes as inputs, and so run eagerly
    cases = [x for x in load_model_tests(kind="node") if re.search(pattern, x.name)]
    with tempfile.TemporaryDirectory() as folder:
        for case in (x for x in cases if is_plain(x.model)):
            kind, message = outcome(case, Path(folder, "model.onnx"))
            counts[kind] += 1
            if message:
                print(f"{kind} {case.name}: {message}", flush=True)
    share = counts["passed"] / counts.total()
    print(f"onnx {onnx.__version__}: {share:.1%} of {counts.total()} pass; {dict(counts)}")
    return share < 0.8 or bool(counts["wrong"] or counts["crashed"])


if __name__ == "__main__":
    sys.exit(main())
