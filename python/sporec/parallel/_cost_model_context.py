"""The settings of MindSpore's cost model, of which only the memory limit has a counterpart."""

from typing import Any

from sporec import _lacking, context
from sporec._parallel.context import limit_memory


def set_cost_model_context(device_memory_capacity: float | None = None, **weights: Any) -> None:
    """The limit is in bytes. The weights `costmodel_…` tune a model that is not ours."""
    for name in weights:
        if not name.startswith("costmodel_") and name not in ("run_phase", "multi_subgraphs"):
            raise NotImplementedError(_lacking.lacks(f"the cost model's setting {name!r}"))
    if device_memory_capacity is not None:
        limit_memory(f"{device_memory_capacity / 1024:f}KB")


def reset_cost_model_context() -> None:
    limit_memory(context.get_context("max_device_memory"))
