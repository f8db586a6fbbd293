"""The GPU target: NVIDIA's cards, from sm_80 on."""

from sporec_passes.targets.gpu.lower import lower_kernel
from sporec_passes.targets.gpu.machine import FUNCTIONS, assembler, assembly
from sporec_passes.targets.gpu.prepare import prepared, tile_limits

__all__ = ["FUNCTIONS", "assembler", "assembly", "lower_kernel", "prepared", "tile_limits"]
