"""Runs a rewritten copy of the user's Python, which records the outside values that it reads.

A value is outside if it is older than the trace: it was admitted as an argument, or read from a
global, a free variable or another outside value. A graph is stale once one of them has changed.
"""

from sporec._capture.calls import converted
from sporec._capture.functions import configure
from sporec._capture.guards import Guards, depend_on, will_write

__all__ = ["Guards", "configure", "converted", "depend_on", "will_write"]
