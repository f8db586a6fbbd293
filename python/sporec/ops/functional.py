"""Every op as a function. The modules in `_families` enter them here."""

from sporec import _lacking

__all__: list[str] = []
__getattr__ = _lacking.in_module(__name__)
