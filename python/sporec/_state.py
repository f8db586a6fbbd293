"""What each thread is in the middle of recording."""

from __future__ import annotations

import threading
import weakref
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sporec._sites import Site
    from sporec._terms import Term
    from sporec._tracing import Trace
    from sporec.common.tensor import Tensor


class _State(threading.local):
    def __init__(self) -> None:
        self.site: Site | None = None  # of the outermost public op being called
        self.trace: Trace | None = None
        self.grad_depth = 0
        self.watched: dict[Tensor, Term] = {}  # what a weight reads as, under `grad`
        self.pending: list[weakref.ref[Tensor]] = []  # recorded but not yet computed
        self.assigned: dict[Tensor, Term] = {}  # pending parameters, with their last computed value

    @property
    def is_transforming(self) -> bool:
        """Whether a trace or a gradient needs the ops themselves, not only their values."""
        return self.trace is not None or self.grad_depth > 0


state = _State()
