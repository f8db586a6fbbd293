"""What `Model` calls as it trains and evaluates."""

from sporec import _lacking, _paths
from sporec.train.callback._base import *
from sporec.train.callback._base import _InternalCallbackParam as _InternalCallbackParam
from sporec.train.callback._monitors import *
from sporec.train.callback._progress import *
from sporec.train.callback._saving import *
from sporec.train.callback._steering import *
from sporec.train.callback._summaries import *

__all__ = list(_paths.public_names(globals()))
__getattr__ = _lacking.in_module(__name__)
