"""The processes of a job, and groups of them."""

from sporec import _lacking
from sporec.communication.management import *
from sporec.communication.management import __all__

__getattr__ = _lacking.in_module(__name__)
