"""Of MindSpore's utilities, only `dlpack`."""

from sporec import _lacking

__getattr__ = _lacking.in_module(__name__)
