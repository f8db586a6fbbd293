"""Strategies for functions, and checkpoints of sharded models."""

from sporec import _lacking, _paths
from sporec._parallel.marks import Layout as Layout
from sporec.parallel._checkpoints import *
from sporec.parallel._functions import *

__all__ = list(_paths.public_names(globals()))
__getattr__ = _lacking.in_module(__name__)
