"""The object through which classic scripts set the buckets of gradients."""

from sporec._parallel import context


class _AutoParallelContext:
    def set_all_reduce_fusion_split_indices(self, indices: list[int], group: str = "") -> None:
        """`group` names a backend's world group, and all of those are one here."""
        context.set_auto_parallel_context(all_reduce_fusion_config=indices)

    def get_all_reduce_fusion_split_indices(self, group: str = "") -> list[int]:
        return list(context.get_auto_parallel_context("all_reduce_fusion_config"))


auto_parallel_context = _AutoParallelContext
