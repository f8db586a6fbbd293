"""Layers that take a sparse matrix."""

from typing import Any

from sporec.common.sparse_tensor import COOTensor
from sporec.common.tensor import Tensor
from sporec.nn.cell import Cell
from sporec.ops import operations as P

__all__ = ["SparseTensorDenseMatmul", "SparseToDense"]


def _parts(sparse: object) -> tuple[Tensor, Tensor, tuple[int, ...]]:
    if not isinstance(sparse, COOTensor):
        raise TypeError(f"needs a COOTensor or a SparseTensor, got {type(sparse).__name__}")
    return sparse.to_tuple()


class SparseToDense(Cell):
    def __init__(self) -> None:
        super().__init__()
        self.sparse_to_dense = P.SparseToDense()

    def construct(self, sparse_tensor: COOTensor) -> Any:
        return self.sparse_to_dense(*_parts(sparse_tensor))


class SparseTensorDenseMatmul(Cell):
    """A call takes `indices, values, sparse_shape, dense`, or a COOTensor for the first three."""

    def __init__(self, adjoint_st: bool = False, adjoint_dt: bool = False) -> None:
        super().__init__()
        self.adj_st, self.adj_dt = adjoint_st, adjoint_dt
        self.sparse_dense_matmul = P.SparseTensorDenseMatmul(adjoint_st, adjoint_dt)

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        if args and len(args) + len(kwargs) == 2:
            args = (*_parts(args[0]), *args[1:])
        return self.sparse_dense_matmul(*args, **kwargs)
