"""Optimizers. They are those of `experimental.optim`, and name their state as it does."""

from sporec import _lacking
from sporec.experimental.optim import _optimizers
from sporec.experimental.optim._optimizers import SGD, AdamW

__all__ = ["SGD", "Adam", "AdamW"]
__getattr__ = _lacking.in_module(__name__)


class Adam(_optimizers.Adam):
    """Unlike in `experimental.optim`, `eps` is added after the bias correction."""

    _adds_eps_last = True
