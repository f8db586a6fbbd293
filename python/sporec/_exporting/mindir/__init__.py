"""MindIR models, as MindSpore 2.10 reads them."""

from sporec._exporting.mindir.model import write

__all__ = ["write"]
