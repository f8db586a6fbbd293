"""Layers that look up the rows of a table."""

from collections.abc import Sequence
from typing import Any, Literal

from sporec._parallel import context as parallel
from sporec._tape import public
from sporec.common.dtype import Type, float32
from sporec.common.initializer import initializer
from sporec.common.parameter import Parameter
from sporec.common.tensor import Tensor
from sporec.nn._replay import replayed
from sporec.nn._sharding import INPUT, Part
from sporec.nn.cell import Cell
from sporec.ops import functional as F
from sporec.ops import operations as P
from sporec.ops._arguments import choice, positive, refuse, within
from sporec.ops._operands import in_floats
from sporec.ops._regions import integer_indices, taken
from sporec_dialects import ShapeError

__all__ = ["Embedding", "EmbeddingLookup"]


class _Table(Cell):
    def __init__(self, vocab_size: int, embedding_size: int, init: Any, dtype: Type) -> None:
        super().__init__()
        self.vocab_size = positive(vocab_size, "vocab_size")
        self.embedding_size = positive(embedding_size, "embedding_size")
        table = initializer(init, (vocab_size, embedding_size), dtype)
        self.embedding_table = Parameter(table, name="embedding_table")


class Embedding(_Table):
    """The row `padding_idx` starts as zeros, but is trained like the others.

    With `use_one_hot`, an index outside the table gives zeros, and not an error. As in MindSpore,
    `dtype` is that of the one-hot rows, which are never made here, and not that of the table.
    """

    gather = Part("Gather", "embedding_table", INPUT)

    @public("Embedding")
    def __init__(
        self,
        vocab_size: int,
        embedding_size: int,
        use_one_hot: bool = False,
        embedding_table: Any = "normal",
        dtype: Type = float32,
        padding_idx: int | None = None,
    ) -> None:
        super().__init__(vocab_size, embedding_size, embedding_table, float32)
        self.use_one_hot, self.dtype, self.padding_idx = use_one_hot, dtype, padding_idx
        if padding_idx is not None:
            within(f"[0, {vocab_size})", padding_idx=padding_idx)
            self.embedding_table[padding_idx] = 0

    @replayed
    @public("Embedding")
    def construct(self, ids: Tensor) -> Tensor:
        if self.use_one_hot:
            return taken(self.embedding_table, 0, integer_indices(ids))
        return F.embedding(ids, self.embedding_table)


@in_floats
def _shortened(rows: Tensor, max_norm: float) -> Tensor:
    squares = F.square(rows).sum(-1, keepdims=True)
    return rows * max_norm * F.rsqrt(F.maximum(squares, max_norm**2))


class EmbeddingLookup(_Table):
    """For the target "CPU", an index outside the table gives zeros, and not an error. An Ascend
    then leaves the table on the host.

    With `sparse`, the table's gradient is a RowTensor. In the modes that partition, `slice_mode`
    can split the table by rows or by columns.
    """

    BATCH_SLICE, FIELD_SLICE = "batch_slice", "field_slice"
    TABLE_ROW_SLICE, TABLE_COLUMN_SLICE = "table_row_slice", "table_column_slice"
    embeddinglookup = Part("EmbeddingLookup", "embedding_table", INPUT)
    gatherv2 = Part("Gather", "embedding_table", INPUT)

    @public("EmbeddingLookup")
    def __init__(
        self,
        vocab_size: int,
        embedding_size: int,
        param_init: Any = "normal",
        target: Literal["CPU", "DEVICE"] = "CPU",
        slice_mode: str = "batch_slice",
        manual_shapes: Sequence[int] | None = None,
        max_norm: float | None = None,
        sparse: bool = True,
        dtype: Type = float32,
        *,
        vocab_cache_size: int = 0,
    ) -> None:
        super().__init__(vocab_size, embedding_size, param_init, dtype)
        refuse("EmbeddingLookup", vocab_cache_size=vocab_cache_size != 0)
        if target == "CPU" and not sparse:
            raise ShapeError("needs 'sparse' to be True for the target 'CPU'")
        if max_norm is not None:
            within("(0, inf)", max_norm=max_norm)
        self.target, self.sparse, self.max_norm = target, sparse, max_norm
        if (job := parallel.job) and slice_mode != self.BATCH_SLICE:
            modes = self.BATCH_SLICE, self.TABLE_ROW_SLICE, self.TABLE_COLUMN_SLICE
            choice(slice_mode, "slice_mode", modes)
            slices = (job.settings.devices, 1)[:: 1 if slice_mode == self.TABLE_ROW_SLICE else -1]
            self.embeddinglookup.shard((slices, (1,)))

    @replayed
    @public("EmbeddingLookup")
    def construct(self, indices: Tensor) -> Tensor:
        table = self.embedding_table
        if self.target == "CPU":
            rows = P.EmbeddingLookup().set_device("CPU")(table, indices, 0)
        else:
            rows = (P.SparseGatherV2 if self.sparse else P.Gather)()(table, indices, 0)
        if self.max_norm is None:
            return rows
        return _shortened(rows, self.max_norm)
