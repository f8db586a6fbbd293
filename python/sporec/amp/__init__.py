"""Mixed precision and loss scaling."""

from sporec import _lacking, _paths
from sporec.amp._levels import *
from sporec.amp._managers import *
from sporec.amp._scalers import *

__all__ = list(_paths.public_names(globals()))
__getattr__ = _lacking.in_module(__name__)
