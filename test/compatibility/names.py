"""The public names of a library, by module and class."""

import functools
import importlib
import json
import types
import warnings

from compatibility.library import ms

# Those whose names the manual lists. MindSpore's `ops` shows the two modules after it.
MODULES = """
    . ops.functional ops.operations ops.composite nn amp train common.initializer common.dtype numpy
    mint mint.nn mint.nn.functional experimental.optim experimental.optim.lr_scheduler dataset
    dataset.transforms dataset.vision dataset.text dataset.audio
""".split()
CLASSES = ["Tensor", "Parameter", "nn.Cell", "ops.Primitive"]
# Scripts import from these too.
OTHER_MODULES = """
    ops ops.primitive common common.api common.seed common.tensor common.parameter
    common.sparse_tensor context _checkparam nn.metrics train.callback train.summary
    train.train_thor communication communication.management parallel parallel._utils
    parallel._auto_parallel_context profiler mindrecord runtime hal scipy boost rewrite
    nn.wrap.grad_reducer nn.probability ops.operations._inner_ops ops.operations._grad_ops
    ops.operations._sequence_ops ops.operations._scalar_ops ops.operations.comm_ops
    ops.operations.sparse_ops ops.operations.spectral_ops mint.optim mint.linalg mint.special
    ops.signature ops.op_info_register ops.composite.multitype_ops ops._utils ops._constants
    ops.composite.multitype_ops._constexpr_utils ops.composite.multitype_ops.zeros_like_impl
    common._stub_tensor common._decorator common._register_for_tensor
""".split()


def _module(path):
    return importlib.import_module(f"{ms.__name__}.{path}".rstrip("."))


def of_module(path):
    """Those in `__all__`, and those that it defines. Scripts take any primitive from any module."""
    module = _module(path)
    names = {*vars(module).get("__all__", ())}
    for name, value in vars(module).items():
        is_own = callable(value) and getattr(value, "__module__", "") == module.__name__
        is_primitive = isinstance(value, type) and issubclass(value, ms.ops.Primitive)
        if is_own or (is_primitive and path.startswith("ops.operations.")):
            names.add(name)
        elif isinstance(value, ms.Type) or path in ("mint", "mint.nn.functional", "ops.composite"):
            names |= set() if isinstance(value, types.ModuleType) else {name}
    return sorted(name for name in vars(module) if name in names)


def of_class(path):
    cls = functools.reduce(getattr, path.split("."), ms)
    inherited = dir(ms.Tensor) if cls is ms.Parameter else ()
    own = {ms.Parameter: vars(ms.Parameter(1.0)), ms.nn.Cell: vars(ms.nn.Cell())}.get(cls, ())
    return sorted({name for name in dir(cls) if hasattr(cls, name)}.union(own) - {*inherited})


def public(names):
    return [name for name in names if not name.startswith("_")]


def _print_all(paths):
    found = {path: of_class(path) for path in CLASSES}
    for path in paths:
        try:
            found[path] = of_module(path)
        except ImportError:
            found[path] = None
    print(json.dumps(found))


if __name__ == "__main__":
    import sys

    warnings.simplefilter("ignore")
    _print_all(sys.argv[1:])
