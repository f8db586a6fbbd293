"""Measures of a network's outputs, gathered batch by batch."""

from sporec import _lacking, _paths
from sporec.nn.metrics._base import *
from sporec.nn.metrics._classification import *
from sporec.nn.metrics._curves import *
from sporec.nn.metrics._language import *
from sporec.nn.metrics._means import *
from sporec.nn.metrics._names import *

__all__ = list(_paths.public_names(globals()))
__getattr__ = _lacking.in_module(__name__)
