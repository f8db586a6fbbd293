"""Optimizers. They make the updates of `experimental.optim`, and name their state as it does."""

from sporec import _lacking
from sporec.experimental.optim._optimizers import SGD, Adam, AdamW

__all__ = ["SGD", "Adam", "AdamW"]
__getattr__ = _lacking.in_module(__name__)
