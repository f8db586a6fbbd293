"""Transforms that mix the images of a batch, and their one-hot labels to match."""

from enum import IntEnum
from typing import Any

import numpy as np

from sporec.dataset._checks import at_least, within
from sporec.dataset._draws import Random
from sporec_dialects.tensors import Array

__all__ = ["CutMixBatch", "ImageBatchFormat", "MixUp", "MixUpBatch"]


class ImageBatchFormat(IntEnum):
    NHWC, NCHW = 0, 1


def _mixed(batch: Array, partners: Array, shares: Any) -> Array:
    """Each row keeps its share, and takes the rest from its partner."""
    shares = np.reshape(shares, (-1, *[1] * (batch.ndim - 1)))
    return shares * batch + (1 - shares) * batch[partners]


class _Mixing(Random):
    """Its shares follow Beta(alpha, alpha)."""

    def __init__(self, alpha: float = 1.0) -> None:
        if not alpha > 0:
            raise ValueError(f"'alpha' must be positive, got {alpha}")
        self.alpha = alpha

    def _shares(self, count: int) -> Array:
        return self._random.beta(self.alpha, self.alpha, count)

    def _checked(self, images: Any, labels: Any) -> tuple[Array, Array]:
        images, labels = np.asarray(images), np.asarray(labels)
        if images.ndim != 4 or labels.ndim not in (2, 3) or len(images) != len(labels):
            raise RuntimeError(
                f"{type(self).__name__} needs a batch of images and one of one-hot labels, "
                f"got shapes {images.shape} and {labels.shape}"
            )
        return images, labels


class MixUpBatch(_Mixing):
    """Blends each image with a random one, by one share for the whole batch."""

    def __call__(self, images: Any, labels: Any) -> tuple[Array, Array]:
        images, labels = self._checked(images, labels)
        how = self._random.permutation(len(images)), self._shares(1).astype(np.float32)
        return _mixed(images, *how).astype(images.dtype), _mixed(labels, *how).astype(np.float32)


class MixUp(_Mixing):
    """Blends each image with the next, by a share of its own. The results are float64."""

    def __init__(self, batch_size: int, alpha: float, is_single: bool = True) -> None:
        super().__init__(alpha)
        self.batch_size = at_least(1, batch_size, "batch_size")
        if not is_single:
            raise NotImplementedError("MixUp lacks is_single=False: workers share no earlier batch")

    def __call__(self, images: Any, labels: Any) -> tuple[Array, Array]:
        images, labels = self._checked(images, labels)
        if len(images) != self.batch_size:
            raise RuntimeError(f"MixUp needs batches of {self.batch_size}, got {len(images)}")
        how = np.roll(np.arange(len(images)), -1), self._shares(len(images))
        return _mixed(images, *how), _mixed(labels, *how)


class CutMixBatch(_Mixing):
    """With probability `prob`, an image gets a rectangle of a random one."""

    def __init__(
        self, image_batch_format: ImageBatchFormat, alpha: float = 1.0, prob: float = 1.0
    ) -> None:
        super().__init__(alpha)
        self.format, self.prob = ImageBatchFormat(image_batch_format), within(0, 1, prob, "prob")

    def __call__(self, images: Any, labels: Any) -> tuple[Array, Array]:
        images, labels = self._checked(images, labels)
        random, count, result = self._random, len(images), images.copy()
        axis = 1 if self.format == ImageBatchFormat.NCHW else 3
        old, new = np.moveaxis(images, axis, 3), np.moveaxis(result, axis, 3)
        partners, size = random.permutation(count), np.array(old.shape[1:3])
        cuts = np.sqrt(1 - self._shares(count)) * (random.random(count) < self.prob)
        centres = random.integers(size, size=(count, 2))
        halves = (cuts[:, None] * size / 2).astype(int)
        starts, ends = (centres - halves).clip(0, size), (centres + halves).clip(0, size)
        for row, partner in enumerate(partners):
            patch = tuple(map(slice, starts[row], ends[row]))
            new[row][patch] = old[partner][patch]
        shares = 1 - (ends - starts).prod(1) / size.prod()
        return result, _mixed(labels, partners, shares).astype(np.float32)
