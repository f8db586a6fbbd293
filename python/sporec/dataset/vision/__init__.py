"""Transforms of images, which are arrays of (H, W, C) or (H, W), or Pillow's objects."""

from sporec import _lacking, _paths
from sporec.dataset.vision._boxes import *
from sporec.dataset.vision._colours import *
from sporec.dataset.vision._erasing import *
from sporec.dataset.vision._files import *
from sporec.dataset.vision._geometry import *
from sporec.dataset.vision._mixing import *
from sporec.dataset.vision._policies import *
from sporec.dataset.vision._values import *
from sporec.dataset.vision._warping import *

__all__ = list(_paths.public_names(globals()))
__getattr__ = _lacking.in_module(__name__)
