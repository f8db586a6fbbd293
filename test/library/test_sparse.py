import numpy as np
import pytest

import sporec as ms
from sporec import nn, ops

DENSE = np.array([[0, 2, 0], [0, 0, 0], [-3, 0, 4]], np.float32)
FORMS = ["to_coo", "to_csr"]


@pytest.mark.parametrize("form", FORMS)
def test_a_graph_takes_and_returns_a_sparse_tensor(form):
    compiled = ms.jit(lambda sparse: (sparse.abs(), sparse.to_dense()))
    for dense in (DENSE, DENSE.T * 2):
        sparse = getattr(ms.Tensor(dense), form)()
        magnitudes, densified = compiled(sparse)
        assert type(magnitudes) is type(sparse)
        np.testing.assert_array_equal(magnitudes.to_dense().asnumpy(), np.abs(dense))
        np.testing.assert_array_equal(densified.asnumpy(), dense)


@pytest.mark.parametrize("form", FORMS)
def test_a_matrix_of_zeros_has_no_values(form):
    sparse = getattr(ms.ops.zeros((2, 3)), form)()
    assert sparse.size == 0
    np.testing.assert_array_equal(sparse.to_dense().asnumpy(), np.zeros((2, 3)))


@pytest.mark.parametrize("mode", [lambda function: function, ms.jit])
def test_a_gradient_passes_a_sparse_argument(mode):
    gradient = mode(ms.grad(lambda sparse, x: sparse.mm(x).sum(), 1))
    found = gradient(ms.Tensor(DENSE).to_csr(), ms.ops.ones((3, 2)))
    np.testing.assert_array_equal(found.asnumpy(), DENSE.T @ np.ones((3, 2)))


def test_coalescing_keeps_the_gradient():
    places = ms.Tensor([[1, 0], [0, 1], [1, 0]])
    gradient = ms.grad(lambda x: ms.COOTensor(places, x, (2, 2)).coalesce().values ** 2)
    np.testing.assert_array_equal(gradient(ms.Tensor([1.0, 2.0, 4.0])).asnumpy(), [10, 4, 10])


def eager(function):
    return function


MODES = [eager, ms.jit]
WEIGHTS = ms.Tensor(np.arange(1, 10, dtype=np.float32).reshape(3, 3) / 4)


def densified(x):
    return x if isinstance(x, ms.Tensor) else x.to_dense()


def assert_close(found, wanted):
    for x, y in zip(found, wanted, strict=True):
        np.testing.assert_allclose(x.asnumpy(), y.asnumpy(), rtol=1e-4, atol=1e-6, strict=True)


def csr(indptr, indices, shape=(3, 3), dtype=ms.int32):
    values = ops.ones(len(indices))
    return ms.CSRTensor(ms.Tensor(indptr, dtype), ms.Tensor(indices, dtype), values, shape)


def coo(indices, shape=(3, 3), dtype=ms.int32):
    return ms.COOTensor(ms.Tensor(indices, dtype), ops.ones(len(indices)), shape)


def compare_with_dense(sparse_results, dense_results, mode):
    """The results, and their gradients for the stored values and for a dense operand."""
    pattern = ms.Tensor(DENSE).to_csr()

    def outcome(results, mode):
        def loss(values, y):
            found = results(ms.CSRTensor(pattern.indptr, pattern.indices, values, (3, 3)), y)
            found = [densified(x) for x in found]
            return sum((x * x).sum() for x in found), *found

        gradients, found = mode(ms.grad(loss, (0, 1), has_aux=True))(pattern.values, WEIGHTS)
        return *gradients, *found

    wanted = outcome(lambda x, y: dense_results(x.to_dense(), y), eager)
    assert_close(outcome(sparse_results, mode), wanted)


@pytest.mark.parametrize("mode", [eager, ms.jit(fullgraph=True)])
def test_ops_that_compile_agree_with_dense_ones(mode):
    def operators(x, y):
        return x @ y, y @ x, x @ y[0], x * y, y[0] * x, x / y[:, :1], 2 * x, y - x, x + y

    def sparse(x, y):
        joined = ops.coo_concat([x.to_coo(), ops.coo_tanh(x.to_coo())], 1).to_csr()
        softmax = ops.csr_softmax(x * y, ms.float32)
        return *operators(x, y), x.to_coo() @ y, x.sum(0), x.sum(-1), joined, softmax

    def dense(x, y):
        joined, stored = ops.concat([x, x.tanh()], 1), ms.Tensor(DENSE != 0)
        softmax = ops.softmax(ops.where(stored, x * y, -1e9), 1) * stored
        return *operators(x, y), x @ y, x.sum(0)[None], x.sum(1)[:, None], joined, softmax

    compare_with_dense(sparse, dense, mode)


@pytest.mark.filterwarnings("ignore:.*eager")
@pytest.mark.parametrize("mode", MODES)
def test_ops_of_two_sparse_matrices_agree_with_dense_ones(mode):
    def sparse(x, y):
        z = (y * ms.Tensor(DENSE.T != 0)).to_csr()
        flipped = ops.csr_mm(x, z, trans_a=True), ops.csr_mm(x, z, adjoint_b=True)
        return x @ z, *flipped, x.add(z, y[0, 0], y[0, 1]), x.to_coo() - z.to_coo()

    def dense(x, y):
        z = y * ms.Tensor(DENSE.T != 0)
        return x @ z, x.T @ z, x @ z.T, x * y[0, 0] + z * y[0, 1], x - z

    compare_with_dense(sparse, dense, mode)


def test_each_value_may_be_a_vector():
    pattern, values = ms.Tensor(DENSE).to_csr(), WEIGHTS[:, :2]
    x = ms.CSRTensor(pattern.indptr, pattern.indices, values, (3, 3, 2))
    dense, scales = x.to_dense(), WEIGHTS[:, :, None]
    found = [x.sum(1), x.sum(2), (x * scales).to_dense(), (x + x).to_dense()]
    assert_close(found, [dense.sum(1)[:, None], dense.sum(2)[..., None], dense * scales, 2 * dense])
    assert_close([ops.csr_gather(x.indptr, x.indices, dense, x.shape)], [values])


@pytest.mark.parametrize("mode", MODES)
def test_a_matrix_without_values_acts_as_zeros(mode):
    def results(x):
        joined = ops.coo_concat([x.to_coo(), x.to_coo()]).to_csr()
        return x @ WEIGHTS, x * WEIGHTS, x.sum(0), ops.csr_softmax(x, ms.float32), joined

    x = ops.zeros((3, 3)).to_csr()
    found = [*mode(results)(x), x @ x, x + x, x.to_coo().add(x.to_coo(), ms.Tensor(1.0))]
    shapes = [(3, 3), (3, 3), (1, 3), (3, 3), (6, 3), (3, 3), (3, 3), (3, 3)]
    assert_close(map(densified, found), map(ops.zeros, shapes))


def test_narrow_indices_widen_where_they_would_overflow():
    tall = csr([0] * 40000 + [1], [1], (40000, 2), ms.int16)
    assert tall.to_coo().indices.tolist() == [[39999, 1]]
    assert coo([[0, 0]] * 40000, dtype=ms.int16).to_csr().indptr.tolist() == [0] + [40000] * 3
    wide = coo([[0, 29999]], (1, 30000), ms.int16)
    assert ops.coo_concat([wide, wide], 1).indices.tolist() == [[0, 29999], [0, 59999]]


def test_an_unsigned_operand_is_subtracted_after_promotion():
    x, y = ms.Tensor(DENSE), ms.Tensor(np.eye(3, dtype=np.uint8))
    assert_close([x.to_coo() - y, (x.to_coo() - y.to_coo()).to_dense()], [x - y] * 2)


def test_the_number_of_values_may_change_at_each_call():
    total = ms.jit(lambda x: x.values.sum())
    with pytest.warns(UserWarning, match="'x' changed from COOTensor"):
        totals = [float(total(coo([[0, 0]] * count))) for count in range(1, 6)]
    assert totals == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("mode", MODES)
def test_bad_indices_raise_at_each_call(mode):
    product = mode(lambda x: x @ WEIGHTS)
    assert product(csr([0, 1, 1, 2], [0, 2])).shape == (3, 3)
    for x, cause in [
        (csr([0, 2, 1, 2], [0, 2]), "never decrease"),
        (csr([1, 1, 1, 2], [0, 2]), "go from 0"),
        (csr([0, 1, 1, 1], [0, 2]), "number of values, 2"),
        (csr([0, 1, 1, 9], [0, 2]), "number of values, 2"),
        (csr([0, 1, 1, 2], [0, 3]), "out of bounds for axis 1"),
        (coo([[-1, 0]]), "out of bounds for axis 0"),
        (coo([[3, 0]]), "out of bounds for axis 0"),
    ]:
        with pytest.raises(IndexError, match=cause):
            product(x).asnumpy()


@pytest.mark.parametrize(
    ("use", "error", "cause"),
    [
        (lambda x: x @ ops.ones((2, 3)), ValueError, "cannot multiply"),
        (lambda x: x @ coo([[0, 0]], (4, 3)), ValueError, "cannot multiply"),
        (lambda x: x * ops.ones((2, 3)), ValueError, "cannot broadcast"),
        (lambda x: x * ops.ones((2, 3, 3)), ValueError, "cannot broadcast"),
        (lambda x: x + ops.ones((1, 3)), ValueError, "one shape"),
        (lambda x: x * x, TypeError, "needs a Tensor.*got CSRTensor"),
        (lambda x: DENSE * x, TypeError, "needs a Tensor.*got ndarray"),
        (lambda x: x.mv(ops.ones((3, 2))), ValueError, "needs a vector"),
        (lambda x: x.add(x, WEIGHTS, WEIGHTS), ValueError, "one element in 'alpha'"),
        (ops.coo_relu, TypeError, "needs a COOTensor"),
        (nn.SparseToDense(), TypeError, "needs a COOTensor"),
        (lambda x: ops.csr_softmax(x, ms.int32), TypeError, "float dtype"),
        (lambda x: ops.coo2csr(x.indices, 3), IndexError, "must be sorted"),
        (lambda x: ops.coo_concat([x.to_coo(), coo([[0, 0]], (3, 4))]), ValueError, "only on axis"),
    ],
)
def test_a_bad_operand_is_named(use, error, cause):
    with pytest.raises(error, match=cause):
        use(ms.Tensor(DENSE).to_csr())


class GCN(nn.Cell):
    """It holds the graph, or takes it at each call."""

    def __init__(self, graph=None):
        super().__init__()
        rng = np.random.default_rng(0)
        self.graph = graph
        self.first = ms.Parameter(rng.standard_normal((4, 8), np.float32))
        self.second = ms.Parameter(rng.standard_normal((8, 3), np.float32))

    def construct(self, x, labels, graph=None):
        graph = self.graph if graph is None else graph
        hidden = ops.relu(graph @ (x @ self.first))
        return ops.cross_entropy(graph @ (hidden @ self.second), labels)


def losses(net, *inputs):
    step = nn.TrainOneStepCell(net, nn.SGD(net.trainable_params(), 0.2))
    return [step(*inputs) for _ in range(4)]


@pytest.mark.usefixtures("mode")
def test_a_sparse_gcn_trains_like_a_dense_one():
    rng = np.random.default_rng(1)
    edges = (rng.random((12, 12)) < 0.2) | np.eye(12, dtype=bool)
    graph = ms.Tensor(edges / edges.sum(1, keepdims=True), ms.float32)
    batch = ms.Tensor(rng.standard_normal((12, 4), np.float32)), ms.Tensor(np.arange(12) % 3)
    wanted = losses(GCN(graph), *batch)
    assert wanted[-1] < wanted[0]
    assert_close(losses(GCN(graph.to_csr()), *batch), wanted)
    assert_close(losses(GCN(), *batch, graph.to_coo()), wanted)


def test_a_product_never_builds_the_dense_matrix():
    size, rng = 200_000, np.random.default_rng(2)  # dense, it would take 160 GB
    rows, columns = np.arange(5 * size) // 5, rng.integers(size, size=5 * size)
    values, dense = rng.random(5 * size, np.float32), rng.random((size, 2), np.float32)
    parts = ms.Tensor(np.arange(size + 1) * 5), ms.Tensor(columns)

    def total(values, dense):
        product = ms.CSRTensor(*parts, values, (size, size)).mm(dense)
        return product.sum(), product

    gradients, (product,) = ms.jit(ms.grad(total, (0, 1), has_aux=True))(
        ms.Tensor(values), ms.Tensor(dense)
    )
    wanted = [
        np.bincount(rows, values * dense[columns, 1]),
        dense[columns].sum(1),
        np.bincount(columns, values, size),
    ]
    found = product[:, 1], gradients[0], gradients[1][:, 0]
    assert_close(found, [ms.Tensor(x, ms.float32) for x in wanted])


def test_sorted_segments_go_beyond_the_range_of_their_dtype():
    x, ids = ms.Tensor([-np.inf, np.inf]), ms.Tensor([0, 2])
    for extreme in (ops.SegmentMax(), ops.SegmentMin()):
        np.testing.assert_array_equal(extreme(x, ids).asnumpy(), [-np.inf, 0, np.inf])
    mean = ops.SegmentMean()(ms.Tensor([6e4, 6e4], ms.float16), ms.Tensor([0, 0]))
    assert (mean.dtype, mean.item()) == (ms.float16, 6e4)
