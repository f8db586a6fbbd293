import importlib

from compatibility.library import ms

init = importlib.import_module(f"{ms.__name__}.common.initializer")


def made(*args):
    """MindSpore fills the tensor only when its value is read."""
    return ms.Tensor(init.initializer(*args).asnumpy())
