"""Runs one expression, and describes what came of it as JSON data."""

import ast
import functools
import importlib
import itertools
import linecache
import warnings

import numpy as np

from compatibility import inputs
from compatibility.library import ms
from compatibility.lines import FLOATS, FOLDER

_serials = itertools.count()
_MODULES = {"ops": "ops", "nn": "nn", "mint": "mint", "mnp": "numpy"}


class _Hoisting(ast.NodeTransformer):
    """Takes the inputs and the layers out of an expression, which then is a function of them."""

    def __init__(self):
        self.inputs, self.layers = [], []

    def visit_Call(self, node):
        if isinstance(node.func, ast.Name) and node.func.id in inputs.MAKERS:
            self.inputs.append(node)
            return ast.Name(f"input{len(self.inputs) - 1}")
        self.generic_visit(node)
        text = ast.unparse(node.func)
        if isinstance(node.func, ast.Call) and text.startswith(("nn.", "train(", "mint.nn.")):
            self.layers.append(text)
            node.func = ast.Name(f"layer{len(self.layers) - 1}")
        return node


@functools.cache
def _family_names(family):
    if not (FOLDER / f"{family}.py").exists():
        return {}
    return vars(importlib.import_module(f"compatibility.cases.{family}"))


def _namespace(family, text, dtype):
    names = {"ms": ms, "np": np, "Tensor": ms.Tensor, "T": inputs.dtype_named(dtype)}
    names |= {"train": lambda cell: cell.set_train(True), "form": lambda x: (x.shape, x.dtype)}
    for name, module in _MODULES.items():
        if name in text:
            names[name] = importlib.import_module(f"{ms.__name__}.{module}")
    return names | _family_names(family) | {"__name__": "case"}


def _prepared(family, text, dtype):
    """The expression as a function, its arguments, and the parameters of its layers."""
    hoisting, names = _Hoisting(), _namespace(family, text, dtype)
    body = ast.unparse(hoisting.visit(ast.parse(text, mode="eval")))
    arguments = {}
    for seed, call in enumerate(hoisting.inputs):
        maker = {call.func.id: functools.partial(inputs.make, call.func.id, seed, dtype)}
        arguments[f"input{seed}"] = eval(ast.unparse(call), {"np": np} | maker)
    parameters = []
    for number, layer in enumerate(hoisting.layers):
        cell = names[f"layer{number}"] = inputs.fill(eval(layer, names | arguments))
        parameters += cell.get_parameters()
    source, file = f"def case({', '.join(arguments)}):\n    return {body}\n", f"<{next(_serials)}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    exec(compile(source, file, "exec"), names)
    return names["case"], list(arguments.values()), parameters


def described(value):
    if isinstance(value, tuple | list):
        return [described(item) for item in value]
    if isinstance(value, dict):
        return [[key, described(item)] for key, item in value.items()]
    if isinstance(value, ms.Tensor):
        dtype = str(value.dtype).lower()
        array = (value.astype(ms.float32) if dtype == "bfloat16" else value).asnumpy()
    elif isinstance(value, np.ndarray | np.generic):
        dtype, array = value.dtype.name, np.asarray(value)
    elif isinstance(value, float):
        dtype, array = "float", np.asarray(value)
    else:
        return value if isinstance(value, int | str | None) else str(value)
    data = array.ravel().tolist()
    if array.dtype.kind == "f":
        data = [float(f"{number:.{10 if dtype == 'float64' else 7}g}") for number in data]
    return {"dtype": dtype, "shape": list(array.shape), "data": data}


def _is_float(value):
    return isinstance(value, ms.Tensor) and str(value.dtype).lower() in FLOATS


def _leaves(value):
    if isinstance(value, tuple | list):
        return [leaf for item in value for leaf in _leaves(item)]
    return [value]


def _value(function, arguments, parameters, wrap):
    result = described(wrap(function)(*arguments))
    given = [argument for argument in arguments if isinstance(argument, ms.Parameter)]
    return [result, *([p.name, described(p)] for p in given + parameters)]


def _gradient(function, arguments, parameters, wrap):
    """Of a weighted sum of the results. None where there is nothing to differentiate."""
    positions = tuple(n for n, argument in enumerate(arguments) if _is_float(argument))
    weights = [parameter for parameter in parameters if parameter.requires_grad]
    if not (positions or weights) or any(isinstance(x, ms.Parameter) for x in arguments):
        return None
    results = _leaves(function(*(x.copy() for x in arguments)))
    scales = {
        n: inputs.tensor_of(inputs.floats(200 + n, result.shape), "float32")
        for n, result in enumerate(results)
        if _is_float(result)
    }
    if not scales:
        return None

    def total(*values):
        results = _leaves(function(*values))
        return sum([(results[n].astype(ms.float32) * scales[n]).sum() for n in scales])

    gradient = ms.grad(total, positions or None, weights or None)
    return [described(leaf) for leaf in _leaves(wrap(gradient)(*arguments))]


def outcome(family, text, dtype, aspect, compiled=False):
    """`aspect` is "value" or "gradient"."""
    measure = _value if aspect == "value" else _gradient
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            wrap = ms.jit if compiled else lambda function: function
            return {"result": measure(*_prepared(family, text, dtype), wrap)}
        except Exception as error:
            kinds = [kind.__name__ for kind in type(error).__mro__ if kind.__module__ == "builtins"]
            return {"error": kinds[0], "message": " ".join(str(error).split())[:200]}
