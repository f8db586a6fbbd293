"""Data pipelines: sources of rows, operations on them, and transforms of their columns."""

from sporec import _paths
from sporec.dataset import config, samplers, transforms
from sporec.dataset._dataset import Dataset, zip
from sporec.dataset._sources import GeneratorDataset, MappableDataset, NumpySlicesDataset
from sporec.dataset._streams import BatchInfo
from sporec.dataset.samplers import *

__all__ = _paths.public_names(globals())
__getattr__ = _paths.lacking(__name__)
