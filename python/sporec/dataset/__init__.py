"""Data pipelines: sources of rows, operations on them, and transforms of their columns."""

from sporec import _lacking, _paths
from sporec.dataset._annotated import *
from sporec.dataset._dataset import *
from sporec.dataset._graphs import *
from sporec.dataset._mindrecord import *
from sporec.dataset._readers import *
from sporec.dataset._schema import *
from sporec.dataset._sources import *
from sporec.dataset._tables import *
from sporec.dataset._tfrecord import *
from sporec.dataset.samplers import *

__all__ = list(_paths.public_names(globals()))
__getattr__ = _lacking.in_module(__name__)
