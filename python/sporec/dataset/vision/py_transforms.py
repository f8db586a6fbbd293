"""The classic module for Pillow's images, and for the (C, H, W) that `ToTensor` makes of them."""

from collections.abc import Sequence
from typing import Any

from sporec import _lacking
from sporec.dataset import transforms, vision
from sporec.dataset.transforms import RandomApply, RandomChoice, RandomOrder
from sporec.dataset.vision import *  # noqa: F403

__all__ = ["ComposeOp", "Cutout", "RandomApply", "RandomChoice", "RandomOrder"]
__all__ += vision.__all__
__getattr__ = _lacking.in_module(__name__, vision.__name__)


class Decode(vision.Decode):
    def __init__(self) -> None:
        super().__init__(to_pil=True)


class Normalize(vision.Normalize):
    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__(mean, std, is_hwc=False)


class NormalizePad(vision.NormalizePad):
    def __init__(self, mean: Sequence[float], std: Sequence[float], dtype: str = "float32") -> None:
        super().__init__(mean, std, dtype, is_hwc=False)


class Cutout(vision.CutOut):
    def __init__(self, length: int, num_patches: int = 1) -> None:
        super().__init__(length, num_patches, is_hwc=False)


class ComposeOp(transforms.Compose):
    """MindSpore 0.x's, which a script calls without arguments to get the transform."""

    def __call__(self, image: Any = None) -> Any:
        if image is None:
            return self
        for transform in self.transforms:  # a tuple, as of FiveCrop, stays one argument
            image = transform(image)
        return image
