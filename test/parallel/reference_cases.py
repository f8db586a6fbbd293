"""Ten graphs of reshapes between strategies, with their gradients, for eight devices.

Launched, it runs them and compares with one device. Their large axes are divided by SHRINK:

    mpiexec -n 8 ms-run test/parallel/reference_cases.py SHRINK [CASE ...]
"""

import sys
import warnings

import numpy as np

import sporec as ms
from sporec import communication, nn, ops


class Case(nn.Cell):
    """`forward` takes the inputs and then the weights."""

    def __init__(self, forward, inputs, weights=()):
        super().__init__()
        self.forward, self.shapes = forward, inputs
        values = (ms.common.initializer.initializer(UNIFORM, shape) for shape in weights)
        self.weights = ms.ParameterTuple(ms.Parameter(x, f"w{at}") for at, x in enumerate(values))

    def construct(self, *inputs):
        def loss(*xs):
            y = self.forward(*xs, *self.weights)
            return (y * y).sum(), y

        positions = tuple(range(len(inputs)))
        return ms.value_and_grad(loss, positions, self.weights, has_aux=True)(*inputs)


UNIFORM = ms.common.initializer.Uniform(1)


def two_reshapes(_):
    relu = ops.ReLU().shard(((1, 1, 1, 1),))
    return Case(lambda x: relu(x).reshape(64, 28).reshape(64, 28, 1), [(64, 28, 1, 1)])


def reshape_and_matmul(_):
    relu, matmul = ops.ReLU().shard(((1, 1, 1, 1),)), ops.MatMul().shard(((2, 1), (1, 4)))
    return Case(lambda x, w: matmul(relu(x).reshape(64, 28), w), [(64, 28, 1, 1)], [(28, 64)])


def free_relus(_):
    matmul, add = ops.MatMul().shard(((2, 1), (1, 4))), ops.Add().shard(((2, 4), (2, 4)))

    def forward(x, w, v):
        return add(matmul(ops.relu(ops.relu(x)).reshape(64, 28), w).reshape(128, 32), v)

    return Case(forward, [(64, 28, 1, 1)], [(28, 64), (128, 32)])


def scaled_mean(shrink, mean_strategy, is_plain=False):
    width, batch = 1024 // shrink, ((8, 1, 1), (1,))
    mul, add = ops.Mul().shard(None if is_plain else batch), ops.Add().shard(batch)
    mean = ops.ReduceMean(keep_dims=True).shard(mean_strategy)

    def forward(x, gamma, beta):
        y = add(mul(x, gamma), beta)
        y = y.reshape(-1, width) if is_plain else y.astype(ms.float16).reshape(-1, width).float()
        return mean(y, -1)

    return Case(forward, [(2048 // shrink, 30, width)], [(width,), (width,)])


def masked_sums(shrink):
    length, batch = 8192 // shrink, ((8, 1, 1), (8, 1, 1))
    first, second = ops.Mul().shard(batch), ops.Mul().shard(batch)

    def forward(x, y, w):
        mask = y.reshape(8, length, 1)
        wide = first(ops.relu(x), mask).sum(1).reshape(-1, 1)
        return wide + second(x + w, mask).reshape(-1, length * 64)

    return Case(forward, [(8, length, 1), (8, length)], [(8, length, 64)])


def reshapes_around_depend(_):
    mul = ops.Mul().shard(((2, 4), (2, 4)))

    def forward(x, y, w):
        a = mul(x, w)
        return (ops.depend(ops.relu(y).reshape(96, 32, 4), a).reshape(128, 96) + a).mean()

    return Case(forward, [(128, 96), (256, 48)], [(128, 96)])


def shared_parameter(shrink, strategy):
    relu, matmul = ops.ReLU().shard(((1, 1),)), ops.MatMul().shard(strategy)
    shape = (2048 // shrink,) * 2
    return Case(lambda x, g: matmul(x + relu(g), g).mean(-1), [shape], [shape])


CASES = {
    1: two_reshapes,
    2: reshape_and_matmul,
    3: free_relus,
    4: lambda shrink: scaled_mean(shrink, ((8, 1),)),
    5: lambda shrink: scaled_mean(shrink, None),
    6: lambda shrink: scaled_mean(shrink, ((2, 4),), is_plain=True),
    7: masked_sums,
    8: reshapes_around_depend,
    9: lambda shrink: shared_parameter(shrink, ((1, 1), (1, 8))),
    10: lambda shrink: shared_parameter(shrink, ((8, 1), (1, 1))),
}
SETTINGS = {"parallel_mode": "auto_parallel", "search_mode": "sharding_propagation"}


def leaves(tree):
    return [x for part in tree for x in leaves(part)] if isinstance(tree, tuple) else [tree]


def results_of(number, shrink, **settings):
    ms.reset_auto_parallel_context()
    ms.set_auto_parallel_context(**settings)
    ms.set_seed(number)
    case = CASES[number](shrink)
    inputs = [ms.Tensor(np.random.standard_normal(shape), ms.float32) for shape in case.shapes]
    return [x.asnumpy() for x in leaves(case(*inputs))]


if __name__ == "__main__":
    communication.init()
    ms.set_context(mode=ms.GRAPH_MODE)
    warnings.filterwarnings("ignore", "MatMul wants the parameter")
    shrink, *numbers = map(int, sys.argv[1:])
    for number in numbers or CASES:
        expected = results_of(number, shrink)
        found = results_of(number, shrink, **SETTINGS, full_batch=True)
        for actual, wanted in zip(found, expected, strict=True):
            np.testing.assert_allclose(actual, wanted, 1e-4, 1e-5 * abs(wanted).max(), strict=True)
        if communication.get_rank() == 0:
            print(f"case {number} matches")
