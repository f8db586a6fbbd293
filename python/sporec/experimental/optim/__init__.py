"""Optimizers in PyTorch's style, whose settings are in `param_groups`."""

from sporec import _lacking, _paths
from sporec.experimental.optim import lr_scheduler
from sporec.experimental.optim._optimizers import *

__all__ = [*_paths.public_names(globals()), "lr_scheduler"]
__getattr__ = _lacking.in_module(__name__)
