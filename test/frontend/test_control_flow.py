"""Python's control flow on tensors: one compiled graph against the same function on numpy."""

import contextlib
import dataclasses
import functools
import inspect
import itertools
import linecache
import sys
import warnings

import numpy as np
import pytest

import sporec as ms
import sporec_runtime
from sporec import nn, ops

INPUTS = np.array([[-1.0, -2.0, 0.5], [0.1, 0.2, 0.3], [1.0, 0.5, 1.6], [4.0, 2.0, 1.0]])


def elif_chain(x):
    total = x.sum()
    if total < 0:
        return x * x
    if total > 5 and x.max() > 3:
        y = x / 3
    elif not total > 1:
        y = x + 1
    else:
        y = x * total
    return y * 2


def grow_until(x):
    while (x * x).sum() < 20:
        x = x * 1.5 + 0.1
    return x


def break_and_continue(x):
    for i in range(5):
        x = x + 0.5
        if x.sum() < 2.3:
            continue
        if x.max() > 6:
            break
        x = x + 0.1 * i * x * x
    else:
        x = -x
    return x


def nested_loops(x):
    i, total = 0, x
    while total.sum() < 30:
        for j in range(i % 3 + 1):
            total = total + x[j] * x[j] + 1
        if total.max() > 15:
            return total * x
        i += 1
    return total + i


def endless_loop(x):
    steps = 0
    while True:
        x = x * x * 0.1 + x + 1
        steps += 1
        if x.sum() > 25 or steps == 4:
            break
    return x / steps


def long_range(x):
    for i in range(100_000):
        x = x * 1.01 + 0.01 * i + 1
        if x.min() > 8:
            break
    return x


def expressions(x):
    scale = 2 if x[0] > 0 else 0.5
    inside = 0 < x[1] < 1 or not x[2] - 1
    larger = max(x[0], x[1], x[2] * 2)
    either = (x[0] - 1) or x[1]
    return (x * scale if inside else x + larger) + either + all(v > 0 for v in x)


def short_circuit(x):
    i = 0
    if x.sum() > -9:
        i = int(x[0] > 0)
    while i < 3 and x[i] > 0.15:
        i += 1
    return x * i


def untaken_branch_is_not_finite(x):
    return x**0.5 if x.min() > 0 else x * 2


@dataclasses.dataclass
class Pair:
    low: object
    high: object


def containers(x):
    pair, state, history = Pair(x, x * 2), {"sum": 0, "name": "kept"}, [x, x]
    while pair.high.max() < 9 and pair.high.min() > -9:
        pair = Pair(pair.high, pair.low + pair.high)
        state["sum"] += pair.low
        history[1] = history[0] * pair.low
        if pair.low.sum() > 4:
            pair.low = pair.low / 2
    return pair.low + state["sum"] + history[1] * len(state["name"])


def closures(x):
    total = x * 0

    def add(value, *, by=1):
        nonlocal total
        if value.sum() > 1:
            total = total + value * by
            return True
        return False

    hits = [add(x * k, by=k) for k in (1, 2)]
    if hits[1]:
        add((lambda v: v * v)(x))
    return total


def recursion(x, depth=3):
    if depth == 0:
        return x
    return recursion(x * x if x.sum() < 1 else x - 1, depth - 1)


def writes(x):
    y, i = x * 1, 0
    row = y[1:]
    while y.sum() < 8 and i < 3:
        y[i] = y[i] * x[0] + 3
        if y[i] > 3:
            row[0] = row[1] * 2
        i += 1
    return y * row.sum()


def unused_disagreement(x):
    if x.sum() > 0:
        part = x[:2]
        y = part.sum()
    else:
        part = x[:1]
        y = part.sum() * 3
    return x * y


def inside_try_and_with(x):
    with np.errstate(all="ignore"):
        try:
            if x.sum() > 1:
                return x * x
            x = x + {}["missing"] if len(x) > 3 else x + 1
        except KeyError:
            x = x * 100
    match len(x):
        case 3:
            while x.sum() < 4:
                x = x + 1
    return x


def switches(x):
    layers = [lambda v: v + 1, lambda v: v * v, lambda v: v * 0.5]
    after, i = layers[0] if x[0] > 0.5 else layers[2], int(x.sum() > 1)
    while x.sum() < 12 and i < 3:
        x = layers[i](x) * [1, 2.5, 3][i - 3]
        if x[1] > 2:
            after = layers[i]
        i += 1
    return after(x)


def flags(x):
    is_large = False
    if x.sum() > 1:
        is_large = True
    return x * 2 if is_large is True and type(is_large) is bool else x


def needs_unrolling(x):
    scales = {i: 1 + i / 100 for i in range(40)}
    for i in range(40):
        x = x * scales[i] + 0.2
        if x.sum() > 9:
            break
    return x


def returns_a_closure(x):
    def pick(x):
        scale = x * 2
        if x.sum() > 1:
            return lambda v: v * scale
        return lambda v: v + scale

    return pick(x)(x)


def writes_and_rebinds(x):
    y, z = x * 1, x * 2
    while y[0] < 9:
        y[0] = y[0] + abs(y[1]) + 2
        if y[2] > 0:
            y = y * 1.5
        y[1:] = (y * z if y[0] > 3 else y)[:2] * 0.3
    return y


def rebinds_to_what_no_step_changes(x):
    y, steps = x * 1, 0
    while steps < x.sum():
        y[0] = steps
        y, steps = x * x, steps + 1
    return y * steps


PROGRAMS = [
    *(writes_and_rebinds, rebinds_to_what_no_step_changes),
    *(switches, flags, needs_unrolling, returns_a_closure),
    *(elif_chain, grow_until, break_and_continue, nested_loops, endless_loop, long_range),
    *(expressions, short_circuit, untaken_branch_is_not_finite, containers, closures, recursion),
    *(writes, unused_disagreement, inside_try_and_with),
]


def slope(function, x, step=1e-6):
    moves = np.eye(len(x)) * step
    return np.array([np.sum(function(x + h) - function(x - h)) / (2 * step) for h in moves])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("wrap", [lambda f: f, ms.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_values_and_gradients(program, wrap):
    both = wrap(ms.value_and_grad(program))
    for x in INPUTS + 0.003:
        value, gradient = both(ms.Tensor(x))
        np.testing.assert_allclose(value.asnumpy(), program(x), rtol=1e-12)
        np.testing.assert_allclose(gradient.asnumpy(), slope(program, x), rtol=1e-5, atol=1e-7)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("program", [elif_chain, nested_loops, writes])
def test_vmap_takes_each_examples_own_path(program):
    values, gradients = ms.vmap(ms.value_and_grad(program))(ms.Tensor(INPUTS + 0.003))
    np.testing.assert_allclose(values.asnumpy(), [program(x) for x in INPUTS + 0.003])
    expected = [slope(program, x) for x in INPUTS + 0.003]
    np.testing.assert_allclose(gradients.asnumpy(), expected, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("wrap", [lambda f: f, ms.jit], ids=["eager", "jit"])
def test_third_derivative_through_a_run_time_count(wrap):
    def power(x, n):
        result = 1
        for _ in range(n):
            result = result * x
        return result

    third = wrap(ms.grad(ms.grad(ms.grad(power))))
    for n in (1, 3, 7):
        expected = n * (n - 1) * (n - 2) * 1.5 ** (n - 3)
        assert third(ms.Tensor(np.float64(1.5)), ms.Tensor(n)).item() == pytest.approx(expected)


def test_a_loop_is_one_op_however_long_it_runs():
    def count(n):
        i = ms.Tensor(0)
        while i < n:
            i += 1
        return i

    exe = ms.compile(count, ms.Tensor(0))
    assert exe.ir().count("scf.while") == 1
    assert [exe(ms.Tensor(n)).item() for n in (-1, 1_000_000)] == [0, 1_000_000]


def test_a_run_time_number_promotes_like_a_python_one():
    def fn(x):
        k = 0
        while k < x.sum():
            k += 1
        return x * k, x * (k / 2), k, isinstance(k, int)

    half, scaled, k, is_int = ms.jit(fn)(ms.Tensor([1.5, 1], ms.float16))
    assert (half.dtype, scaled.dtype, scaled.tolist()) == (ms.float16, ms.float16, [2.25, 1.5])
    assert (k, type(k), is_int) == (3, int, True)


def test_a_raise_under_a_condition_waits_for_the_run():
    @ms.jit
    def checked(x):
        assert x.min() > -5
        if x.sum() < 0:
            raise ValueError(f"a sum of {x.sum():.1f} is negative")
        return x * 2

    with warnings.catch_warnings(action="error"):
        assert checked(ms.Tensor([1.0])).item() == 2
        with pytest.raises(
            ValueError, match=r"^a sum of -2\.0 is negative\n.*test_control_flow.py:\d+$"
        ):
            checked(ms.Tensor([-2.0]))
        with pytest.raises(AssertionError):
            checked(ms.Tensor([-9.0]))


def lines_of(function, *texts):
    lines, first = inspect.getsourcelines(function)
    return [next(first + i for i, line in enumerate(lines) if text in line) for text in texts]


def shapes_differ(x):
    if x.sum() > 0:  # noqa: SIM108
        y = x * 2
    else:
        y = x.sum() + 1
    return y


def passes_its_input_on(x):
    if x.sum() > 0:  # noqa: SIM108
        y = x  # as it is
    else:
        y = x[:1]
    return y


def returns_its_input(x):
    if x.sum() > 0:
        return x  # as it is
    return x[:1]


def dtypes_differ(x):
    if x.sum() > 0:
        return x * 2
    return x.astype(ms.int32)


@pytest.mark.parametrize(
    ("program", "kind", "texts"),
    [
        (passes_its_input_on, RuntimeError, ["as it is", ":1"]),
        (returns_its_input, RuntimeError, ["as it is", ":1"]),
        (shapes_differ, RuntimeError, ["* 2", "+ 1"]),
        (dtypes_differ, TypeError, ["* 2", "astype"]),
    ],
)
def test_branches_that_disagree_name_both_lines(program, kind, texts):
    with pytest.raises(kind) as caught:
        ms.jit(program, fullgraph=True)(ms.Tensor([1.0, 2.0]))
    message = str(caught.value)
    assert len(message.splitlines()) <= 5 and "float32[2]" in message
    for line in lines_of(program, *texts):
        assert f"test_control_flow.py:{line}" in message


def test_branches_of_two_shapes_run_eagerly():
    compiled = ms.jit(ms.value_and_grad(returns_its_input))
    with pytest.warns(UserWarning, match=r"float32\[1\] from .* or float32\[2\] from"):
        found = [[y.tolist() for y in compiled(ms.Tensor([x, 2.0]))] for x in (1.0, -3.0)]
    assert found == [[[1, 2], [1, 1]], [[-3], [1, 0]]]


def grows(x):
    while x.sum() < 9:
        x = ops.cat([x, abs(x)]) if isinstance(x, ms.Tensor) else np.concatenate([x, abs(x)])
    return x


def appends(x):
    found = [x]
    if x.sum() > 1:
        found.append(x * 2)
    return sum(found)


def looks_up_a_number(x):
    return x * {0: 2, 1: 3}[int(x.sum() > 1)]


def looks_up_text(x):
    return x * {"True": 2}.get(f"{bool(x.sum() > 1)}", 3)


def swallows_everything(x):
    try:
        largest = np.asarray(x).max()
    except BaseException:
        largest = 1
    return x / largest


def suppresses(x):
    def check(x):
        if x.sum() > 1:
            raise ValueError("large")

    with contextlib.suppress(ValueError):
        check(x)
        x = x * 2
    return x


def changes_either_list(x):
    kept = items = [x]
    if x.sum() > 1:
        items = [x * 2]
    items[0] = items[0] + 10
    return kept[0]


def changes_or_rebinds_a_list(x):
    items = [x]
    if x.sum() > 1:
        items[0] = x * 3
    else:
        items = [x * 2]
    return items[0]


def number_or_vector(x):
    weights = x if x.sum() > 1 else 1.0
    return (x[0] * weights).sum()


def leaves_an_iterator(x):
    scales = iter([2, 3, 4, 5])
    for scale in scales:
        if x.sum() * scale > 1:
            break
    return x * sum(scales)


def appends_through_a_partial(x):
    found = []
    note = functools.partial(list.append, found)
    if x.sum() > 1:
        note(1)
    return x * len(found)


def exits(x):
    if x.sum() > 100:
        sys.exit()
    return x


def masks(x):
    return x[x > 0.4] * 2


def writes_to_either(x):
    a, b = x * 1, x * 2
    target = a if x.sum() > 1 else b
    target[0] = 7
    return a - b


def writes_to_a_first_value(x):
    first = y = x * 1
    while y.sum() < 9:
        total = first.sum()
        y[0] = 3
        y = abs(y) + abs(total) + 1
    return y


def first_set_in_a_loop(x):
    while x.sum() < 9:
        x = y = x + 1
    return y


def catches(x):
    try:
        if x.sum() > 1:
            raise KeyError("large")
    except KeyError:
        return -x
    return x


def recurses_on_a_tensor(x):
    return x if x.sum() > 9 else recurses_on_a_tensor(x + 1)


def counts_for_ever(x):
    for i in itertools.count():
        if x.sum() + i > 9:
            break
    return x * i


def advances_an_iterator(x):
    scales = iter([2, 3])
    if x.sum() > 1:
        x = x * next(scales)
    return x * next(scales)


@pytest.mark.parametrize(
    "program",
    [
        *(
            grows,
            appends,
            looks_up_a_number,
            masks,
            writes_to_either,
            writes_to_a_first_value,
            first_set_in_a_loop,
        ),
        *(catches, recurses_on_a_tensor, counts_for_ever, advances_an_iterator, looks_up_text),
        *(swallows_everything, suppresses, changes_either_list, changes_or_rebinds_a_list),
        *(number_or_vector, leaves_an_iterator, appends_through_a_partial, exits),
    ],
)
def test_what_no_graph_can_hold_runs_eagerly_with_one_warning(program):
    compiled = ms.jit(program)
    with pytest.warns(UserWarning, match=r"runs eagerly.*test_control_flow.py:\d+: ") as caught:
        for x in INPUTS:
            np.testing.assert_allclose(compiled(ms.Tensor(x)).asnumpy(), program(x))
    assert len(caught) == 1
    with pytest.raises(TypeError, match=r"test_control_flow.py:\d+: .* cannot be compiled"):
        ms.compile(program, INPUTS[0])


def test_an_abandoned_trace_repeats_no_effect(capsys):
    calls, total = [], ms.Parameter(0.0)

    @ms.jit
    def fn(x):
        calls.append(1)
        print("once")
        ops.assign_add(total, 1)
        return x * x.asnumpy().sum()

    with pytest.warns(UserWarning, match="runs eagerly"):
        assert fn(ms.Tensor([3.0])).item() == 9
    assert (calls, total.item(), capsys.readouterr().out) == ([1], 1, "once\n")


def test_a_function_without_source_still_gives_the_right_answer():
    namespace = {}
    exec("def fn(x):\n    return x * 2 if x.sum() > 0 else -x", namespace)
    compiled = ms.jit(namespace["fn"])
    with pytest.warns(UserWarning, match="runs eagerly"):
        assert [compiled(ms.Tensor(x)).item() for x in (1.0, -3.0)] == [2, 3]


def test_runaway_recursion_and_unrolling_meet_a_limit(monkeypatch):
    def recurse(x):
        return recurse(x + 1)

    def spin(x):
        while len(x):
            x = x + 1

    with pytest.raises(RecursionError, match=r"test_control_flow.py:\d+: .*limit of \d+.*loop"):
        ms.jit(recurse)(ms.Tensor([1.0]))
    monkeypatch.setattr("sporec._flow.loops.MOST_STEPS", 500)
    with pytest.raises(RuntimeError, match=r"test_control_flow.py:\d+: .*limit of 500.*Tensor"):
        ms.jit(spin)(ms.Tensor([1.0]))


def test_a_condition_of_several_elements_is_refused():
    def fn(x):
        return x if x > 0 else -x

    for function in (fn, ms.jit(fn)):
        with pytest.raises(ValueError, match=r"test_control_flow.py:\d+: .*one element.*bool\[2\]"):
            function(ms.Tensor([1.0, 2.0]))


def test_a_long_chain_of_python_conditions():
    cases = "".join(f"    elif k == {k}:\n        return x + {k}\n" for k in range(1, 60))
    source = f"def fn(x, k):\n    if k == 0:\n        return x\n{cases}"
    assert ms.jit(_defined(source))(ms.Tensor(1.0), 59).item() == 60


def _defined(source):
    name, namespace = f"<generated {hash(source)}>", {}
    linecache.cache[name] = len(source), None, source.splitlines(True), name
    exec(compile(source, name, "exec"), namespace)
    return namespace["fn"]


class Gated(nn.Cell):
    def __init__(self):
        super().__init__()
        self.layers = nn.CellList([nn.Dense(3, 3) for _ in range(3)])
        self.used = ms.Parameter(0)

    def construct(self, x):
        for layer in self.layers:
            if x.sum() > 4:
                break
            x = ops.abs(layer(x)) + 1
            self.used += 1
        return x


@pytest.mark.filterwarnings("error")
def test_cells_under_a_condition_train_alike_in_both_forms():
    net = Gated()
    step = ms.value_and_grad(net, None, net.trainable_params()[1:])
    compiled = ms.jit(step)
    for x in map(ms.Tensor, INPUTS[:, None].astype(np.float32)):
        outcomes = []
        for function in (step, compiled):
            net.used.set_data(0)
            y, gradients = function(x)
            outcomes.append([t.asnumpy() for t in (y, net.used, *gradients)])
        for a, b in zip(*outcomes, strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-6)


@pytest.mark.filterwarnings("error")
def test_a_tensor_picks_a_cell():
    cells = nn.CellList([nn.ReLU(), nn.Tanh(), nn.Dense(2, 2)])
    pick, x = ms.jit(lambda x, i: cells[i](x)), ms.Tensor([[-1.0, 2.0]])
    for i in (0, 1, 2, -1):
        np.testing.assert_allclose(pick(x, ms.Tensor(i)).asnumpy(), cells[i](x).asnumpy(), 1e-5)
    with pytest.raises(IndexError, match=r"test_control_flow.py:\d+: .*index 3"):
        pick(x, ms.Tensor(3))


def test_a_parameter_that_a_branch_picks_is_still_assigned_and_differentiated():
    a, b = ms.Parameter(1.0), ms.Parameter(2.0)

    def add(x):
        chosen = a if x > 0 else b
        chosen += x

    def gradients(x):
        chosen = a if x > 0 else b
        return ms.grad(lambda: chosen * x, None, [a, b])()

    with pytest.warns(UserWarning, match="runs eagerly"):
        ms.jit(add)(ms.Tensor(5.0))
        assert [g.item() for g in ms.jit(gradients)(ms.Tensor(-3.0))] == [0, -3]
    assert (a.item(), b.item()) == (6, 2)


def test_python_that_needs_no_graph_compiles_as_it_runs():
    def depth(n):
        return 0 if n == 0 else 1 + depth(n - 1)

    def fn(x):
        i, parts, ticks = ms.Tensor(0), [], iter([1, 1])
        while i < 3:
            parts.append(x * i)
            i += 1
        with contextlib.suppress(StopIteration):
            while next(ticks):
                x = x + 1
        for _ in range(120_000):
            pass
        return sum(parts) + x + depth(400)

    limit = sys.getrecursionlimit()
    assert ms.compile(fn, ms.Tensor(1.0))(ms.Tensor(2.0)).item() == 6 + 4 + 400
    assert sys.getrecursionlimit() == limit


def test_a_python_loop_of_2000_steps_compiles_and_differentiates():
    def decay(x):
        for _ in range(2000):
            x = x - 0.001 * x * x
        return x

    x = np.array([0.5, 1.5, 2.5])
    gradient = ms.compile(ms.grad(decay), x)(x)
    np.testing.assert_allclose(gradient.asnumpy(), slope(decay, x), rtol=1e-5)


def test_a_saved_model_keeps_its_loop_writes_prints_and_checks(tmp_path, capsys):
    table = ms.Parameter(np.zeros(3, np.float32))

    def fill(x, n):
        for i in range(n):
            table[i] += x
            print("row", i)
        return table.sum()

    x = np.array(2, np.float32)
    ms.compile(fill, x, np.array(1)).save(tmp_path / "fill.spx")
    model = sporec_runtime.load(tmp_path / "fill.spx")
    assert (model(x, np.array(2)), capsys.readouterr().out) == (4, "row 0\nrow 1\n")
    with pytest.raises(IndexError, match=r"test_control_flow.py:\d+: .*index 3"):
        model(x, np.array(4))
