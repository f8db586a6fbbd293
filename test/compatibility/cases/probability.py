import importlib

from compatibility.library import ms

msd = importlib.import_module(f"{ms.__name__}.nn.probability.distribution")


def chances(x):
    return ms.ops.softmax(x)
