"""What the kinds of compression share."""

from sporec.common.dtype import QuantDtype

__all__ = ["QuantDtype"]
