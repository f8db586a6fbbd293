"""Every op as a function. The modules in `_families` enter them here."""

from sporec import _paths

__all__: list[str] = []
__getattr__ = _paths.lacking(__name__)
