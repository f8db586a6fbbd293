"""Compiled branches, loops, scatters and host calls: their meaning, and what they cost."""

import random

import numpy as np
import pytest

import sporec_passes
from compiler.programs import HOST, assert_same, compile_function
from sporec_dialects import Function, Literal, TensorType, Value, new_context, ops, read_function
from sporec_dialects.graph import nodes_behind
from sporec_dialects.interpreter import interpret
from sporec_dialects.mlir import ir
from sporec_dialects.tensors import I64
from sporec_passes.arena import Arena
from sporec_runtime import Program, plan


def constant(value):
    return ops.Constant(Literal.of(np.asarray(value)))()


def body(build, types):
    arguments = [Value(type_) for type_ in types]
    return Function("body", arguments, list(build(*arguments)))


def branch(condition, then, otherwise, *operands):
    types = [x.type for x in operands]
    return ops.If(body(then, types), body(otherwise, types)).results(condition, *operands)


def loop(count, step, carried, captured=()):
    """A While whose `step` takes its own number first."""

    def counted(_, i, n, *rest):
        return [i + 1 < n, i + 1, n, *step(i, *rest)]

    operands = [count > 0, count.like(0), count, *carried, *captured]
    return ops.While(body(counted, [x.type for x in operands])).results(*operands)[3:]


def scan(count, step, carried, sliced=(), captured=(), length=ops.DYNAMIC, backward=False):
    elements = [x.type._replace(shape=x.shape[1:]) for x in sliced]
    types = [*(x.type for x in carried), *elements, *(x.type for x in captured)]
    op = ops.Scan(body(step, types), len(carried), len(sliced), length, backward)
    return op.results(count, *carried, *sliced, *captured)


def check(build, arrays, functions=None, **roles):
    """Runs twice, so that the second run meets what the first one left."""
    functions, updates = functions or {}, roles.get("updates", {})
    program = Program(compile_function(build, arrays, **roles).plan, functions)
    state = [np.array(x) for x in arrays]
    for _ in range(2):
        with new_context(), ir.Location.unknown():
            function = body(build, [TensorType(x.shape, x.dtype) for x in arrays])
            results = interpret(function, state, lambda name, *rest: functions[name](*rest))
        after = [x.copy() for x in state]
        for result, argument in updates.items():
            after[argument] = results[result]
        expected = [x for position, x in enumerate(results) if position not in updates] + after
        for actual, wanted in zip(program.run(state, "same") + state, expected, strict=True):
            assert_same(actual, wanted)
    return program.plan


def copied_bytes(compiled):
    return max((t.size for t in plan.walk(compiled.tasks) if isinstance(t, plan.Copy)), default=0)


class RandomProgram:
    """Computes on int64 squares, so that results are exact and few kernels differ."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def some(self, pool, count):
        return [
            self.random.choice(pool[-3:] if self.random.random() < 0.5 else pool)
            for _ in range(count)
        ]

    def block(self, pool, results, depth):
        pool = list(pool)
        for _ in range(self.random.randint(0 if depth < 3 else 3, 3 if depth < 3 else 5)):
            kinds = [self.plain, self.scatter] + [self.branch, self.loop, self.scans] * (depth > 0)
            pool += self.random.choice(kinds)(pool, depth - 1)
        return self.some(pool, results)

    def number(self, pool):
        """From 0 to 3, and known only at run time."""
        corner = ops.Slice((0, 1), (1, 1), (1, 1))(*self.some(pool, 1)).reshape()
        return corner - ops.FloorDiv()(corner, corner.like(4)) * 4

    def plain(self, pool, _):
        x, y = self.some(pool, 2)
        choices = [
            lambda: x + y,
            lambda: x.transpose(1, 0),
            lambda: ops.MatMul(0, 1)(x, y),
            lambda: x.like(3),
            lambda: constant(np.arange(144).reshape(12, 12)),
            lambda: ops.HostCall("mix", "", (x.type, x.type)).results(x, y)[1],
        ]
        return [self.random.choice(choices)()]

    def scatter(self, pool, _):
        x, y = self.some(pool, 2)
        shape = self.random.choice([(12, 12), (4, 36)])
        row = ops.Gather()(y.reshape(*shape), self.number(pool))
        return [ops.Scatter("sum")(x.reshape(*shape), self.number(pool), row).reshape(12, 12)]

    def branch(self, pool, depth):
        count = self.random.randint(1, 3)

        def arm(*operands):
            return self.block(operands, count, depth)

        return branch(self.number(pool) < 2, arm, arm, *self.some(pool, 3))

    def loop(self, pool, depth):
        count = self.random.randint(1, 3)

        def step(_, *operands):
            return self.block(operands, count, depth)

        return loop(self.number(pool), step, self.some(pool, count), self.some(pool, 1))

    def scans(self, pool, depth):
        """The second reads the sequences that the first makes."""
        length = self.random.choice([ops.DYNAMIC, ops.DYNAMIC, 0, 2])
        count = self.number(pool) if length == ops.DYNAMIC else constant(length)

        def step(results):
            return lambda *operands: self.block(operands, results, depth)

        first = scan(count, step(4), self.some(pool, 2), (), self.some(pool, 1), length)
        backward = self.random.random() < 0.5
        return [*first[:2], *scan(count, step(1), first[:1], first[2:], (), length, backward)]


def check_random_program(seed):
    arrays = list(np.random.default_rng(seed).integers(-99, 99, (4, 12, 12)))
    check(
        lambda *pool: RandomProgram(seed).block(pool, 4, depth=3),
        arrays,
        {"mix": lambda _, xs: [xs[1], xs[0][::-1] - xs[1]]},
        parameters={1: "fixed", 2: "a", 3: "b"},
        updates={1: 2, 3: 3},
    )


@pytest.mark.parametrize("seed", range(12))
def test_random_programs(seed):
    check_random_program(seed)


@pytest.mark.parametrize("steps", [0, 1, 4])
def test_carried_values_move_at_once(steps):
    def build(n, a, b, c, empty):
        def step(_, a, b, c, twin, fixed, empty, first):
            return [b, c + first, a, a, fixed.like(7), empty]

        moved = loop(n, step, [a, b, c, a, b, empty], [a])
        return [*moved, moved[0]]

    arrays = [np.array(steps), *np.arange(9).reshape(3, 3), np.zeros((0, 2))]
    check(build, arrays, updates={0: 2, 1: 1, 5: 4})


@pytest.mark.parametrize("shape", [(1000, 16), (2000, 8)])
def test_a_table_in_a_branch_in_a_loop_is_never_copied(shape):
    def build(n, table):
        def bump(table, i):
            rows = table.reshape(*shape)
            return [ops.Scatter("set")(rows, i, ops.Gather()(rows, i) + 1).reshape(1000, 16)]

        def step(i, table, total):
            (new,) = branch(i > 2, bump, lambda table, _: [table], table, i)
            change = ops.Gather()(new, i) - ops.Gather()(table, i)  # reads the old table late
            return [new, total + change.sum([0])]

        return loop(n, step, [table, n.like(0)])

    arrays = [np.array(6), np.arange(16000).reshape(1000, 16)]
    compiled = check(build, arrays, parameters={1: "table"}, updates={0: 1})
    assert copied_bytes(compiled) <= 8
    assert compiled.arena_bytes < 2000


def products(x, w):
    return [ops.MatMul(0, 1)(x, w)]


def in_loop(step):
    return lambda n, x, w: loop(n, step, [x], [w])


def in_branch(build):
    return lambda n, x, w: branch(n > 1, build, lambda _, x, w: [x], n, x, w)


def surroundings(tasks, argument):
    """For each kernel that reads the argument, the kinds of the tasks around it."""
    for task in tasks:
        if isinstance(task, plan.Launch) and (plan.Space.ARGUMENT, argument) in task.buffers:
            yield []
        elif isinstance(task, plan.Branch | plan.Loop):
            inner = task.body if isinstance(task, plan.Loop) else task.then + task.otherwise
            yield from ([type(task), *kinds] for kinds in surroundings(inner, argument))


@pytest.mark.parametrize("is_weight", [True, False])
@pytest.mark.parametrize(
    ("build", "around"),
    [
        (in_loop(in_loop(lambda _, *xs: products(*xs))), []),
        (in_branch(in_loop(lambda _, *xs: products(*xs))), [plan.Branch]),
        (in_loop(in_branch(lambda _, *xs: products(*xs))), [plan.Loop, plan.Branch]),
    ],
)
@pytest.mark.cpu_only
def test_packing_leaves_loops_and_only_setup_leaves_branches(build, around, is_weight):
    arrays = [np.array(3), np.arange(40).reshape(2, 20), np.arange(400).reshape(20, 20)]
    compiled = check(build, arrays, parameters={2: "w"} if is_weight else {})
    found = [list(surroundings(tasks, 2)) for tasks in (compiled.setup, compiled.tasks)]
    assert found == ([[[]], []] if is_weight else [[], [around]])


@pytest.mark.parametrize("columns", [5, 21])
@pytest.mark.parametrize("source", ["argument", "weight", "constant", "splat", "carried", "loop"])
@pytest.mark.cpu_only
def test_a_right_operand_keeps_the_padding_of_its_panels(source, columns):
    """One that changes in each step is packed within the matmul's kernel instead."""

    def build(n, x, w):
        def step(i, x, w):
            (y,) = in_branch(lambda _, x, w: products(x, w))(i, x, w)
            return [y + products(x, w)[0], w + i.broadcast((), w.shape)][: len(carried)]

        w = {"constant": constant(arrays[2]), "splat": w.like(2)}.get(source, w)
        w = loop(n, lambda _, w: [w + 1], [w])[0] if source == "loop" else w
        carried, captured = ([x, w], []) if source == "carried" else ([x], [w])
        return loop(n, step, carried, captured)

    x, w = (np.arange(rows * columns).reshape(rows, columns) % 3 for rows in (12, columns))
    arrays, roles = [np.array(3), x, w], {"parameters": {2: "w"} if source == "weight" else {}}
    check(build, arrays, **roles)
    with new_context(), ir.Location.unknown():
        module = ir.Module.parse(compile_function(build, arrays, **roles).ir("fused"))
        kernels = [read_function(op) for op in module.body.operations if op.name.value != "main"]
        nodes = [node for kernel in kernels for node in kernel.nodes()]
        operands = [node.operands[1] for node in nodes if isinstance(node.op, ops.MatMul)]
        assert operands
        for operand in operands if source != "carried" else ():
            (panels,) = (x for node in nodes_behind([operand]) for x in node.operands if not x.node)
            assert panels.type.size % (columns * HOST.lanes(I64)) == 0


def test_a_check_is_not_hoisted():
    def build(n, table, index):
        def step(_, total, table, index):
            return [total + ops.Gather()(table, ops.InRange(3, "here")(index))]

        return loop(n, step, [n], [table, index])

    check(build, [np.array(0), np.arange(3), np.array(7)], parameters={1: "t", 2: "i"})


def test_a_failed_check_leaves_the_parameters_alone():
    def build(index, table, steps):
        counted, decayed = steps + 1, table * 2
        return [ops.Gather()(table, ops.InRange(3, "here")(index)), counted, decayed]

    state = [np.array(3), np.arange(3), np.array(0)]
    program = Program(compile_function(build, state, updates={1: 2, 2: 1}).plan)
    with pytest.raises(IndexError, match="here: index 3 is out of bounds"):
        program.run(state)
    assert (state[1].tolist(), state[2]) == ([0, 1, 2], 0)
    assert program.run([np.array(-1), *state[1:]]) == [2]
    assert (state[1].tolist(), state[2]) == ([0, 2, 4], 1)


def test_a_scatter_may_read_its_own_operand():
    def build(x, indices):
        return [ops.Scatter("sum")(ops.Scatter("set")(x, indices, x), indices, x.transpose(1, 0))]

    check(build, [np.arange(9).reshape(3, 3), np.array([2, 0, 1])], updates={0: 0})


def test_a_scan_slices_and_stacks_tensors():
    def build(xs, start):
        def step(total, x):
            return [total + x, total, x, total + x, constant(np.zeros(0, I64))]

        return scan(constant(5), step, [start], [xs], length=5, backward=True)

    check(build, [np.arange(15).reshape(5, 3), np.arange(3)], updates={0: 1, 1: 0})


@pytest.mark.parametrize("seed", range(3))
def test_the_fused_text_holds_the_whole_plan(seed):
    compiled = compile_function(
        lambda *pool: RandomProgram(seed).block(pool, 4, depth=3),
        list(np.zeros((4, 12, 12), I64)),
        parameters={1: "fixed", 2: "a"},
        updates={1: 2},
    )
    with new_context():
        replayed = sporec_passes.compile_module(ir.Module.parse(compiled.ir("fused")), HOST).plan
    assert (replayed.setup, replayed.tasks) == (compiled.plan.setup, compiled.plan.tasks)


def test_live_buffers_never_overlap_in_the_arena():
    generator, arena, live, peak, extent = random.Random(0), Arena(), [], 0, 0
    for now in range(2000):
        size, until = generator.choice([0, 1, 64, 200, 5000]), now + generator.randrange(50)
        start = arena.allocate(size, now, until)
        live = [span for span in live if span[2] >= now]
        assert not size or all(end <= start or start + size <= at for at, end, _ in live)
        live += [(start, start + size, until)] if size else []
        peak, extent = max(peak, sum(end - at for at, end, _ in live)), max(extent, start + size)
    assert extent < 1.5 * peak
