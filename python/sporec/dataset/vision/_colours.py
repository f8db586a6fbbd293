"""Changes of tone, colour and sharpness.

Where MindSpore gives Pillow's image to Pillow, so do these. The others make an array of it.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from sporec.dataset._checks import at_least, interval, listed, within
from sporec.dataset._draws import Random
from sporec.dataset._opencv import HAS_OPENCV, applied, cv2, saturated
from sporec.dataset._pixels import as_array, changed, is_pil, pillow
from sporec.dataset.vision._common import Size, Sometimes, Span, pair, span
from sporec.dataset.vision._values import Grayscale
from sporec_dialects.tensors import Array

__all__ = [
    "AdjustBrightness",
    "AdjustContrast",
    "AdjustGamma",
    "AdjustHue",
    "AdjustSaturation",
    "AdjustSharpness",
    "AutoContrast",
    "Equalize",
    "GaussianBlur",
    "Invert",
    "Posterize",
    "RandomAdjustSharpness",
    "RandomAutoContrast",
    "RandomColor",
    "RandomColorAdjust",
    "RandomEqualize",
    "RandomGrayscale",
    "RandomInvert",
    "RandomLighting",
    "RandomPosterize",
    "RandomSharpness",
    "RandomSolarize",
    "Solarize",
]

_LEVELS = np.arange(256, dtype=np.float32)
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_SMOOTHING = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]], np.float32) / 13
# The principal components of ImageNet's colours as columns, each times its eigenvalue.
_LIGHTS = np.array(
    [[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.814], [-0.5836, -0.6948, 0.4203]]
) * [55.46, 4.794, 1.148]


def _rgb(image: Array) -> Array:
    if image.shape[2:] != (3,):
        raise RuntimeError(f"a change of colour needs (H, W, 3), got shape {image.shape}")
    return image


def _bytes(image: Any, user: object) -> Array:
    if (array := as_array(image)).dtype != np.uint8:
        raise RuntimeError(f"{type(user).__name__} needs an image of uint8, got {array.dtype}")
    return array


def _each_channel(image: Array, change: Callable[[Array], Array]) -> Array:
    return changed(image, lambda array: np.dstack([change(plane) for plane in cv2.split(array)]))


def _gray(image: Array) -> Array:
    if not HAS_OPENCV:
        return saturated(_rgb(image) @ _LUMA, image.dtype)[..., None]
    return applied(lambda part: cv2.cvtColor(part, cv2.COLOR_RGB2GRAY), _rgb(image), np.float32)


def _mean_gray(image: Array) -> Array:
    return np.full_like(image, saturated(np.array(_gray(image).mean(dtype=float)), image.dtype))


def _smoothed(image: Array) -> Array:
    result = image.copy()  # the border stays
    result[1:-1, 1:-1] = applied(lambda part: cv2.filter2D(part, -1, _SMOOTHING), image)[1:-1, 1:-1]
    return result


# By Pillow's name for each, the image that a factor of 0 gives.
_BASES: dict[str, Callable[[Array], Array]] = {
    "Brightness": np.zeros_like,
    "Contrast": _mean_gray,
    "Color": lambda image: np.dstack([_gray(image)] * 3),
    "Sharpness": _smoothed,
}


def enhanced(quality: str, image: Any, factor: float) -> Any:
    """Blends the image with one that lacks the quality."""
    if is_pil(image):
        return getattr(pillow("ImageEnhance"), quality)(image).enhance(factor)

    def blend(part: Array) -> Array:
        return cv2.addWeighted(_BASES[quality](part), 1 - factor, part, factor, 0)

    def blend_in_numpy(array: Array) -> Array:
        base = _BASES[quality](array) * np.float32(1 - factor)
        return saturated(array * np.float32(factor) + base, array.dtype)

    return changed(image, partial(applied, blend) if HAS_OPENCV else blend_in_numpy)


def _hue_turned(image: Any, turn: float) -> Any:
    steps = np.uint8(int(turn * 255) % 256)
    if is_pil(image):
        if len(image.getbands()) == 1:
            return image
        hue, *others = image.convert("HSV").split()
        hue = hue.point(np.roll(np.arange(256), -int(steps)).tolist())
        return pillow().merge("HSV", (hue, *others)).convert(image.mode)

    def turned(part: Array) -> Array:
        hsv = cv2.cvtColor(part, cv2.COLOR_RGB2HSV_FULL)
        hsv[..., 0] = (
            hsv[..., 0] + steps if hsv.dtype == np.uint8 else (hsv[..., 0] + turn * 360) % 360
        )
        return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB_FULL)

    return changed(image, lambda array: applied(turned, _rgb(array), np.float32))


class _Enhancement:
    _quality: str

    def __init__(self, factor: float, name: str) -> None:
        self.factor = within(0, np.inf, factor, name)

    def __call__(self, image: Any) -> Any:
        return enhanced(self._quality, image, self.factor)


class AdjustBrightness(_Enhancement):
    _quality = "Brightness"

    def __init__(self, brightness_factor: float) -> None:
        super().__init__(brightness_factor, "brightness_factor")


class AdjustContrast(_Enhancement):
    _quality = "Contrast"

    def __init__(self, contrast_factor: float) -> None:
        super().__init__(contrast_factor, "contrast_factor")


class AdjustSaturation(_Enhancement):
    _quality = "Color"

    def __init__(self, saturation_factor: float) -> None:
        super().__init__(saturation_factor, "saturation_factor")


class AdjustSharpness:
    def __init__(self, sharpness_factor: float) -> None:
        self.factor = within(0, np.inf, sharpness_factor, "sharpness_factor")

    def __call__(self, image: Any) -> Array:
        return enhanced("Sharpness", as_array(image), self.factor)


class AdjustHue:
    """By a share of the colour wheel."""

    def __init__(self, hue_factor: float) -> None:
        self.factor = within(-0.5, 0.5, hue_factor, "hue_factor")

    def __call__(self, image: Any) -> Any:
        return _hue_turned(image, self.factor)


class AdjustGamma:
    """gain * image ** gamma on a scale of 0 to 1. As in MindSpore, floats get the gain first."""

    def __init__(self, gamma: float, gain: float = 1) -> None:
        self.gamma, self.gain = within(0, np.inf, gamma, "gamma"), gain
        levels = (np.arange(256) / 255) ** gamma * 255.999 * gain
        self._table = levels.clip(0, 255).astype(np.uint8)

    def __call__(self, image: Any) -> Any:
        if as_array(image).dtype.kind == "f":
            return changed(image, lambda array: ((array * self.gain) ** self.gamma).clip(0, 1))
        return changed(image, lambda array: self._table.take(_bytes(array, self)))


class AutoContrast:
    """Stretches each channel, less `cutoff` percent at each end and the levels in `ignore`."""

    def __init__(self, cutoff: float = 0.0, ignore: Size | None = None) -> None:
        if not 0 <= cutoff < 50:
            raise ValueError(f"'cutoff' must be in [0, 50), got {cutoff}")
        levels = [] if ignore is None else listed(ignore)
        self.cutoff = cutoff
        self.ignore = [int(within(0, 255, level, "ignore")) for level in levels]

    def __call__(self, image: Any) -> Any:
        if is_pil(image):
            return pillow("ImageOps").autocontrast(image, self.cutoff, self.ignore)
        return _each_channel(_bytes(image, self), self._stretched)

    def _stretched(self, plane: Array) -> Array:
        counts = np.bincount(plane.ravel(), minlength=256)
        counts[self.ignore] = 0
        cut = counts.sum() * int(self.cutoff) // 100  # MindSpore counts whole percents
        low, top = (
            int(ends.cumsum().searchsorted(cut, "right")) for ends in (counts, counts[::-1])
        )
        if (width := 255 - top - low) <= 0:
            return plane
        scale = np.float32(255 / width)
        return cv2.LUT(plane, (_LEVELS * scale - low * scale).clip(0, 255).astype(np.uint8))


class Equalize:
    """Flattens the histogram of each channel."""

    def __call__(self, image: Any) -> Any:
        if is_pil(image):
            return pillow("ImageOps").equalize(image)
        return _each_channel(_bytes(image, self), cv2.equalizeHist)


class Invert:
    def __call__(self, image: Any) -> Any:
        return changed(image, lambda array: 255 - array)


class Posterize:
    """Keeps the highest bits."""

    def __init__(self, bits: int) -> None:
        self.bits = int(within(0, 8, at_least(0, bits, "bits"), "bits"))

    def __call__(self, image: Any) -> Array:
        return _bytes(image, self) & np.uint8(256 - 2 ** (8 - self.bits))


class Solarize:
    """Inverts the values within (low, high), or from one threshold up."""

    def __init__(self, threshold: Span) -> None:
        low, high = interval((listed(threshold) * 2)[:2], "threshold", 0, 255)
        self.threshold = low, high if high > low else np.inf

    def __call__(self, image: Any) -> Array:
        array, (low, high) = as_array(image), self.threshold
        return np.where((array >= low) & (array <= high), 255 - array, array)


class GaussianBlur:
    """Both are one number, or (x, y). Without `sigma`, it grows with the kernel."""

    def __init__(self, kernel_size: Size, sigma: Span | None = None) -> None:
        self.kernel_size = pair(kernel_size, "kernel_size")
        if not all(side % 2 for side in self.kernel_size):
            raise ValueError(f"'kernel_size' must be odd, got {kernel_size}")
        given = zip(listed(sigma or 0), self.kernel_size, strict=False)
        sigmas = [within(0, np.inf, one, "sigma") or 0.15 * side + 0.35 for one, side in given]
        self.sigma = sigmas[0], sigmas[-1]

    def __call__(self, image: Any) -> Array:
        return changed(as_array(image), lambda array: applied(self._blurred, array))

    def _blurred(self, part: Array) -> Array:
        return cv2.GaussianBlur(part, self.kernel_size, self.sigma[0], sigmaY=self.sigma[1])


class _SometimesOfArrays(Sometimes):
    def __call__(self, *images: Any) -> Any:
        return super().__call__(*map(as_array, images))


class RandomInvert(_SometimesOfArrays):
    _change = Invert()


class RandomEqualize(_SometimesOfArrays):
    _change = Equalize()


class RandomAutoContrast(_SometimesOfArrays):
    def __init__(self, cutoff: float = 0.0, ignore: Size | None = None, prob: float = 0.5) -> None:
        super().__init__(prob)
        self._change = AutoContrast(cutoff, ignore)


class RandomAdjustSharpness(_SometimesOfArrays):
    def __init__(self, degree: float, prob: float = 0.5) -> None:
        super().__init__(prob)
        self._change = AdjustSharpness(degree)


class RandomGrayscale(Sometimes):
    """Of Pillow's image, which keeps its number of channels."""

    def __init__(self, prob: float = 0.1) -> None:
        super().__init__(prob)

    def _change(self, image: Any) -> Any:
        return Grayscale(1 if np.ndim(image) == 2 else 3)(image)


class _RandomEnhancement(Random):
    _quality: str

    def __init__(self, degrees: Sequence[float] = (0.1, 1.9)) -> None:
        self.degrees = interval(degrees, "degrees", 0)

    def __call__(self, image: Any) -> Any:
        return enhanced(self._quality, image, self._random.uniform(*self.degrees))


class RandomColor(_RandomEnhancement):
    _quality = "Color"


class RandomSharpness(_RandomEnhancement):
    _quality = "Sharpness"


class RandomPosterize(Random):
    def __init__(self, bits: Size = (8, 8)) -> None:
        self.bits = pair(bits, "bits", 0)
        interval(self.bits, "bits", 1, 8)

    def __call__(self, image: Any) -> Array:
        return Posterize(int(self._random.integers(*self.bits, endpoint=True)))(image)


class RandomSolarize(Random):
    """Draws both ends from within `threshold`."""

    def __init__(self, threshold: Sequence[int] = (0, 255)) -> None:
        self.threshold = pair(threshold, "threshold", 0)
        interval(threshold, "threshold", 0, 255)

    def __call__(self, image: Any) -> Array:
        ends = self._random.integers(*self.threshold, size=2, endpoint=True)
        return Solarize(sorted(ends.tolist()))(image)


class RandomLighting(Random):
    """AlexNet's: adds a colour, whose principal components are normal with deviation `alpha`."""

    def __init__(self, alpha: float = 0.05) -> None:
        self.alpha = within(0, np.inf, alpha, "alpha")

    def __call__(self, image: Any) -> Any:
        light = (_LIGHTS @ self._random.normal(0, self.alpha, 3)).astype(np.float32)
        image = image.convert("RGB") if is_pil(image) else image
        return changed(image, lambda array: saturated(_rgb(array) + light, array.dtype))


class RandomColorAdjust(Random):
    """Each is a range, or a distance from no change. They are applied in a random order."""

    def __init__(
        self,
        brightness: Span = (1, 1),
        contrast: Span = (1, 1),
        saturation: Span = (1, 1),
        hue: Span = (0, 0),
    ) -> None:
        changes: list[tuple[Callable[[Any, float], Any], tuple[float, float], float]] = [
            (partial(enhanced, "Brightness"), span(brightness, "brightness", 1, 0), 1),
            (partial(enhanced, "Contrast"), span(contrast, "contrast", 1, 0), 1),
            (partial(enhanced, "Color"), span(saturation, "saturation", 1, 0), 1),
            (_hue_turned, span(hue, "hue", 0, -0.5, 0.5), 0),
        ]
        self._changes = [(change, ends) for change, ends, same in changes if ends != (same, same)]

    def __call__(self, image: Any) -> Any:
        if not is_pil(image):
            image = _rgb(as_array(image))
        for place in self._random.permutation(len(self._changes)):
            change, ends = self._changes[place]
            image = change(image, self._random.uniform(*ends))
        return image
