"""Ops on the indices and values of sparse tensors, and conversions of dense ones."""

import numpy as np

from sporec.common.dtype import int64
from sporec.common.sparse_tensor import COOTensor, CSRTensor, _added_up
from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops._spellings import method, primitive
from sporec_dialects import ShapeError


def _sizes(shape: tuple[int, ...] | Tensor, indices: Tensor, values: Tensor) -> tuple[int, ...]:
    sizes = tuple(shape.asnumpy().tolist()) if isinstance(shape, Tensor) else tuple(shape)
    if values.ndim != 1 or indices.shape != (values.size, len(sizes)):
        got = f"{indices.shape} and {values.shape}"
        raise ShapeError(f"needs indices of (n, {len(sizes)}) and n values, got {got}")
    return sizes


@primitive("SparseToDense")
def _sparse_to_dense(
    indices: Tensor, values: Tensor, sparse_shape: tuple[int, ...] | Tensor
) -> Tensor:
    """Of the values for one place, the last stays."""
    zeros = F.zeros(_sizes(sparse_shape, indices, values), values.dtype)
    dense: Tensor = F.tensor_scatter_update(zeros, indices.astype(int64), values)
    return dense


@primitive("SparseTensorDenseMatmul")
def _sparse_dense_matmul(
    indices: Tensor,
    values: Tensor,
    sparse_shape: tuple[int, ...] | Tensor,
    dense: Tensor,
    *,
    adjoint_st: bool = False,
    adjoint_dt: bool = False,
) -> Tensor:
    sizes = _sizes(sparse_shape, indices, values)
    kept, summed = (1, 0) if adjoint_st else (0, 1)
    if len(sizes) != 2 or dense.ndim != 2 or sizes[summed] != dense.shape[adjoint_dt]:
        raise ShapeError(f"cannot multiply matrices of {sizes} and {dense.shape}")
    rows = F.gather(dense.T if adjoint_dt else dense, indices[:, summed].astype(int64), 0)
    shape = (sizes[kept], rows.shape[1])
    return _added_up(indices[:, kept : kept + 1], values[:, None] * rows, shape)


@method("to_coo")
def _to_coo(self: Tensor) -> COOTensor:
    """The zeros decide a shape, so the tensor is read."""
    if self.ndim != 2:
        raise ValueError(f"only a matrix can be made sparse, got shape {self.shape}")
    places = Tensor(np.argwhere(self.asnumpy()).astype(np.int32))
    return COOTensor(places, F.gather_nd(self, places), self.shape)


@method("to_csr")
def _to_csr(self: Tensor) -> CSRTensor:
    return _to_coo(self).to_csr()
