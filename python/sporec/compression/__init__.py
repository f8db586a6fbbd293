"""Making a trained network smaller and faster."""

from sporec import _lacking

__getattr__ = _lacking.in_module(__name__)
