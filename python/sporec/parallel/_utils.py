"""What MindSpore's training scripts import to read the parallel context."""

from functools import partial

from sporec import _lacking
from sporec._parallel import context

__getattr__ = _lacking.in_module(__name__)

_get = context.get_auto_parallel_context
_get_parallel_mode, _get_device_num = partial(_get, "parallel_mode"), partial(_get, "device_num")
_get_global_rank, _get_full_batch = partial(_get, "global_rank"), partial(_get, "full_batch")
_get_gradients_mean = _get_mirror_mean = partial(_get, "gradients_mean")
_get_parameter_broadcast = partial(_get, "parameter_broadcast")
_get_pipeline_stages = partial(_get, "pipeline_stages")
_get_enable_parallel_optimizer = partial(_get, "enable_parallel_optimizer")


def _is_in_auto_parallel_mode() -> bool:
    return context.job is not None
