"""What a generated program means, in numpy alone."""

from types import SimpleNamespace

import ml_dtypes
import numpy as np

from language.grammar import DTYPES
from language.oracle import ops, optimizers, transforms
from language.oracle.tensors import REAL, Parameter, Table, Tensor, data_of, world


def _print(*values):
    if world.replay is None:
        world.printed.append(" ".join(map(str, values)) + "\n")


NAMES = {
    "ops": ops,
    "nn": optimizers,
    "print": _print,
    "Tensor": lambda values: Tensor(np.array(values, np.float32)),
    "jit": lambda function: function,
    "recompute": lambda function, *args: function(*args),
    **dict.fromkeys(("jacrev", "jacfwd"), transforms.jacobian),
    **{x: getattr(transforms, x) for x in ("grad", "value_and_grad", "jvp", "vjp", "vmap")},
    **{name: np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name) for name in DTYPES},
    "real": REAL,
}


def run(code, arguments, parameters, dtype):
    """The result of the program's `entry`, and its arguments and parameters afterwards."""
    kinds = {name: Table if name == "table" else Parameter for name in parameters}
    net = SimpleNamespace(**{name: kinds[name](name, x, dtype) for name, x in parameters.items()})
    world.parameters = [parameter.data for parameter in vars(net).values()]
    names = {**NAMES, "net": net}
    exec(code, names)
    tensors = tuple(Tensor(x.copy()) for x in arguments)
    with np.errstate(all="ignore"):
        return data_of(names["entry"](*tensors)), data_of(tensors), tuple(world.parameters)
