"""Every op as a Primitive class. The modules in `_families` enter them here."""

from sporec import _paths

__all__: list[str] = []
__path__: list[str] = []  # for the deep import paths
__getattr__ = _paths.lacking(__name__)
