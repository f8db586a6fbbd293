"""Reading and writing at positions that are data."""

from sporec_dialects.errors import DTypeError, require
from sporec_dialects.op import Composite, InPlace, Op, check_dtypes
from sporec_dialects.tensors import DTYPES, I64, Array, TensorType


def _selected(batch: int, x: TensorType, indices: TensorType) -> TensorType:
    if indices.dtype != I64:
        raise DTypeError(f"needs int64 indices, got {indices}")
    if not 0 <= batch < x.rank or indices.shape[:batch] != x.shape[:batch]:
        require(False, f"needs {batch} batch axes and an axis to index, got {x} and {indices}")
    return x._replace(shape=indices.shape + x.shape[batch + 1 :])


class Gather(Op, name="gather"):
    """[*batch, n, *row] at the indices [*batch, *at] is [*batch, *at, *row].

    `batch` counts axes. An index outside [0, n) gives zeros.
    """

    batch: int = 0

    def infer(self, x: TensorType, indices: TensorType) -> TensorType:
        return _selected(self.batch, x, indices)

    def evaluate(self, x: Array, indices: Array) -> Array:
        raise NotImplementedError


class Scatter(InPlace, name="scatter"):
    """Combines `updates`, in order, into the rows that `Gather` would read.

    `kind` is "set", "sum", "prod", "max" or "min". An index outside [0, n) is skipped.
    """

    kind: str
    batch: int = 0

    def infer(self, x: TensorType, indices: TensorType, updates: TensorType) -> TensorType:
        check_dtypes(DTYPES, x, updates)
        expected = _selected(self.batch, x, indices)
        require(updates == expected, f"needs updates of {expected}, got {updates}")
        return x

    def evaluate(self, x: Array, indices: Array, updates: Array) -> Array:
        raise NotImplementedError


class InRange(Composite, name="in_range"):
    """Indices into an axis of `size`, with negative ones counted from its end.

    One that is out of range raises "{where}: index 7 is out of bounds for an axis of size 3".
    """

    size: int
    where: str

    def infer(self, indices: TensorType) -> TensorType:
        check_dtypes(frozenset({I64}), indices)
        return indices

    def evaluate(self, indices: Array) -> Array:
        raise NotImplementedError
