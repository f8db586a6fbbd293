"""Augmentations that draw which transforms to apply."""

from collections.abc import Callable, Sequence
from enum import StrEnum
from functools import partial
from typing import Any

import numpy as np

from sporec.dataset._checks import at_least, within
from sporec.dataset._draws import Random
from sporec.dataset._pixels import as_array, is_pil, size_of
from sporec.dataset.transforms._general import Compose, Transform, in_turn
from sporec.dataset.vision._colours import (
    AutoContrast,
    Equalize,
    Invert,
    Posterize,
    Solarize,
    enhanced,
)
from sporec.dataset.vision._common import Inter, Size
from sporec.dataset.vision._resampling import rotated, warped
from sporec.dataset.vision._warping import affine, warping_mode
from sporec_dialects.tensors import Array

__all__ = [
    "AutoAugment",
    "AutoAugmentPolicy",
    "RandAugment",
    "RandomSelectSubpolicy",
    "TrivialAugmentWide",
    "UniformAugment",
]


class RandomSelectSubpolicy(Compose, Random):
    """Takes one list of (transform, probability), and tries each in turn."""

    def __init__(self, policy: Sequence[Sequence[tuple[Transform, float]]]) -> None:
        super().__init__([transform for steps in policy for transform, _ in steps])
        self.policy = [[(t, within(0, 1, p, "prob")) for t, p in steps] for steps in policy]

    def __call__(self, *values: Any) -> Any:
        steps = self.policy[self._random.integers(len(self.policy))]
        return in_turn([step for step, prob in steps if self._random.random() < prob], values)


class UniformAugment(Compose, Random):
    """Takes `num_ops` of the transforms, and applies each half of the time."""

    def __init__(self, transforms: Sequence[Transform], num_ops: int = 2) -> None:
        super().__init__(transforms)
        self.num_ops = at_least(1, num_ops, "num_ops")
        within(1, len(transforms), num_ops, "num_ops")

    def __call__(self, *values: Any) -> Any:
        places = self._random.permutation(len(self.transforms))[: self.num_ops]
        places = places if is_pil(values[0]) else np.sort(places)  # as in MindSpore
        return in_turn([self.transforms[p] for p in places if self._random.random() < 0.5], values)


class _Searched(Random):
    """Has the operations of AutoAugment's search, each with a strength from 0 to 1."""

    # At full strength, the shear in radians, the turn, the change of a factor, and the bits lost.
    _SHEAR, _DEGREES, _FACTOR, _BITS = 0.3, 30, 0.9, 4

    def __init__(self, interpolation: Inter, fill_value: Size) -> None:
        self.interpolation, self.fill_value = warping_mode(interpolation), fill_value

    def _shifts(self, image: Array) -> Array:
        """The greatest along x and y."""
        return np.array(size_of(image)[::-1]) * 150 / 331

    def _operations(self, image: Array, strength: float) -> dict[str, Callable[[], Array]]:
        signed = strength if self._random.random() < 0.5 else -strength
        shear, (x, y) = np.degrees(signed * self._SHEAR), np.trunc(signed * self._shifts(image))
        mode, fill, factor = self.interpolation, self.fill_value, 1 + signed * self._FACTOR

        def moved(**how: Any) -> Array:
            return warped(image, affine(image, **how), mode, fill)

        qualities = "Brightness", "Color", "Contrast", "Sharpness"
        return {quality: partial(enhanced, quality, image, factor) for quality in qualities} | {
            "ShearX": lambda: moved(shear=(shear, 0)),
            "ShearY": lambda: moved(shear=(0, shear)),
            "TranslateX": lambda: moved(shift=(x, 0)),
            "TranslateY": lambda: moved(shift=(0, y)),
            "Rotate": lambda: rotated(image, signed * self._DEGREES, mode, False, None, fill),
            "Posterize": lambda: Posterize(round(8 - strength * self._BITS))(image),
            "Solarize": lambda: Solarize(255 * (1 - strength))(image),
            "AutoContrast": lambda: AutoContrast()(image),
            "Equalize": lambda: Equalize()(image),
            "Identity": lambda: image,
        }

    def _any_operation(self, image: Array, strength: float) -> Array:
        operations = list(self._operations(image, strength).values())
        return operations[self._random.integers(len(operations))]()


class RandAugment(_Searched):
    """Applies `num_ops` random operations, all of one magnitude."""

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: Inter = Inter.NEAREST,
        fill_value: Size = 0,
    ) -> None:
        super().__init__(interpolation, fill_value)
        last = at_least(2, num_magnitude_bins, "num_magnitude_bins") - 1
        self.num_ops = at_least(0, num_ops, "num_ops")
        self._strength = within(0, last, magnitude, "magnitude") / last

    def __call__(self, image: Any) -> Array:
        image = as_array(image)
        for _ in range(self.num_ops):
            image = self._any_operation(image, self._strength)
        return image


class TrivialAugmentWide(_Searched):
    """Applies one random operation, of a random magnitude."""

    _SHEAR, _DEGREES, _FACTOR, _BITS = 0.99, 135, 0.99, 6

    def __init__(
        self,
        num_magnitude_bins: int = 31,
        interpolation: Inter = Inter.NEAREST,
        fill_value: Size = 0,
    ) -> None:
        super().__init__(interpolation, fill_value)
        self._bins = at_least(2, num_magnitude_bins, "num_magnitude_bins")

    def _shifts(self, image: Array) -> Array:
        return np.array([32, 32])

    def __call__(self, image: Any) -> Array:
        strength = int(self._random.integers(self._bins)) / (self._bins - 1)
        return self._any_operation(as_array(image), strength)


class AutoAugmentPolicy(StrEnum):
    IMAGENET, CIFAR10, SVHN = "imagenet", "cifar10", "svhn"


# AutoAugment's learned policies (Cubuk et al., 2019). Each is 25 pairs of steps, and a step is an
# operation, its probability, and its magnitude out of 9 if it has one.
_LEARNED = {
    AutoAugmentPolicy.IMAGENET: """
        Posterize .4 8 + Rotate .6 9, Solarize .6 5 + AutoContrast .6, Equalize .8 + Equalize .6,
        Posterize .6 7 + Posterize .6 6, Equalize .4 + Solarize .2 4, Equalize .4 + Rotate .8 8,
        Solarize .6 3 + Equalize .6, Posterize .8 5 + Equalize 1, Rotate .2 3 + Solarize .6 8,
        Equalize .6 + Posterize .4 6, Rotate .8 8 + Color .4 0, Rotate .4 9 + Equalize .6,
        Equalize 0 + Equalize .8, Invert .6 + Equalize 1, Color .6 4 + Contrast 1 8,
        Rotate .8 8 + Color 1 2, Color .8 8 + Solarize .8 7, Sharpness .4 7 + Invert .6,
        ShearX .6 5 + Equalize 1, Color .4 0 + Equalize .6, Equalize .4 + Solarize .2 4,
        Solarize .6 5 + AutoContrast .6, Invert .6 + Equalize 1, Color .6 4 + Contrast 1 8,
        Equalize .8 + Equalize .6
    """,
    AutoAugmentPolicy.CIFAR10: """
        Invert .1 + Contrast .2 6, Rotate .7 2 + TranslateX .3 9, Sharpness .8 1 + Sharpness .9 3,
        ShearY .5 8 + TranslateY .7 9, AutoContrast .5 + Equalize .9, ShearY .2 7 + Posterize .3 7,
        Color .4 3 + Brightness .6 7, Sharpness .3 9 + Brightness .7 9, Equalize .6 + Equalize .5,
        Contrast .6 7 + Sharpness .6 5, Color .7 7 + TranslateX .5 8, Equalize .3 + AutoContrast .4,
        TranslateY .4 3 + Sharpness .2 6, Brightness .9 6 + Color .2 8, Solarize .5 2 + Invert 0,
        Equalize .2 + AutoContrast .6, Equalize .2 + Equalize .6, Color .9 9 + Equalize .6,
        AutoContrast .8 + Solarize .2 8, Brightness .1 3 + Color .7 0,
        Solarize .4 5 + AutoContrast .9, TranslateY .9 9 + TranslateY .7 9,
        AutoContrast .9 + Solarize .8 3, Equalize .8 + Invert .1, TranslateY .7 9 + AutoContrast .9
    """,
    AutoAugmentPolicy.SVHN: """
        ShearX .9 4 + Invert .2, ShearY .9 8 + Invert .7, Equalize .6 + Solarize .6 6,
        Invert .9 + Equalize .6, Equalize .6 + Rotate .9 3, ShearX .9 4 + AutoContrast .8,
        ShearY .9 8 + Invert .4, ShearY .9 5 + Solarize .2 6, Invert .9 + AutoContrast .8,
        Equalize .6 + Rotate .9 3, ShearX .9 4 + Solarize .3 3, ShearY .8 8 + Invert .7,
        Equalize .9 + TranslateY .6 6, Invert .9 + Equalize .6, Contrast .3 3 + Rotate .8 4,
        Invert .8 + TranslateY 0 2, ShearY .7 6 + Solarize .4 8, Invert .6 + Rotate .8 4,
        ShearY .3 7 + TranslateX .9 3, ShearX .1 6 + Invert .6, Solarize .7 2 + TranslateY .6 7,
        ShearY .8 4 + Invert .8, ShearX .7 9 + TranslateY .8 3, ShearY .8 5 + AutoContrast .7,
        ShearX .7 2 + Invert .1
    """,
}


class AutoAugment(_Searched):
    """Applies one pair of steps of a learned policy."""

    def __init__(
        self,
        policy: AutoAugmentPolicy = AutoAugmentPolicy.IMAGENET,
        interpolation: Inter = Inter.NEAREST,
        fill_value: Size = 0,
    ) -> None:
        super().__init__(interpolation, fill_value)
        self._pairs = _LEARNED[AutoAugmentPolicy(policy)].split(",")

    def __call__(self, image: Any) -> Array:
        image = as_array(image)
        for step in self._pairs[self._random.integers(len(self._pairs))].split("+"):
            name, prob, magnitude = [*step.split(), "0"][:3]
            if self._random.random() < float(prob):
                operations = self._operations(image, int(magnitude) / 9)
                image = Invert()(image) if name == "Invert" else operations[name]()
        return image
