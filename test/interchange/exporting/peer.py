"""Runs, in ONNX Runtime or in MindSpore, each model in a folder that has no `.said` file yet.

python peer.py FOLDER onnx|mindir onnxruntime|mindspore

`NAME.in` holds the inputs of some calls. `NAME.out` gets their outputs, and `NAME.said` any error.
"""

import json
import sys
from pathlib import Path

import numpy as np


def leaves(value):
    if isinstance(value, dict):
        return leaves([*value.values()])
    if isinstance(value, tuple | list):
        return [leaf for item in value for leaf in leaves(item)]
    return [] if value is None else [value]


def in_onnx_runtime(path):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(path, options)
    names = [x.name for x in session.get_inputs()]
    return lambda inputs: session.run(None, dict(zip(names, inputs, strict=True)))


def in_mindspore(path):
    import mindspore as ms

    cell = ms.nn.GraphCell(ms.load(path))
    return lambda inputs: [y.asnumpy().copy() for y in leaves(cell(*map(ms.Tensor, inputs)))]


def save(path, calls):
    arrays = {f"{call} {at}": x for call, own in enumerate(calls) for at, x in enumerate(own)}
    with path.open("wb") as file:
        np.savez(file, counts=json.dumps([*map(len, calls)]), **arrays)


def load(path):
    with np.load(path) as arrays:
        counts = json.loads(str(arrays["counts"]))
        return [[arrays[f"{call} {at}"] for at in range(n)] for call, n in enumerate(counts)]


if __name__ == "__main__":
    folder, suffix, library = sys.argv[1:]
    for model in sorted(Path(folder).glob(f"*.{suffix}")):
        if not (said := model.with_suffix(".said")).exists():
            said.write_text("the process died")
            try:
                run = (in_onnx_runtime if library == "onnxruntime" else in_mindspore)(str(model))
                save(model.with_suffix(".out"), [*map(run, load(model.with_suffix(".in")))])
                said.write_text("")
            except Exception as error:
                said.write_text(f"{type(error).__name__}: {error}")
