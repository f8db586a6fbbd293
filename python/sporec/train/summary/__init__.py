"""Summaries of a run, in files that TensorBoard opens."""

from sporec import _lacking
from sporec.train.summary._record import SummaryRecord as SummaryRecord

__all__ = ["SummaryRecord"]
__getattr__ = _lacking.in_module(__name__)
