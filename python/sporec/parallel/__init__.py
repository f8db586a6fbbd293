"""Strategies for functions, and checkpoints of sharded models."""

from sporec import _lacking, _paths
from sporec.parallel.algo_parameter_config import *
from sporec.parallel.shard import *
from sporec.train._slices import *

__all__ = list(_paths.public_names(globals()))
__getattr__ = _lacking.in_module(__name__)
