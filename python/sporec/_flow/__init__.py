"""Python's control flow on traced tensors, as branches and loops of the graph."""

from sporec import _capture
from sporec._flow import builtins, rewrite, runtime, syntax
from sporec._flow.setting import capturing, unrolling_if_needed

__all__ = ["capturing", "unrolling_if_needed"]

_capture.configure(rewrite.rewrite_control_flow, {syntax.RUNTIME: runtime}, builtins.SUBSTITUTES)
