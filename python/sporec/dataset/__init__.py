"""Data pipelines: sources of rows, operations on them, and transforms of their columns."""

from sporec import _paths
from sporec.dataset._dataset import *
from sporec.dataset._readers import *
from sporec.dataset._sources import *
from sporec.dataset.samplers import *

__all__ = _paths.public_names(globals())
__getattr__ = _paths.lacking(__name__)
