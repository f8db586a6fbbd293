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


class Decode(vision.Decode):  # type: ignore[no-redef]
    def __init__(self) -> None:
        super().__init__(to_pil=True)


class Normalize(vision.Normalize):  # type: ignore[no-redef]
    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__(mean, std, is_hwc=False)


class NormalizePad(vision.NormalizePad):  # type: ignore[no-redef]
    def __init__(self, mean: Sequence[float], std: Sequence[float], dtype: str = "float32") -> None:
        super().__init__(mean, std, dtype, is_hwc=False)


class Cutout(vision.CutOut):
    def __init__(self, length: int, num_patches: int = 1) -> None:
        super().__init__(length, num_patches, is_hwc=False)


class ComposeOp(transforms.Compose):
    """MindSpore 0.x's, which a script calls without arguments to get the transform."""

    def __call__(self, *values: Any) -> Any:
        if not values:
            return self
        results = super().__call__(*values)
        return results[0] if isinstance(results, tuple) and len(results) == 1 else results
