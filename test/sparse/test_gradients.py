"""When a gradient is a RowTensor, and what one can do."""

import warnings

import numpy as np
import pytest

import sporec as ms
from sporec import Parameter, RowTensor, Tensor, nn, ops

TABLE = np.arange(24, dtype=np.float32).reshape(8, 3) / 10
IDS = np.array([[1, 5], [1, 0]], np.int32)
sparse_gather = ops.SparseGatherV2()
in_both_ways = pytest.mark.parametrize("wrap", [lambda f: f, ms.jit], ids=["eager", "jit"])


def _both(loss, wrap):
    """The gradients of `loss(gather, table, ids)` with a sparse gather, and with a plain one."""
    table = Parameter(TABLE, name="table")
    return (
        wrap(ms.grad(lambda ids, gather=gather: loss(gather, table, ids), None, table))(Tensor(IDS))
        for gather in (sparse_gather, ops.gather)
    )


def _long_loop(gather, table, ids):
    total = 0
    for step in range(34):
        total = total + gather(table, (ids + step) % 8, 0).sin().sum()
    return total


def _second_order(gather, table, ids):
    gradient = ms.grad(lambda at: (gather(table, at, 0) ** 3).sum(), None, table)(ids)
    return (gradient.to_dense() if isinstance(gradient, RowTensor) else gradient).square().sum()


LOSSES = {
    "one": (lambda g, t, i: (g(t, i, 0) ** 2).sum(), 4),
    "two": (lambda g, t, i: (g(t, i, 0) * g(t, i[0] + 1, 0)).sum(), 6),
    "negative": (lambda g, t, i: g(t, -i, 0).exp().sum(), 4),
    "scalar index": (lambda g, t, i: g(t, i[0, 1], 0).exp().sum(), 1),
    "none": (lambda g, t, i: g(t, i[:0], 0).sum(), 0),
    "cast": (lambda g, t, i: g(t.astype(ms.float64), i, 0).exp().sum(), 4),
    "compiled within": (lambda g, t, i: ms.jit(lambda j: g(t, j, 0).exp())(i).sum(), 4),
    "stopped use": (lambda g, t, i: (g(t, i, 0) * ops.stop_gradient(t).sum()).sum(), 4),
    "unused lookup": (lambda g, t, i: (g(t, i[0], 0), g(t, i, 0).sum())[1], 4),
    "long loop": (_long_loop, 136),
    "second order": (_second_order, 4),
}


@in_both_ways
@pytest.mark.parametrize("name", LOSSES)
def test_lookups_alone_give_rows(name, wrap):
    loss, count = LOSSES[name]
    rows, dense = _both(loss, wrap)
    assert isinstance(rows, RowTensor)
    assert (rows.indices.dtype, rows.values.dtype) == (ms.int32, ms.float32)
    assert (rows.values.shape, rows.dense_shape) == ((count, 3), (8, 3))
    np.testing.assert_allclose(rows.asnumpy(), dense.asnumpy(), rtol=1e-4, atol=1e-4)


def test_the_rows_are_the_cotangent_at_the_indices_less_the_offset(mode):
    def loss(table, ids):
        return (ops.EmbeddingLookup()(table, ids, 1) * Tensor([1.0, 2.0, 3.0])).sum()

    indices, values, shape = ms.grad(loss)(Tensor(TABLE), Tensor([[3, 0], [2**32 + 2, 3]]))
    assert indices.tolist() == [2, -1, 2**31 - 1, 2]
    assert (values.tolist(), shape) == ([[1, 2, 3]] * 4, (8, 3))


@in_both_ways
def test_a_use_of_the_whole_table_gives_a_dense_gradient_and_says_where(wrap):
    with pytest.warns(UserWarning, match="ReduceSum makes the gradient of table dense") as caught:
        mixed, dense = _both(lambda g, t, i: g(t, i, 0).sum() + ops.ReduceSum()(t), wrap)
    assert caught[0].filename == __file__
    np.testing.assert_array_equal(mixed.asnumpy(), dense.asnumpy())
    assert type(mixed) is Tensor


@pytest.mark.parametrize(
    "loss",
    [
        lambda g, t, i: g(t, i % 3, 1).exp().sum(),
        lambda g, t, i: g(t * 2, i, 0).exp().sum(),
        lambda g, t, i: ms.vmap(lambda row: g(t, row, 0).exp())(i).sum(),
        lambda g, t, i: g(t.astype(ms.int32).astype(ms.float32), i, 0).sum(),
    ],
    ids=["another axis", "computed table", "vmap", "truncated table"],
)
@pytest.mark.filterwarnings("ignore:.*makes the gradient of table dense")
def test_other_gradients_are_dense(loss):
    found, expected = _both(loss, lambda f: f)
    assert type(found) is Tensor
    np.testing.assert_allclose(found.asnumpy(), expected.asnumpy(), rtol=1e-6)


def test_a_jacobian_is_dense():
    found, expected = (
        ms.jacrev(lambda table, gather=gather: gather(table, Tensor(IDS), 0))(Tensor(TABLE))
        for gather in (sparse_gather, ops.gather)
    )
    np.testing.assert_array_equal(found.asnumpy(), expected.asnumpy())


def test_a_lookup_in_a_branch_runs_eagerly_and_gives_the_rows_of_the_side_taken():
    def loss(gather, table, ids):
        return gather(table, ids, 0).sum() if ids.sum() < 0 else gather(table, ids[0], 0).sum()

    with pytest.warns(UserWarning, match="decides how many rows a sparse gradient has"):
        rows, _ = _both(loss, ms.jit)
    assert rows.indices.tolist() == [1, 5]


def test_a_recomputed_lookup_still_gives_rows():
    with pytest.warns(UserWarning, match="is not recomputed"):
        rows, dense = _both(lambda g, t, i: ms.recompute(lambda: g(t, i, 0).exp()).sum(), ms.jit)
    np.testing.assert_allclose(rows.to_dense().asnumpy(), dense.asnumpy(), rtol=1e-6)


@pytest.mark.parametrize("target", ["CPU", "DEVICE"])
def test_the_layer_gives_rows_in_half_precision_too(target, mode):
    layer = nn.EmbeddingLookup(8, 3, Tensor(TABLE), target).to_float(ms.float16).set_train()
    (rows,) = ms.grad(layer, None, layer.trainable_params())(Tensor(IDS))
    assert (rows.indices.tolist(), rows.values.tolist()) == ([1, 5, 1, 0], [[1, 1, 1]] * 4)
    assert rows.dtype == ms.float32


def _rows():
    return RowTensor(Tensor([1, 5, 1, 9]), Tensor(TABLE[:4]), (8, 3))


@in_both_ways
@pytest.mark.parametrize(
    "form",
    [
        lambda g: g * 2,
        lambda g: Tensor([0.5]) * g / Tensor(4.0),
        lambda g: np.float32(3) * -g,
        lambda g: sum([g, g * 3]) - g,
        lambda g: ops.addn((g, ops.mul(g, 2.0))),
        lambda g: ops.cast(ops.RealDiv()(g, 2.0), ms.float64),
        lambda g: (
            ops.depend(ops.stop_gradient(g), None) * ops.cast(2, ops.dtype(g)) * ops.shape(g)[0]
        ),
        lambda g: ops.clip_by_global_norm((g, ops.ones(2)), 0.5)[0],
        lambda g: ms.amp.StaticLossScaler(4.0).unscale((g,))[0],
    ],
)
def test_scaling_and_adding_keep_the_rows(form, wrap):
    with warnings.catch_warnings(action="error"):
        found = wrap(form)(_rows())
    assert isinstance(found, RowTensor)
    np.testing.assert_allclose(found.asnumpy(), form(_rows().to_dense()).asnumpy(), rtol=1e-6)


@pytest.mark.parametrize(
    "form",
    [
        lambda g: ops.clip_by_value(g, 0.1, 0.5),
        lambda g: g * Tensor([1.0, 2.0, 3.0]),
        lambda g: g.square(),
        lambda g: nn.ClipByNorm()(g, Tensor(0.5)),
        lambda g: ops.assign_add(Parameter(TABLE), g),
    ],
)
def test_any_other_op_gets_the_dense_tensor_with_a_warning(form):
    with pytest.warns(UserWarning, match="a RowTensor is made dense here"):
        found = form(_rows())
    np.testing.assert_allclose(found.asnumpy(), form(_rows().to_dense()).asnumpy(), rtol=1e-6)


def test_a_multitype_function_is_chosen_by_the_gradients_type(mode):
    scale = ops.MultitypeFuncGraph("scale")
    scale.register("Number", "Tensor")(lambda s, g: g * s)
    scale.register("Number", "Number")(lambda s, g: 0)
    apply = ms.jit(lambda *gradients: ops.HyperMap()(ops.partial(scale, 2.0), gradients))
    assert apply(_rows(), ops.ones(2))[0].values.tolist() == (TABLE[:4] * 2).tolist()

    @scale.register("Number", "RowTensor")
    def _with_rows(s, g):
        return ms.IndexedSlices(g.indices, g.values + s, g.dense_shape)

    rows, dense = apply(_rows(), ops.ones(2))
    assert (rows.values.tolist(), dense.tolist()) == ((TABLE[:4] + 2).tolist(), [2, 2])


@pytest.mark.parametrize(
    ("parts", "error", "message"),
    [
        (([0], Tensor([1.0]), (3,)), TypeError, "int32 or int64 for 'indices', got list"),
        ((Tensor([[0]]), Tensor([1.0]), (3,)), ValueError, "one axis for 'indices'"),
        ((Tensor([0]), Tensor([1.0]), (3, 2)), ValueError, r"the shape \[1, 2\] for 'values'"),
        ((Tensor([0]), Tensor([1.0]), ()), ValueError, "sizes for 'dense_shape'"),
    ],
)
def test_bad_parts_are_named(parts, error, message):
    with pytest.raises(error, match=rf"test_gradients.py:\d+: RowTensor needs .*{message}"):
        RowTensor(*parts)


def test_the_classic_functions_make_one_and_take_it_apart():
    parts = ops.row_tensor_get_indices, ops.row_tensor_get_values, ops.row_tensor_get_dense_shape
    rows = ops.make_row_tensor(*(part(_rows()) for part in parts))
    expected = np.ones((8, 3), np.float32)
    np.add.at(expected, [1, 5, 1], TABLE[:3])
    np.testing.assert_allclose(ops.row_tensor_add(rows, ops.ones((8, 3))).asnumpy(), expected)


def test_a_bprop_may_give_rows():
    class Lookup(nn.Cell):
        def construct(self, table, ids):
            return ops.gather(table, ids, 0)

        def bprop(self, table, ids, out, dout):
            return RowTensor(ids, 2 * dout, table.shape), ops.zeros_like(ids)

    with pytest.warns(UserWarning, match="a RowTensor is made dense here"):
        gradient = ms.grad(Lookup())(Tensor(TABLE), Tensor([1, 1]))
    assert gradient[:, 0].tolist() == [0, 4, 0, 0, 0, 0, 0, 0]


def test_a_norm_of_rows_alone_builds_no_table():
    rows = RowTensor(Tensor([1, 5, 1, 9]), Tensor(TABLE[:4]), (1 << 20, 3))
    exe = ms.compile(lambda g: ops.clip_by_global_norm((g,), 0.5), rows)
    assert "x3xf32>" in exe.ir("fused")
    assert f"{1 << 20}x3xf32>" not in exe.ir("fused")
