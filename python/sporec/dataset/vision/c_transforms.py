"""The classic module for arrays. Only `Decode` differs from that of `vision`."""

from typing import Any

from sporec import _lacking
from sporec.dataset import _pixels, vision
from sporec.dataset.vision import *  # noqa: F403

__all__ = list(vision.__all__)
__getattr__ = _lacking.in_module(__name__, vision.__name__)


class Decode:
    """The bytes of an image file as RGB, or else as BGR."""

    def __init__(self, rgb: bool = True) -> None:
        self.rgb = rgb

    def __call__(self, data: Any) -> Any:
        image = _pixels.decoded(data)
        return image if self.rgb else image[..., ::-1].copy()
