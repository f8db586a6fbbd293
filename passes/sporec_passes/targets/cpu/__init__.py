"""The CPU target: x86-64 and AArch64."""

from sporec_passes.targets.cpu.lower import lower_kernel
from sporec_passes.targets.cpu.machine import FUNCTIONS, assembler, assembly
from sporec_passes.targets.cpu.prepare import prepared, tile_limits

__all__ = ["FUNCTIONS", "assembler", "assembly", "lower_kernel", "prepared", "tile_limits"]
