"""Transforms of images, which are arrays of (H, W, C) or (H, W), or Pillow's objects."""

from sporec import _paths
from sporec.dataset.vision._geometry import *
from sporec.dataset.vision._values import *

__all__ = _paths.public_names(globals())
__getattr__ = _paths.lacking(__name__)
