"""Runs a file that `networks.py` exported, on the inputs that MindSpore had."""

from pathlib import Path

import numpy as np

import sporec as ms

FOLDER = Path(__file__).parent / "recorded"
TOLERANCE = 1e-4  # MindSpore's own tanh is off by up to 6e-5


def model_of(name, folder=FOLDER):
    """One whose weights are apart has a longer name."""
    whole = folder / f"{name}.mindir"
    return whole if whole.exists() else folder / f"{name}_graph.mindir"


def calls_of(name, folder=FOLDER):
    """The inputs and the outputs of each call."""
    calls = {}
    with np.load(folder / f"{name}.npz") as arrays:
        for key, array in arrays.items():
            role, call, _ = key.split("_")
            calls.setdefault(call, ([], []))[role == "output"].append(array)
    return list(calls.values())


def leaves(value):
    if isinstance(value, tuple | list):
        return [leaf for item in value if item is not None for leaf in leaves(item)]
    return [value]


def error_of(name, folder=FOLDER):
    """The largest in any output, over that output's largest element."""
    cell, errors = ms.nn.GraphCell(ms.load(model_of(name, folder))), []
    for inputs, outputs in calls_of(name, folder):
        for y, expected in zip(leaves(cell(*inputs)), outputs, strict=True):
            assert (y.asnumpy().dtype, y.shape) == (expected.dtype, expected.shape)
            difference = abs(y.asnumpy().astype(float) - expected).max(initial=0)
            errors.append(difference / max(abs(expected).max(initial=0), 1e-3))
    return np.max(errors)
