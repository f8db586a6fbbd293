"""Random graphs give the same results compiled as they do op by op on numpy.

All values are small integers, so no order of summation rounds and results must be equal.
"""

import math
import random
from dataclasses import replace

import numpy as np
import pytest

import sporec_runtime
from compiler.programs import HOST, SCHEDULES, assert_same, compile_function, run, unfolded
from sporec_dialects import Literal, ops
from sporec_passes import Target, cuts, staging, winograd
from sporec_passes.targets import cpu
from sporec_passes.targets.cpu import pointwise, prepare

SIZES = [1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 16, 17, 33, 70, 400]
DTYPES = [*map(np.dtype, ["float32"] * 5 + ["float16", "bfloat16", "float64", "int32", "int64"])]
LARGEST_VALUE, LARGEST_TENSOR = 2048, 60_000


class Graph:
    """Values are numbered: each is an argument, or an op on earlier values."""

    def __init__(self, generator):
        self.random = generator
        self.data = np.random.default_rng(generator.getrandbits(32))
        self.steps, self.arrays, self.arguments = {}, [], []
        self.argument(self.shape(), generator.choice(DTYPES))
        kinds = [self.elementwise] * 4 + [self.reshape, self.transpose, self.reduce] * 2
        kinds += [self.broadcast, self.slice, self.pad, self.concat, self.cast, self.select]
        kinds += [self.gather, self.gather, self.scatter, self.scatter]
        kinds += [
            self.matmul,
            self.matmul,
            self.conv,
            self.conv,
            self.pool,
            self.centre,
            self.chain,
        ]
        for _ in range(generator.randint(2, generator.choice([6, 14, 14, 30]))):
            count = len(self.arrays)
            x = count - 1 if generator.random() < 0.6 else generator.randrange(count)
            if self.arrays[x].dtype != bool:
                generator.choice(kinds)(x, self.arrays[x].shape)
        last = len(self.arrays) - 1
        self.results = [last, *generator.choices(range(last + 1), k=generator.randint(0, 3))]
        self.parameters = {
            at: f"p{at}" for at in range(len(self.arguments)) if generator.random() < 0.5
        }
        self.updates = {}
        for at in self.parameters:
            if generator.random() < 0.6:
                self.updates[len(self.results)] = at
                self.results.append(self.new_value(self.arguments[at]))

    def shape(self, rank=None):
        rank = self.random.randint(0, 4) if rank is None else rank
        while True:
            shape = [self.random.choice(SIZES) * (self.random.random() > 0.01) for _ in range(rank)]
            if self.random.random() < 0.25:
                shape = shape[:1] * rank
            if math.prod(shape) <= LARGEST_TENSOR:
                return tuple(shape)

    def numbers(self, count, low, high):
        return tuple(self.random.randint(low, high) for _ in range(count))

    def axes(self, rank):
        return tuple(axis for axis in range(rank) if self.random.random() < 0.5)

    def filled(self, shape, dtype):
        return np.array(self.data.integers(-2, 3, shape), dtype)

    def argument(self, shape, dtype):
        self.arguments.append(len(self.arrays))
        self.arrays.append(self.filled(shape, dtype))
        return len(self.arrays) - 1

    def add(self, op, *operands):
        result = evaluate_exactly(op, *(self.arrays[x] for x in operands))
        if result.size > 4 * LARGEST_TENSOR:
            raise OverflowError
        self.steps[len(self.arrays)] = op, operands
        self.arrays.append(result)
        return len(self.arrays) - 1

    def operand(self, shape, like):
        """An earlier value, made to fit if need be, or else a constant or a new argument."""
        dtype, size, choice = self.arrays[like].dtype, math.prod(shape), self.random.random()
        if size > 4 * LARGEST_TENSOR:
            raise OverflowError
        fitting = [i for i, x in enumerate(self.arrays) if x.size == size]
        if fitting and choice < 0.65:
            x = self.random.choice(fitting)
            if self.arrays[x].dtype != dtype:
                x = self.add(ops.Cast(dtype), x)
            return x if self.arrays[x].shape == shape else self.add(ops.Reshape(shape), x)
        if choice > 0.95:
            return self.add(ops.Constant(Literal.of(self.filled(shape, dtype))))
        if choice > 0.9:
            return self.add(ops.Constant(Literal.splat(2, dtype, shape)))
        if choice > 0.87 and shape:
            return self.add(ops.Iota(self.random.randrange(len(shape)), shape, dtype))
        if choice > 0.8:
            axes = self.axes(len(shape))
            small = self.operand(tuple(shape[axis] for axis in axes), like)
            return self.add(ops.Broadcast(axes, shape), small)
        return self.argument(shape, dtype)

    def new_value(self, x):
        shape = self.arrays[x].shape
        new = self.operand(shape, x)
        if self.random.random() < 0.3:
            new = self.add(ops.Reshape(shape), self.transpose(new, shape))
        return self.add(ops.Sub(), x, new) if self.random.random() < 0.5 else new

    def elementwise(self, x, shape):
        op = self.random.choice(
            [ops.Add(), ops.Sub(), ops.Mul(), ops.Maximum(), ops.Neg(), ops.Abs(), ops.Relu()]
        )
        self.add(op, x, *(self.operand(shape, x) for _ in range(op.arity - 1)))

    def chain(self, x, shape):
        """At times too long for one kernel."""
        other = self.operand(shape, x)
        for step in range(self.random.choice([2, 3, 4, 50])):
            x = self.add(ops.Sub() if step % 2 else ops.Add(), x, other)

    def select(self, x, shape):
        condition = self.add(ops.Compare("lt"), x, self.operand(shape, x))
        self.add(ops.Select(), condition, self.operand(shape, x), x)

    def cast(self, x, _):
        self.add(ops.Cast(self.random.choice(DTYPES)), x)

    def reshape(self, x, shape):
        rest, new = math.prod(shape), []
        for _ in range(self.random.randint(0, 3)):
            new.append(self.random.choice([n for n in range(1, 40) if rest % n == 0]))
            rest //= new[-1]
        new.insert(self.random.randint(0, len(new)), rest)
        self.add(ops.Reshape(tuple(new)), x)

    def transpose(self, x, shape):
        return self.add(ops.Transpose(tuple(self.random.sample(range(len(shape)), len(shape)))), x)

    def broadcast(self, x, shape):
        new = [self.random.randint(1, 5) if size == 1 else size for size in shape]
        at = self.random.randint(0, len(shape))
        new.insert(at, self.random.choice(SIZES[:-3]))
        self.add(ops.Broadcast(tuple(a for a in range(len(new)) if a != at), tuple(new)), x)

    def slice(self, x, shape):
        steps = [self.random.choice([1, 1, 1, 2, 3, -1, -2]) for _ in shape]
        taken = [
            range(size)[::step][self.random.random() < 0.3 and size > 3 :]
            for size, step in zip(shape, steps, strict=True)
        ]
        self.add(ops.Slice(tuple(r.start for r in taken), tuple(steps), tuple(map(len, taken))), x)

    def pad(self, x, shape):
        low, high, gaps = (
            tuple(self.random.choice([0, 0, 0, 1, 2]) for _ in shape) for _ in range(3)
        )
        fill = Literal.splat(self.random.randint(0, 1), self.arrays[x].dtype)
        self.add(ops.Pad(low, high, gaps, fill), x)

    def concat(self, x, shape):
        if shape:
            axis, parts = self.random.randrange(len(shape)), [x]
            for _ in range(self.random.randint(1, 2)):
                size = self.random.choice([shape[axis], shape[axis], 0, 1, 3])
                parts.append(self.operand((*shape[:axis], size, *shape[axis + 1 :]), x))
            self.add(ops.Concat(axis), *self.random.sample(parts, len(parts)))

    def indices(self, shape):
        """A count of batch axes, and indices for the next: repeated, and some out of range."""
        batch = self.random.choice([0, self.random.randrange(len(shape))])
        own = shape[:batch] + self.shape(self.random.choice([0, 1, 1, 2]))
        if math.prod(own + shape[batch + 1 :]) > 4 * LARGEST_TENSOR:
            raise OverflowError
        indices = self.operand(own, self.add(ops.Constant(Literal.splat(0, np.dtype("int64")))))
        if own and self.random.random() < 0.5:
            steps = self.add(ops.Iota(len(own) - 1, own, np.dtype("int64")))
            indices = self.add(ops.Add(), indices, steps)
        return batch, indices

    def gather(self, x, shape):
        if shape:
            batch, indices = self.indices(shape)
            self.add(ops.Gather(batch), x, indices)

    def scatter(self, x, shape):
        if shape:
            batch, indices = self.indices(shape)
            updates = self.operand(self.arrays[indices].shape + shape[batch + 1 :], x)
            kind = self.random.choice(["set", "set", "sum", "sum", "prod", "max", "min"])
            self.add(ops.Scatter(kind, batch), x, indices, updates)

    def reduce(self, x, shape):
        kinds = ["sum", "sum", "max", "min"] if all(shape) else ["sum"]
        axes = self.axes(len(shape))
        for kind in self.random.choices(kinds, k=self.random.randint(1, 2)):
            self.add(ops.Reduce(kind, axes), self.operand(shape, x))

    def centre(self, x, shape):
        axes = self.axes(len(shape))
        kept = tuple(axis for axis in range(len(shape)) if axis not in axes)
        total = self.add(ops.Reduce("sum", axes), x)
        self.add(ops.Sub(), x, self.add(ops.Broadcast(kept, shape), total))

    def matmul(self, x, shape):
        batch = self.random.randint(0, len(shape) // 2)
        depth = min(self.random.choice([0, 1, 1, 1, 2]), len(shape) - batch)
        free = self.shape(self.random.choice([0, 1, 1, 1, 2]))
        if math.prod(shape) * math.prod(free) > 100 * LARGEST_TENSOR:
            return
        if self.random.random() < 0.6:
            rhs = self.operand(shape[:batch] + shape[len(shape) - depth :] + free, x)
            self.add(ops.MatMul(batch, depth), x, rhs)
        else:
            lhs = self.operand(shape[:batch] + free + shape[batch : batch + depth], x)
            self.add(ops.MatMul(batch, depth), lhs, x)

    def window(self, shape):
        """Sizes, then strides, dilations and padding, for the axes between the first and last."""
        rank = len(shape) - 2
        sizes = tuple(self.random.randint(1, min(size, 3)) for size in shape[1:-1])
        low, high = (tuple(self.random.randrange(size) for size in sizes) for _ in range(2))
        dilations = self.numbers(rank, 1, 2 if min(shape[1:-1]) > 4 else 1)
        return sizes, (self.numbers(rank, 1, 2), dilations, low, high)

    def conv(self, x, shape):
        if len(shape) > 2 and all(shape) and self.arrays[x].dtype.kind == "f":
            sizes, placement = self.window(shape)
            groups = self.random.choice([1, 1, math.gcd(shape[-1], 6), shape[-1]])
            outputs = groups * self.random.choice([1, 2, 5, 16, 19])
            filter_ = self.operand((*sizes, shape[-1] // groups, outputs), x)
            y = self.add(ops.Conv(*placement, groups), x, filter_)
            if self.random.random() < 0.4:
                self.add(ops.ConvInputGrad(*placement, groups, shape), y, filter_)
            if self.random.random() < 0.4:
                dy = self.operand(self.arrays[y].shape, y)
                self.add(ops.ConvFilterGrad(*placement, groups, self.arrays[filter_].shape), x, dy)

    def pool(self, x, shape):
        if len(shape) > 2 and all(shape) and self.arrays[x].dtype.kind == "f":
            sizes, placement = self.window(shape)
            self.add(ops.MaxPool(*placement, sizes), x)

    def results_for(self, arguments, apply):
        values = dict(zip(self.arguments, arguments, strict=True))
        for number, (op, operands) in self.steps.items():
            values[number] = apply(op, *(values[x] for x in operands))
        return [values[number] for number in self.results]

    def runs(self):
        """For two runs in a row: the arguments before and after, and what is returned."""
        before = [self.arrays[number] for number in self.arguments]
        for _ in range(2):
            results, after = self.results_for(before, evaluate_exactly), list(before)
            for result, at in self.updates.items():
                after[at] = results[result]
            yield before, after, [x for i, x in enumerate(results) if i not in self.updates]
            before = [
                x if at in self.parameters else self.filled(x.shape, x.dtype)
                for at, x in enumerate(after)
            ]


def evaluate_exactly(op, *operands):
    result = op.run(*operands)
    if not (np.abs(result.astype(np.float64)) <= LARGEST_VALUE).all():
        raise OverflowError
    return result


def draw(seed):
    """The first graph from this seed whose tensors and values all stay small."""
    generator = random.Random(seed)
    while True:
        try:
            with np.errstate(all="ignore"):
                graph = Graph(generator)
            return graph, list(graph.runs())
        except OverflowError:
            continue


@pytest.mark.parametrize("seed", range(100))
def test_compiled_graph_matches_numpy(seed):
    check_seed(
        seed, replace(SCHEDULES["avx512" if seed % 2 else "avx2"], threads=[1, 3, 16][seed % 3])
    )


def as_if_large(patch):
    """Has small tensors take the paths of large ones. Gives the target, which has its own cache."""
    patch.setattr(cpu, "tile_limits", lambda _: staging.Limits(2, 24, 32, 32, 1 << 36))
    patch.setattr(staging, "_FEWEST_ROWS", 1)
    patch.setattr(cuts, "_RUN", 1)
    patch.setattr(cuts, "_MATMUL_RUN", 1)
    patch.setattr(pointwise, "_FEW_POINTS", 0)
    patch.setattr(prepare, "_SHORTEST_PART", 1)
    patch.setattr(prepare, "_MANY_ROWS", 20)
    for name in ("_IMAGE_COST", "_FILTER_COST", "_STEADY_COST"):
        patch.setattr(winograd, name, -10)
    return replace(SCHEDULES["avx2"], l1_bytes=2048, l2_bytes=64, threads=3)


@pytest.mark.parametrize("seed", [*range(100, 160), 1404, 1482, 1785])
@pytest.mark.cpu_only
def test_with_the_schedules_of_large_tensors(seed, monkeypatch):
    check_seed(seed, as_if_large(monkeypatch))


@pytest.mark.parametrize("seed", range(160, 166))
@pytest.mark.parametrize("newest", ["sse2", "sse4.2", "avx", "fma", "bmi2"])
@pytest.mark.cpu_only
def test_each_older_set_of_features(seed, newest):
    """Each is the host's own features, up to one that it may have."""
    count = HOST.features.index(newest) + 1 if newest in HOST.features else len(HOST.features)
    check_seed(seed, Target.for_cpu(HOST.architecture, frozenset(HOST.features[:count]), 2))


def check_seed(seed, target, load=lambda compiled: sporec_runtime.Program(compiled.plan)):
    graph, runs = draw(seed)
    buffers = [np.array(x, order="C") for x in runs[0][0]]
    compiled = compile_function(
        lambda *arguments: graph.results_for(arguments, lambda op, *xs: unfolded(op, *xs)[0]),
        buffers,
        target,
        parameters=graph.parameters,
        updates=graph.updates,
    )
    program = load(compiled)
    for before, after, returned in runs:
        for at, buffer in enumerate(buffers):
            if at not in graph.parameters:
                buffer[...] = before[at]
        results = program.run(buffers, weights_key=0)
        for actual, expected in zip([*results, *buffers], [*returned, *after], strict=True):
            assert_same(actual, expected)


@pytest.mark.cpu_only
def test_a_small_constant_is_padded_to_whole_vectors_for_a_matmul():
    weight = Literal.of(np.arange(15, dtype=np.float32).reshape(3, 5))
    compiled = compile_function(
        lambda x: [ops.MatMul(0, 1)(x, ops.Constant(weight)())],
        [np.ones((4, 3), np.float32)],
        SCHEDULES["avx2"],
    )
    assert "tensor<1x3x8xf32>" in compiled.ir("fused")


@pytest.mark.parametrize("shape", [(6, 35), (8, 64), (301, 1000)])
def test_a_long_chain_of_shuffles_keeps_its_indices_in_range(shape):
    def shuffled(x):
        for _ in range(20):
            x = x.transpose(1, 0).reshape(*shape)
        return [x]

    x = np.arange(math.prod(shape), dtype=np.float32).reshape(shape)
    assert_same(*run(shuffled, x), *shuffled(x))
