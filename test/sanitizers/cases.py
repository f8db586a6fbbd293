"""Random programs on odd, tiny and empty shapes, to be run between guard pages."""

import dataclasses
import random
import tempfile

import numpy as np
import pytest

from compiler import test_integer_products, test_ops, test_random_graphs, test_schedules
from compiler.programs import HOST, SCHEDULES, compile_function, gradients, unfolded
from sporec_dialects import OpError, TensorType, ops
from sporec_passes import Target
from sporec_runtime import Program

SIZES = [0, 1, 1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 7, 8, 9, 13, 15, 16, 17, 24, 31, 32, 33, 63, 65, 129]
NUMBERS = (*test_ops.FLOATS, *test_ops.EVERY_INTEGER)
EVERY = (test_ops.BOOL, *NUMBERS)
OLDEST = Target.for_cpu(HOST.architecture, frozenset(HOST.features[:1]), 1)


class Case:
    """Each public method compiles and runs one kind of program."""

    def __init__(self, seed, patch):
        self._seed, self._patch = seed, patch
        self._random, self._data = random.Random(seed), np.random.default_rng(seed)

    def op(self):
        """A row of the op table in all its dtypes, with other sizes if its attributes allow."""
        row = test_ops.ROWS[self._seed % len(test_ops.ROWS)]
        shapes = next(filter(None, (self._resized(row) for _ in range(30))), row.shapes)
        inputs = [list(map(np.resize, row.inputs(dtype), shapes)) for dtype in row.dtypes]

        def build(*arguments):
            for at, dtype in enumerate(row.dtypes):
                yield from unfolded(row.op_for(dtype), *arguments[at :: len(row.dtypes)])

        self._run(build, [x for operand in zip(*inputs, strict=True) for x in operand])

    def graph(self):
        test_random_graphs.check_seed(self._seed, self._target())

    def matmul(self):
        batch, (m, k, n) = self._shape(self._pick(0, 0, 1), 7), self._shape(3)
        k, rank = self._pick(k, k, k, 1031), len(batch)
        turns = self._pick(False, True), self._pick(False, True)
        dtype = self._pick(*NUMBERS, *test_ops.FLOATS, *[test_ops.F32] * 4)

        def build(*arguments):
            a, b = (
                x.transpose(*range(rank), rank + 1, rank) if is_turned else x
                for x, is_turned in zip(arguments, turns, strict=False)
            )
            y = ops.MatMul(rank, 1)(a, b)
            return [ops.Relu()(y + arguments[2].broadcast([rank + 1], y.shape))]

        sides = zip([(m, k), (k, n)], turns, strict=True)
        shapes = [batch + (shape[::-1] if is_turned else shape) for shape, is_turned in sides]
        self._run(build, [self._array(shape, dtype) for shape in (*shapes, (n,))])

    def convolution(self):
        self._convolve(*self._geometry(self._pick(1, 2, 2, 3)), self._pick(*test_ops.FLOATS))

    def winograd(self):
        self._convolve(
            *self._three_by_three(1, (1, 3, 8, 17, 33)), test_ops.F32, self._as_if_large()
        )

    def integer_convolution(self):
        geometry, *shapes = self._geometry(2)
        self._multiply_integers(ops.IntegerConv(*geometry), *shapes)

    def integer_winograd(self):
        """It serves weights with whole words of channels, where the host widens bytes."""
        geometry, *shapes = self._three_by_three(self._pick(1, 1, 2), (2, 6, 18, 34))
        op, integers = ops.IntegerConv(*geometry), test_integer_products
        arrays = next(integers.operands(op, shapes, (integers.U8, integers.I8)))
        features = tuple(x for x in HOST.features if "vnni" not in x)
        target = dataclasses.replace(self._as_if_large(), features=features)
        self._run(lambda *xs: [op(*xs)], arrays, target, {1: "w"})

    def integer_matmul(self):
        batch, (m, k, n) = self._shape(self._pick(0, 0, 1), 7), self._shape(3)
        self._multiply_integers(ops.IntegerMatMul(len(batch), 1), (*batch, m, k), (*batch, k, n))

    def attention(self):
        """Its kernels are chains, whose stages meet in scratch."""
        batch, heads = self._pick(1, 2, 3), self._pick(1, 3, 4, 12)
        length, width = self._shape(2, 65, least=1)
        shapes = [*[(batch, length, heads, width)] * 3, (batch, heads, length, width)]
        dtype = self._pick(*test_ops.FLOATS)
        arrays = [self._array(shape, dtype) for shape in shapes]
        self._run(test_schedules.attention_step, arrays, self._as_if_large())

    def sort(self):
        length = self._pick(*self._shape(4), 95, 97, 4097, 20_011)
        before, after = self._shape(self._pick(0, 1), 5), self._shape(self._pick(0, 0, 1), 9)
        count = self._pick(length, length, min(length, 1), length // 2, length // 40)
        order = ops.ArgSort(len(before), self._pick(False, True), count)
        x = self._array((*before, length, *after), self._pick(*EVERY))
        self._run(lambda x: unfolded(order, x), [x])

    def scatter(self):
        """And the gather of the same rows, of which some lie just outside and some far away."""
        batch, rows = self._shape(self._pick(0, 0, 1), 5), self._pick(*SIZES)
        at, row = self._shape(self._pick(0, 1, 1, 2), 17), self._shape(self._pick(0, 1, 1), 129)
        limits, dtype = np.iinfo(np.int64), self._pick(*EVERY)
        chosen = [limits.min, -1, 0, rows // 2, rows - 1, rows - 1, rows, 2**32, limits.max]
        indices = np.asarray(self._data.choice(chosen, batch + at))
        op = ops.Scatter(self._pick(*test_ops.SCATTERS), len(batch))
        table, updates = (self._array(batch + own + row, dtype) for own in ((rows,), at))

        def build(table, indices, updates):
            gathered = unfolded(ops.Gather(len(batch)), table, indices)
            return [*gathered, *unfolded(op, table, indices, updates)]

        self._run(build, [table, indices, updates])

    def _pick(self, *choices):
        return self._random.choice(choices)

    def _shape(self, rank, most=SIZES[-1], least=0):
        return tuple(self._random.choices([n for n in SIZES if least <= n <= most], k=rank))

    def _array(self, shape, dtype):
        return test_ops.sample(self._data, shape, dtype, (-3, 3))

    def _resized(self, row):
        """Sizes that were equal stay so. None if the op refuses the outcome."""
        most = SIZES[-1] if max(map(len, row.shapes), default=0) < 3 else 17
        new = {size: self._shape(1, most)[0] for shape in row.shapes for size in shape}
        shapes = [tuple(new[size] for size in shape) for shape in row.shapes]
        dtypes = [x.dtype for x in row.inputs(row.dtypes[0])]
        try:
            row.op_for(row.dtypes[0]).result_types(*map(TensorType, shapes, dtypes))
        except OpError:
            return None
        return shapes

    def _as_if_large(self):
        return test_random_graphs.as_if_large(self._patch)

    def _target(self):
        if self._random.random() < 0.3:
            return self._as_if_large()
        target = self._pick(*SCHEDULES.values(), *SCHEDULES.values(), OLDEST)
        return dataclasses.replace(target, threads=self._pick(1, 3, 16))

    def _run(self, build, arrays, target=None, weights=None):
        """Some arguments are weights, which a kernel reads packed."""
        weights = weights or {
            at: f"w{at}" for at in range(1, len(arrays)) if self._pick(False, True)
        }
        compiled = compile_function(build, arrays, target or self._target(), parameters=weights)
        Program(compiled.plan).run([np.array(x, order="C") for x in arrays])

    def _geometry(self, rank):
        """A convolution's attributes, and the shapes of its image and its filter."""
        taps, strides, dilations, low, high = (
            tuple(self._random.randint(*ends) for _ in range(rank))
            for ends in ((1, 3), (1, 3), (1, 2), (0, 2), (0, 2))
        )
        axes = zip(taps, dilations, low, high, self._shape(rank, 17 // rank), strict=True)
        space = [max(1, (t - 1) * d + 1 - lo - hi) + spare for t, d, lo, hi, spare in axes]
        groups = self._pick(1, 1, 1, 2, 3, 17)
        inputs, outputs = self._shape(2, 33 if groups < 17 else 1, least=1)
        image = (*self._shape(1, 3), *space, groups * inputs)
        return (strides, dilations, low, high, groups), image, (*taps, inputs, groups * outputs)

    def _three_by_three(self, stride, channels):
        low, high = ((self._pick(0, 1, 1, 2), self._pick(0, 1, 1, 2)) for _ in range(2))
        inputs, outputs = self._pick(*channels), self._pick(*channels)
        image = (self._pick(1, 2, 5), *self._shape(2, 17, least=3), inputs)
        return ((stride,) * 2, (1, 1), low, high, 1), image, (3, 3, inputs, outputs)

    def _convolve(self, geometry, image, filter_, dtype, target=None):
        def build(x, w):
            y = ops.Conv(*geometry)(x, w)
            return [y, *gradients(y, y, x, w)]

        self._run(build, [self._array(shape, dtype) for shape in (image, filter_)], target)

    def _multiply_integers(self, op, *shapes):
        tests = test_integer_products
        dtypes = self._pick(*[(tests.U8, tests.I8)] * 2, (tests.I8, tests.I8), (tests.U8, tests.U8))
        with tempfile.TemporaryDirectory() as cache:
            target = tests.runnable(self._pick(*tests.MACHINES), self._patch, cache)
            self._run(lambda *xs: [op(*xs)], next(tests.operands(op, shapes, dtypes)), target)


KINDS = [name for name in vars(Case) if not name.startswith("_")]


def run_case(kind, seed):
    with pytest.MonkeyPatch.context() as patch:
        getattr(Case(seed, patch), kind)()
