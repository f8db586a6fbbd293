"""Random graphs for the Ascend. Their values are small integers, which f16 holds exactly.

SPOREC_SIMULATE=1 python test/ascend/graphs.py 0 2000
"""

import dataclasses
import math
import random
import sys
from pathlib import Path
from unittest import mock

import numpy as np

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])

import sporec_runtime
from compiler import test_random_graphs as general
from compiler.programs import assert_same, compile_function, unfolded
from sporec import _devices
from sporec_dialects import Literal, ops
from sporec_dialects.errors import ON_HOST
from sporec_dialects.mlir import ir
from sporec_dialects.tensors import F16, F32, F64, I32, I64
from sporec_passes.targets.ascend import selection

CHANNELS = [1, 3, 6, 16, 16, 20, 32, 48]


class Mixed(general.Graph):
    """Any ops. Floats of 64 bits have no convolution."""

    def conv(self, x, shape):
        if self.arrays[x].dtype != F64:
            super().conv(x, shape)


class Network(Mixed):
    """Products with other ops between them, through which the formats must pass."""

    def __init__(self, generator):
        self._is_first = True
        super().__init__(generator)

    def shape(self, rank=None):
        if not self._is_first:
            return super().shape(rank)
        self._is_first = False
        space = self.numbers(self.random.choice([0, 1, 2, 2, 2, 3]), 1, 6)
        return (self.random.choice([1, 2, 3, 16]), *space, self.random.choice(CHANNELS))

    def filled(self, shape, dtype):
        return np.array(self.data.integers(-1, 2, shape) * (self.data.random(shape) < 0.4), dtype)

    def cast(self, x, _):
        self.add(ops.Cast(self.random.choice([F16, F32])), x)

    def conv(self, x, shape):
        if len(shape) > 2 and all(shape) and self.arrays[x].dtype in (F16, F32):
            sizes, placement = self.window(shape)
            groups = self.random.choice([1, 1, 1, math.gcd(shape[-1], 4), shape[-1]])
            outputs = groups * self.random.choice(CHANNELS if groups < 3 else [1, 1, 2, 4, 8])
            w = self.argument((*sizes, shape[-1] // groups, outputs), self.arrays[x].dtype)
            y = self.add(ops.Conv(*placement, groups), x, w)
            if self.random.random() < 0.3:
                dy = self.add(ops.Relu(), y)
                self.add(ops.ConvFilterGrad(*placement, groups, self.arrays[w].shape), x, dy)
                self.add(ops.ConvInputGrad(*placement, groups, shape), dy, w)

    def gather(self, x, shape):
        self.conv(x, shape)

    def scatter(self, x, shape):
        if shape:
            w = self.argument((shape[-1], self.random.choice(CHANNELS)), self.arrays[x].dtype)
            self.add(ops.MatMul(0, 1), x, w)

    def chain(self, x, shape):
        """Windows and their transpose, as in the gradient of a pool."""
        if len(shape) > 2 and all(shape):
            sizes, (strides, dilations, *_) = self.window(shape)
            seen = self.add(ops.Windows(sizes, strides, dilations), x)
            self.add(ops.OverlapAdd(sizes, strides, dilations, shape), self.add(ops.Abs(), seen))

    def pad(self, x, shape):
        low, high = ((*self.numbers(len(shape) - 1, 0, 1), n) for n in self.numbers(2, 0, 1))
        low, high = ((*x[:-1], 16 * x[-1])[: len(shape)] for x in (low, high))
        fill = Literal.splat(self.random.randint(0, 1), self.arrays[x].dtype)
        self.add(ops.Pad(low, high, (0,) * len(shape), fill), x)

    def slice(self, x, shape):
        if shape and shape[-1] >= 32:
            starts, rank = (*[0] * (len(shape) - 1), 16), len(shape)
            self.add(ops.Slice(starts, (1,) * rank, (*shape[:-1], 16)), x)
        else:
            super().slice(x, shape)


def check_seed(seed):
    """Odd seeds give networks. Some put ops on the host, sink the loop, or make sums atomic."""
    kind, dtypes = (
        (Network, [F32, F32, F16]) if seed % 2 else (Mixed, [F32] * 4 + [F16, F64, I32, I64])
    )
    with mock.patch.multiple(general, Graph=kind, DTYPES=dtypes):
        graph, runs = general.draw(seed)
    chance, hosted = random.Random(seed), 0.3 * (seed % 5 == 0)

    def apply(op, *operands):
        with ir.Location.name(ON_HOST if chance.random() < hosted else "op"):
            return unfolded(op, *operands)[0]

    buffers = [np.array(x, order="C") for x in runs[0][0]]
    with mock.patch.object(selection, "_LONG_SUM", 8 if seed % 3 == 0 else 1 << 16):
        compiled = compile_function(
            lambda *arguments: graph.results_for(arguments, apply),
            buffers,
            dataclasses.replace(_devices.ascend_target(), is_sunk=seed % 7 == 0),
            parameters=graph.parameters,
            updates=graph.updates,
        )
    program = sporec_runtime.Program(compiled.plan)
    for before, after, returned in runs:
        for at, buffer in enumerate(buffers):
            if at not in graph.parameters:
                buffer[...] = before[at]
        results = program.run(buffers, weights_key=0)
        for actual, expected in zip([*results, *buffers], [*returned, *after], strict=True):
            assert_same(actual, expected)
    return compiled


def main(first, end):
    failures = 0
    for seed in range(first, end):
        try:
            check_seed(seed)
        except Exception as error:
            failures += 1
            print(f"seed {seed}: {type(error).__name__}: {str(error).strip()[:200]!r}", flush=True)
    print(f"{failures} of {end - first} failed")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
