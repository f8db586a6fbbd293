"""NVIDIA cards, or with SPOREC_SIMULATE=1 the simulator of one: their choice, and their arrays."""

from sporec_runtime.gpu._array import DeviceArray, asarray, copy_rate
from sporec_runtime.gpu._device import Device, architecture, current, is_simulating, ordinal, select
from sporec_runtime.gpu._dlpack import dlpack_device, from_dlpack, to_dlpack
from sporec_runtime.gpu._memory import limit_memory

__all__ = [
    "Device",
    "DeviceArray",
    "architecture",
    "asarray",
    "copy_rate",
    "current",
    "dlpack_device",
    "from_dlpack",
    "is_simulating",
    "limit_memory",
    "ordinal",
    "select",
    "to_dlpack",
]
