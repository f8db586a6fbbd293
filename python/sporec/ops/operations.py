"""Every op as a Primitive class. The modules in `_families` enter them here."""

from sporec import _lacking

__all__: list[str] = []
__path__: list[str] = []  # for the deep import paths
__getattr__ = _lacking.in_module(__name__)
