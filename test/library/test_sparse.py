import numpy as np
import pytest

import sporec as ms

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
