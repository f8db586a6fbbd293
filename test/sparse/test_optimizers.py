"""The sparse optimizers, as primitives and as Cells, against `statement`."""

import functools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sporec as ms
from sparse import statement
from sporec import Parameter, RowTensor, Tensor, nn, ops

ADAM = (0.81, 0.98, 0.1, 0.9, 0.99, 1e-3)
FTRL = {"lr": 0.3, "l1": 0.8, "l2": 0.2}


def _adam(op, lazy, nesterov):
    rule = functools.partial(statement.adam, nesterov=nesterov, lazy=lazy)
    return op(use_nesterov=nesterov), 3, ADAM, rule


def _ftrl(power):
    rule = functools.partial(statement.ftrl, **FTRL, lr_power=power)
    return ops.FusedSparseFtrl(**FTRL, lr_power=power), 3, (), rule


def _proximal(l1):
    return ops.FusedSparseProximalAdagrad(), 2, (0.3, l1, 0.2), statement.proximal_adagrad


PRIMITIVES = {
    "adam": _adam(ops.FusedSparseAdam, False, False),
    "nesterov": _adam(ops.FusedSparseAdam, False, True),
    "lazy": _adam(ops.FusedSparseLazyAdam, True, False),
    "lazy-nesterov": _adam(ops.FusedSparseLazyAdam, True, True),
    "ftrl": _ftrl(-0.5),
    "ftrl-power": _ftrl(-0.3),
    "proximal": _proximal(0.8),
    "proximal-no-l1": _proximal(-1.0),
}
# A table's shape and a count of rows: several chunks of slots, one, more than the table, and none.
SIZES = [((900, 37), 700), ((50,), 9), ((40, 2, 3), 1), ((5, 4), 12), ((6, 2), 0)]


@functools.cache
def _compiled(name, shape):
    op, count, scalars, _ = PRIMITIVES[name]
    tables = [Parameter(np.zeros(shape, np.float32)) for _ in range(count)]
    return tables, ms.jit(lambda gradient, indices: op(*tables, *scalars, gradient, indices))


@pytest.mark.parametrize("name", PRIMITIVES)
@settings(deadline=None, max_examples=40, derandomize=True)
@given(
    size=st.sampled_from(SIZES),
    spread=st.sampled_from(["even", "skewed", "one", "outside", "some outside"]),
    seed=st.integers(0, 2**32),
)
def test_a_primitive_follows_the_statement(name, size, spread, seed):
    (shape, count), random = size, np.random.default_rng(seed)
    indices = {
        "even": random.integers(shape[0], size=count),
        "skewed": random.zipf(1.3, count) % shape[0],
        "one": np.full(count, random.integers(shape[0])),
        "outside": random.choice([-1, -shape[0], shape[0], 2**31 - 1, -(2**31)], count),
        "some outside": random.integers(-shape[0], 2 * shape[0], count),
    }[spread].astype(np.int32)
    gradient = random.standard_normal((count, *shape[1:]), np.float32)
    gradient[random.random(count) < 0.1] = 0  # its row is touched all the same
    tables, step = _compiled(name, shape)
    before = [random.uniform(0.1, 1, shape).astype(np.float32) for _ in tables]
    for table, value in zip(tables, before, strict=True):
        table.set_data(value)
    step(Tensor(gradient), Tensor(indices))

    _, _, scalars, rule = PRIMITIVES[name]
    expected = [x.astype(float) for x in before]
    rule(*expected, *scalars, gradient, indices)
    for table, old, new in zip(tables, before, expected, strict=True):
        np.testing.assert_allclose(table.asnumpy(), new, rtol=1e-4, atol=1e-4)
        np.testing.assert_array_equal(table.asnumpy()[old == new], old[old == new])


def _ones(count, shape=(3, 3, 3)):
    return [Parameter(np.ones(shape, np.float32)) for _ in range(count)]


@pytest.mark.parametrize(
    ("op", "tables", "scalars", "expected"),
    [
        (ops.FusedSparseAdam(), 3, (0.9, 0.999, 0.001, 0.9, 0.999, 1e-8), 0.9996838),
        (ops.SparseApplyLazyAdam(), 3, (0.9, 0.999, 0.001, 0.9, 0.999, 1e-8), 0.9996838),
        (ops.FusedSparseFtrl(0.001, 0.0, 0.0, -0.5), 3, (), 0.291479),
        (ops.FusedSparseProximalAdagrad(), 2, (0.01, 0.0, 0.0), 0.9929289),
    ],
)
def test_one_step_from_ones(op, tables, scalars, expected):
    var, *state = _ones(tables)
    op(var, *state, *scalars, ops.ones((3, 3, 3)), Tensor([0, 1, 2], ms.int32))
    np.testing.assert_allclose(var.asnumpy(), expected, atol=2e-6)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"var": Parameter(1.0)}, ValueError, "an axis of rows for 'var'"),
        ({"m": ops.ones((3, 3))}, ValueError, r"the shape \[3, 3, 3\] for 'm'"),
        ({"v": ops.ones((3, 3, 3), ms.int32)}, TypeError, "floats for 'v'"),
        ({"gradient": ops.ones((2, 3, 4))}, ValueError, "for 'grad', got float32.2, 3, 4."),
        ({"indices": Tensor([[0, 1]])}, ValueError, r"the shape \[2\] for 'indices'"),
        ({"indices": Tensor([0, 1, 2])}, ValueError, r"the shape \[2\] for 'indices'"),
        ({"indices": Tensor([0.0, 1.0])}, TypeError, "int32 or int64 for 'indices'"),
        ({"lr": ops.ones(2)}, ValueError, "one element for 'lr'"),
        ({"beta1_power": 1.0}, ValueError, "'beta1_power' other than 1"),
        ({"beta1_power": Tensor(1.0)}, ValueError, "'beta1_power' other than 1"),
    ],
)
@pytest.mark.parametrize("wrap", [lambda f: f, ms.jit], ids=["eager", "jit"])
def test_a_bad_operand_is_named_and_changes_nothing(changes, error, message, wrap):
    names = ["var", "m", "v", "beta1_power", "beta2_power", "lr", "beta1", "beta2", "epsilon"]
    operands = dict(zip(names, [*(tables := _ones(3)), *ADAM], strict=True))
    operands |= {"gradient": ops.ones((2, 3, 3)), "indices": Tensor([0, 1])} | changes
    with pytest.raises(error, match=rf"test_optimizers.py:\d+: FusedSparseLazyAdam .*{message}"):
        wrap(ops.FusedSparseLazyAdam())(*operands.values())
    assert all((table.asnumpy() == 1).all() for table in tables)


@pytest.mark.parametrize("name", ["lr", "l1", "l2", "lr_power"])
def test_ftrl_checks_its_attributes(name):
    bad = {"lr": 0.0, "l1": -1.0, "l2": -1.0, "lr_power": 0.5}[name]
    with pytest.raises(ValueError, match=f"needs '{name}' in"):
        ops.FusedSparseFtrl(**{**FTRL, "lr_power": -0.5, name: bad})


@pytest.mark.parametrize("name", ["Adam", "LazyAdam", "use_lazy", "FTRL", "ProximalAdagrad"])
def test_a_cell_decays_each_listed_row_and_then_unscales(name, mode):
    random, (decay, scale, rate) = np.random.default_rng(0), (0.3, 8.0, 0.05)
    var = random.standard_normal((300, 5))
    weight = Parameter(var.astype(np.float32), name="table")
    kind = functools.partial(nn.Adam, use_lazy=True) if name == "use_lazy" else getattr(nn, name)
    optimizer = kind([weight], learning_rate=rate, weight_decay=decay, loss_scale=scale)
    first, second = np.full_like(var, 0 if "Adam" in name or name == "use_lazy" else 0.1), 0 * var
    for count in range(1, 4):
        indices, values = random.integers(-2, 12, 20), random.standard_normal((20, 5))
        optimizer((RowTensor(Tensor(indices, ms.int32), Tensor(values, ms.float32), var.shape),))
        listed = values / scale + decay * var[indices], indices
        if name == "FTRL":
            statement.ftrl(var, first, second, *listed, lr=rate, l1=0, l2=0, lr_power=-0.5)
        elif name == "ProximalAdagrad":
            statement.proximal_adagrad(var, first, rate, 0, 0, *listed)
        else:
            scalars = 0.9**count, 0.999**count, rate, 0.9, 0.999, 1e-8
            statement.adam(
                var, first, second, *scalars, *listed, nesterov=False, lazy=name != "Adam"
            )
    np.testing.assert_allclose(weight.asnumpy(), var, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "make",
    [
        lambda p: nn.Momentum(p, 0.1, 0.9, weight_decay=0.1),
        lambda p: nn.Lamb(p, 0.1, weight_decay=0.1),
        lambda p: nn.AdamOffload(p, 0.1),
        lambda p: ms.experimental.optim.AdamW(p, 0.1),
    ],
    ids=["Momentum", "Lamb", "AdamOffload", "AdamW"],
)
def test_another_optimizer_takes_rows_as_the_dense_gradient(make):
    import sporec.experimental.optim  # noqa: F401

    values = Tensor(np.random.default_rng(0).standard_normal((4, 3)), ms.float32)
    steps = [RowTensor(Tensor(at), values, (9, 3)) for at in ([1, 1, 5, -1], [2, 2, 2, 7])]
    weights = _ones(2, (9, 3))
    for weight, form in zip(weights, (lambda x: x, RowTensor.to_dense), strict=True):
        optimizer = make([weight])
        for rows in steps:
            optimizer((form(rows),))
    np.testing.assert_allclose(*(weight.asnumpy() for weight in weights), rtol=1e-6)


class Model(nn.Cell):
    def __init__(self, rows, sparse=True, dtype=ms.float32):
        super().__init__()
        target = "CPU" if sparse else "DEVICE"
        self.table = nn.EmbeddingLookup(rows, 8, "ones", target, sparse=sparse, dtype=dtype)

    def construct(self, ids):
        return (self.table(ids) ** 2).mean() + self.table(ids[0]).mean()


class Clipped(nn.TrainOneStepCell):
    def construct(self, ids):
        loss, gradients = ms.value_and_grad(self.network, None, self.weights)(ids)
        self.optimizer(ops.clip_by_global_norm(gradients, 0.01))
        return loss


def _scaled(net, optimizer):
    manager = nn.DynamicLossScaleUpdateCell(1024.0, 2, 100)
    return nn.TrainOneStepWithLossScaleCell(net, optimizer, manager)


@pytest.mark.parametrize(
    ("optimizer", "wrapper", "options"),
    [
        (nn.LazyAdam, nn.TrainOneStepCell, {}),
        (nn.LazyAdam, nn.TrainOneStepCell, {"dtype": ms.float16}),
        (functools.partial(nn.LazyAdam, weight_decay=0.1), Clipped, {}),
        (nn.FTRL, _scaled, {}),
        (nn.Adam, nn.TrainOneStepCell, {}),
        (nn.SGD, Clipped, {"sparse": False}),
        # An eager step would read the overflow flag, and so compute the dense gradient.
        (nn.Adagrad, lambda *parts: ms.jit(_scaled(*parts)), {"sparse": False}),
    ],
)
def test_a_step_allocates_nothing_of_the_tables_size(optimizer, wrapper, options, mode):
    net = Model(1 << 20, **options)
    table, step = net.table.embedding_table, wrapper(net, optimizer(net.trainable_params()))
    ids = Tensor(np.arange(64).reshape(16, 4) % 50, ms.int32)
    plan = ms.compile(step, ids)._compiled.plan
    assert plan.arena_bytes + plan.prepared_bytes < 1 << 16
    step(ids)
    table[0].asnumpy()
    tracemalloc.start()
    try:
        for _ in range(3):
            step(ids)
        assert (table[0].asnumpy() != 1).all()
        assert tracemalloc.get_traced_memory()[1] < table.nbytes // 4
    finally:
        tracemalloc.stop()


def test_a_graph_that_returns_a_primitives_results_copies_no_table():
    tables, step = _compiled("lazy", (50,))
    results = step(ops.ones(9), ops.arange(9))
    assert all(result is table for result, table in zip(results, tables, strict=True))
