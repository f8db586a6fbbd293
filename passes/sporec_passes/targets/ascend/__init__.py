"""The Ascend target: a task list, and `linalg` kernels for the AI Cores."""

from sporec_passes.targets.ascend.backend import AscendBackend as OwnBackend
from sporec_passes.targets.ascend.kernels import lower_kernel
from sporec_passes.targets.ascend.simulation import assembler
from sporec_passes.targets.cpu import FUNCTIONS  # the AI CPU does what an AI Core cannot

__all__ = ["FUNCTIONS", "OwnBackend", "assembler", "lower_kernel"]
