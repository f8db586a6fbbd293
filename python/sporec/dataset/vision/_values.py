"""Transforms of an image's form, scale and colour space."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np

from sporec.dataset._opencv import HAS_OPENCV, applied, cv2
from sporec.dataset._pixels import as_array, as_pil, decoded, opened
from sporec.dataset.transforms._general import Joining, Transform, TypeCast
from sporec_dialects.tensors import Array

__all__ = [
    "HWC2CHW",
    "ConvertColor",
    "ConvertMode",
    "Decode",
    "Grayscale",
    "HsvToRgb",
    "LinearTransformation",
    "Normalize",
    "NormalizePad",
    "Rescale",
    "RgbToHsv",
    "ToNumpy",
    "ToPIL",
    "ToTensor",
    "ToType",
]

ToType = TypeCast


class Decode:
    """The bytes of an image file as RGB."""

    def __init__(self, to_pil: bool = False) -> None:
        self.to_pil = to_pil

    def __call__(self, data: Any) -> Any:
        return opened(data) if self.to_pil else decoded(data)


class ToPIL:
    def __call__(self, image: Any) -> Any:
        return as_pil(image)


class ToNumpy:
    def __call__(self, image: Any) -> Array:
        return np.array(image)


class HWC2CHW:
    def __call__(self, image: Any) -> Array:
        if (array := as_array(image)).ndim > 3:
            raise RuntimeError(f"HWC2CHW needs (H, W) or (H, W, C), got shape {array.shape}")
        if HAS_OPENCV and array.dtype == np.uint8 and array.shape[2:] == (3,) and array.size:
            return np.array(cv2.split(array))  # numpy moves bytes one by one
        return array if array.ndim == 2 else np.ascontiguousarray(array.transpose(2, 0, 1))


class ToTensor:
    """An array of (C, H, W), divided by 255."""

    def __init__(self, output_type: Any = np.float32) -> None:
        self._cast = TypeCast(output_type)

    def __call__(self, image: Any) -> Array:
        planes = HWC2CHW()(np.atleast_3d(as_array(image)))
        return self._cast(planes.astype(np.float32) * np.float32(1 / 255))


class Rescale:
    def __init__(self, rescale: float, shift: float) -> None:
        self.rescale, self.shift = np.float32(rescale), np.float32(shift)

    def __call__(self, image: Any) -> Array:
        return (np.asarray(image, np.float64) * self.rescale + self.shift).astype(np.float32)


class Normalize(Joining):
    """(image - mean) / std in float32, with one mean and std for all channels or for each."""

    def __init__(self, mean: Sequence[float], std: Sequence[float], is_hwc: bool = True) -> None:
        self.mean, self.std = np.array(mean, np.float32), np.array(std, np.float32)
        self.is_hwc = is_hwc
        if len(mean) != len(std) or not (self.std > 0).all():
            raise ValueError(f"Normalize needs a positive std for each mean, got {mean} and {std}")

    def __call__(self, image: Any) -> Array:
        return self._normalized(image, self.is_hwc)

    def _then(self, following: Transform) -> Transform | None:
        if type(self) is Normalize and self.is_hwc and type(following) is HWC2CHW:
            return lambda image: self._normalized(following(image), False)  # it moves fewer bytes
        return None

    def _normalized(self, image: Any, is_hwc: bool) -> Array:
        array = as_array(image).astype(np.float32)
        channels = 1 if array.ndim == 2 else array.shape[-1 if is_hwc else -3]
        if len(self.mean) not in (1, channels):
            raise RuntimeError(f"Normalize has {len(self.mean)} means for shape {array.shape}")
        if is_hwc and len(self.mean) > 1:  # whole rows, as numpy is slow along a short axis
            mean, std = (v[None].repeat(array.shape[-2], 0) for v in (self.mean, self.std))
        else:
            mean, std = (v.reshape(-1, 1, 1) if len(v) > 1 else v for v in (self.mean, self.std))
        array -= mean
        array /= std
        return array


class NormalizePad(Normalize):
    """Adds a channel of zeros."""

    def __init__(
        self,
        mean: Sequence[float],
        std: Sequence[float],
        dtype: str = "float32",
        is_hwc: bool = True,
    ) -> None:
        super().__init__(mean, std, is_hwc)
        if dtype not in ("float32", "float16"):
            raise ValueError(f"'dtype' must be 'float32' or 'float16', got {dtype!r}")
        self.dtype = dtype

    def __call__(self, image: Any) -> Array:
        array, axis = super().__call__(image), -1 if self.is_hwc else -3
        array = np.expand_dims(array, axis) if array.ndim == 2 else array
        return np.insert(array, array.shape[axis], 0, axis).astype(self.dtype)


class LinearTransformation:
    """(image - mean_vector) @ transformation_matrix, of the flattened image."""

    def __init__(self, transformation_matrix: Array, mean_vector: Array) -> None:
        self.matrix, self.mean = np.asarray(transformation_matrix), np.asarray(mean_vector)
        if self.matrix.shape != self.mean.shape * 2:
            shapes = f"{self.matrix.shape} and {self.mean.shape}"
            raise ValueError(f"LinearTransformation needs shapes (D, D) and (D,), got {shapes}")

    def __call__(self, image: Any) -> Array:
        return ((np.ravel(image) - self.mean) @ self.matrix).reshape(np.shape(image))


class Grayscale:
    def __init__(self, num_output_channels: int = 1) -> None:
        if num_output_channels not in (1, 3):
            raise ValueError(f"'num_output_channels' must be 1 or 3, got {num_output_channels}")
        self._mode = "L" if num_output_channels == 1 else "RGB"

    def __call__(self, image: Any) -> Any:
        return as_pil(image).convert("L").convert(self._mode)


# In the order of OpenCV's numbers, with the names of one number joined.
_CONVERSIONS = """
    BGR2BGRA=RGB2RGBA BGRA2BGR=RGBA2RGB BGR2RGBA=RGB2BGRA RGBA2BGR=BGRA2RGB BGR2RGB=RGB2BGR
    BGRA2RGBA=RGBA2BGRA BGR2GRAY RGB2GRAY GRAY2BGR=GRAY2RGB GRAY2BGRA=GRAY2RGBA BGRA2GRAY RGBA2GRAY
""".split()
ConvertMode = IntEnum(  # type: ignore[misc]
    "ConvertMode",
    {f"COLOR_{x}": number for number, names in enumerate(_CONVERSIONS) for x in names.split("=")},
)


class ConvertColor:
    def __init__(self, convert_mode: ConvertMode) -> None:
        self.convert_mode = ConvertMode(convert_mode)

    def __call__(self, image: Any) -> Array:
        array = np.atleast_3d(as_array(image))
        result = applied(lambda part: cv2.cvtColor(part, self.convert_mode), array, np.float32)
        return result[..., 0] if result.shape[2] == 1 else result


class _OfColours:
    """Maps the colours of an image or a batch, as floats in [0, 1]."""

    _DEGREES = np.array([360, 1, 1], np.float32)  # OpenCV's unit of hue

    def __init__(self, is_hwc: bool = False) -> None:
        self.is_hwc = is_hwc

    def __call__(self, images: Any) -> Array:
        array, axis = np.asarray(images, np.float32), -1 if self.is_hwc else -3
        if array.ndim not in (3, 4) or array.shape[axis] != 3:
            raise TypeError(f"{type(self).__name__} needs 3 channels, got shape {array.shape}")
        pixels = np.moveaxis(array, axis, -1)
        result = self._mapped(pixels.reshape(1, -1, 3)).reshape(pixels.shape)
        return np.moveaxis(result, -1, axis).astype(np.float64)

    def _mapped(self, pixels: Array) -> Array:
        raise NotImplementedError


class RgbToHsv(_OfColours):
    def _mapped(self, pixels: Array) -> Array:
        return cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV) / self._DEGREES


class HsvToRgb(_OfColours):
    def _mapped(self, pixels: Array) -> Array:
        return cv2.cvtColor(pixels * self._DEGREES, cv2.COLOR_HSV2RGB)
