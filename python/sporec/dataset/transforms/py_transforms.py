"""The classic module of the transforms that MindSpore ran in Python."""

from typing import Any

import numpy as np

from sporec import _lacking
from sporec.dataset.transforms import Compose, OneHot, RandomApply, RandomChoice, RandomOrder
from sporec_dialects.tensors import Array

__all__ = ["Compose", "OneHotOp", "RandomApply", "RandomChoice", "RandomOrder"]
__getattr__ = _lacking.in_module(__name__)


class OneHotOp(OneHot):
    """In float64, along a new last axis of labels of any shape."""

    def __call__(self, value: Any) -> Array:
        rows = super().__call__(np.ravel(value))
        return rows.reshape(*np.shape(value), self.num_classes).astype(np.float64)
