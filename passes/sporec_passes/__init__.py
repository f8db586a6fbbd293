"""The passes, from traced `ms` IR to a plan for the runtime."""

from sporec_passes.advancing import assembly, set_integer
from sporec_passes.compiling import Compiled, compile_module
from sporec_passes.pipeline import PASSES, Pass, passes
from sporec_passes.remarks import Remark
from sporec_passes.target import GPU_ARCHITECTURES, AscendTarget, GpuTarget, Target

__all__ = [
    "GPU_ARCHITECTURES",
    "PASSES",
    "AscendTarget",
    "Compiled",
    "GpuTarget",
    "Pass",
    "Remark",
    "Target",
    "assembly",
    "compile_module",
    "passes",
    "set_integer",
]
