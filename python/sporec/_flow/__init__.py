"""Python's control flow on traced tensors, as branches and loops of the graph."""

from sporec import _capture
from sporec._flow import builtins, rewrite, runtime
from sporec._flow.setting import capturing

__all__ = ["capturing"]

_capture.configure(rewrite.rewrite_control_flow, {rewrite.RUNTIME: runtime}, builtins.SUBSTITUTES)
