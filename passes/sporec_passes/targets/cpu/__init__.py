"""The CPU target: x86-64 and AArch64."""

from sporec_passes.targets.cpu.integers import with_native_integers
from sporec_passes.targets.cpu.lower import lower_kernel
from sporec_passes.targets.cpu.machine import assemble, assembler, assembly
from sporec_passes.targets.cpu.prepare import pack_matmuls, split_reductions

__all__ = [
    "assemble",
    "assembler",
    "assembly",
    "lower_kernel",
    "pack_matmuls",
    "split_reductions",
    "with_native_integers",
]
