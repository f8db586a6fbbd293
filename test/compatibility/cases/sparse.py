"""Names for sparse.txt."""

import numpy as np

from compatibility.library import ms

PLACES = ms.Tensor([[1, 2], [0, 1], [1, 0]], ms.int32)
REPEATED = ms.Tensor([[1, 0], [0, 1], [1, 0]], ms.int64)
STARTS, COLUMNS = ms.Tensor([0, 2, 2, 3], ms.int32), ms.Tensor([0, 3, 1], ms.int32)
CSR_PLACES = ms.Tensor([[0, 0], [0, 3], [2, 1]], ms.int32)
SORTED = ms.Tensor([[0, 1], [1, 0], [1, 2]], ms.int64)
OVERLAPPING = ms.Tensor([[0, 0], [1, 0], [1, 2]], ms.int64)
KEPT = ms.Tensor(np.array([[0, 1, 1], [0, 0, 0], [1, 0, 0]], "float32"))


def coo(values, places=PLACES):
    return ms.COOTensor(places, values, (2, 3))


def csr(values):
    return ms.CSRTensor(STARTS, COLUMNS, values, (3, 4))


def other_csr(values):
    return ms.CSRTensor(
        ms.Tensor([0, 1, 2, 3], ms.int32), ms.Tensor([0, 2, 1], ms.int32), values, (3, 4)
    )


def dense(values):
    """What `csr(values)` stands for, by ops that MindSpore's CPU build has."""
    return ms.COOTensor(CSR_PLACES, values, (3, 4)).to_dense()


def attributes(sparse):
    return sparse.shape, sparse.dtype, sparse.size, sparse.ndim, sparse.itemsize, sparse.values


@ms.jit
def doubled_coo(sparse):
    return ms.COOTensor(sparse.indices, sparse.values * 2, sparse.shape)


@ms.jit
def doubled_csr(sparse):
    return ms.CSRTensor(sparse.indptr, sparse.indices, sparse.values * 2, sparse.shape)
