"""Adds up the gradients of data-parallel ranks."""

from collections.abc import Iterable, Sequence

from sporec import _lazy, _trees
from sporec._advice import warn
from sporec._parallel import context, row_counts
from sporec._parallel.replicas import check_joined, check_launch
from sporec._tape import full, public
from sporec.common.parameter import Parameter
from sporec.common.row_tensor import Gradient, RowTensor
from sporec.common.tensor import Tensor, is_tensor
from sporec.communication.management import _members
from sporec.nn._optimizer import check_gradients
from sporec.nn.cell import Cell
from sporec.ops._arguments import positive
from sporec.ops._collectives import WORLD, on_group, together
from sporec.ops._operands import convert, dtype_of, widened
from sporec.ops._rows import joined
from sporec_dialects import ops as core
from sporec_passes.parallel.settings import bucket_numbers

__all__ = ["DistributedGradReducer"]


class DistributedGradReducer(Cell):
    """Sums each gradient over the group, unless its parameter is `layerwise_parallel`, or on
    the parameter servers.

    With `mean`, which defaults to `gradients_mean`, it divides by `degree`, by default the size of
    the group. A graph that is partitioned has whole gradients already, and gets them back. The rows
    of a RowTensor are gathered from all ranks, each of which may have any number.
    """

    _takes_batch = False

    @public("DistributedGradReducer")
    def __init__(
        self,
        parameters: Iterable[Parameter],
        mean: bool | None = None,
        degree: int | None = None,
        fusion_type: int = 1,
        group: str = WORLD,
    ) -> None:
        super().__init__(auto_prefix=False)
        check_joined()
        if context.is_launched():
            check_launch(context.get_auto_parallel_context("device_num"))
        self._weights, self.group = list(parameters), group
        self.mean = context.get_auto_parallel_context("gradients_mean") if mean is None else mean
        self.degree = len(_members(group)) if degree is None else positive(degree, "degree")
        self.allreduce_filter = tuple(not p.layerwise_parallel for p in self._weights)
        sizes = [p.nbytes for p in self._weights]
        ends, most_bytes = context.bucket_rule() if fusion_type else ((), 0)
        self._buckets = bucket_numbers(sizes, ends, most_bytes)
        if context.reduces_gradients() and context.get_auto_parallel_context(
            "enable_parallel_optimizer"
        ):
            warn("enable_parallel_optimizer splits state only in the semi-auto and auto modes")

    @public("DistributedGradReducer", takes_rows=True)
    def construct(self, grads: Sequence[Gradient]) -> tuple[Gradient, ...]:
        if context.job:
            return tuple(grads)
        check_gradients(self._weights, grads)
        results, sparse = list(grads), dict[int, RowTensor]()
        for at, gradient in enumerate(grads):
            if not self.allreduce_filter[at] or self._weights[at]._served:
                continue
            if isinstance(gradient, RowTensor):
                sparse[at] = gradient
            else:
                results[at] = self._reduced(gradient, self._buckets[at])
        counts = [row_counts.Count(_members(self.group), x.indices.size) for x in sparse.values()]
        for (at, rows), count in zip(sparse.items(), row_counts.padded(counts), strict=True):
            results[at] = self._gathered(rows, count)
        _lazy.run_collectives(_trees.flatten(results, is_tensor)[0])
        return tuple(results)

    def _reduced(self, gradient: Tensor, bucket: int) -> Tensor:
        """A half-precision sum could overflow where its mean does not."""
        total = together(core.AllReduce("sum", **on_group(self.group, bucket)), widened(gradient))
        return convert(total * (1 / self.degree) if self.mean else total, dtype_of(gradient))

    def _gathered(self, rows: RowTensor, count: int) -> RowTensor:
        """A rank with fewer rows than `count` adds zeros at the index -1."""

        def of_all(x: Tensor, fill: int) -> Tensor:
            if lacking := count - len(x):
                x = joined(x, full(fill, dtype_of(x), (lacking, *x.shape[1:])))
            return together(core.AllGather(0, **on_group(self.group)), x)

        indices, values = of_all(rows.indices, -1), of_all(rows.values, 0)
        return RowTensor(indices, values * (1 / self.degree) if self.mean else values, rows.shape)
