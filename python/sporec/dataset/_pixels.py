"""Images as arrays or as Pillow's objects, and the way between them."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np

from sporec._extras import library
from sporec_dialects.tensors import Array

UNDECODABLE = "cannot decode the image: it is damaged, or is not one"
_OPENCVS_FORMATS = (b"\xff\xd8\xff", b"\x89PNG")  # it is quicker at these, and Pillow knows more


def pillow(module: str = "Image") -> Any:
    return library(f"PIL.{module}", "Pillow")


def is_pil(image: Any) -> bool:
    return hasattr(image, "getbands")


def as_array(image: Any) -> Array:
    if (array := np.asarray(image)).ndim < 2:
        raise RuntimeError(f"an image has at least 2 axes, got shape {array.shape}: is it decoded?")
    return array


def as_pil(image: Any) -> Any:
    if is_pil(image):
        return image
    array = as_array(image)
    return pillow().fromarray(array[..., 0] if array.shape[2:] == (1,) else array)


def size_of(image: Any) -> tuple[int, int]:
    """Height and width."""
    if is_pil(image):
        return image.height, image.width
    shape = as_array(image).shape
    return (shape[0], shape[1]) if len(shape) == 2 else (shape[-3], shape[-2])


def changed(image: Any, change: Callable[[Array], Array]) -> Any:
    """Applies a function of one (H, W, C) array to any kind of image, and keeps the kind."""
    array = as_array(image)
    if array.ndim > 3:
        return np.stack([changed(frame, change) for frame in array])
    result = change(array) if array.ndim == 3 else change(array[..., None])[..., 0]
    return _in_mode_of(image, result) if is_pil(image) else np.ascontiguousarray(result)


def _in_mode_of(image: Any, array: Array) -> Any:
    """Bytes alone do not tell a palette's indices from greys, nor CMYK from RGBA."""
    if (result := as_pil(array)).mode != image.mode and array.dtype == np.uint8:
        result = image.crop((0, 0, *result.size))  # which has the palette too
        result.frombytes(array.tobytes())
    return result


def opened(data: Any) -> Any:
    """Pillow's RGB image from the bytes of a file."""
    try:
        image = pillow().open(io.BytesIO(bytes(data)))
        # Converting would clip 16-bit greys, which Pillow widens to 32 bits in a PGM file.
        if image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM"):
            image = as_pil((np.asarray(image) >> 8).astype(np.uint8))
        return image.convert("RGB")
    except (OSError, SyntaxError) as error:
        raise RuntimeError(UNDECODABLE) from error


def decoded(data: Any) -> Array:
    """An RGB array from the bytes of a file. As in MindSpore, EXIF's orientation is ignored."""
    from sporec.dataset import _opencv

    if not ((data := bytes(data)).startswith(_OPENCVS_FORMATS) and _opencv.HAS_OPENCV):
        return np.array(opened(data))
    if (image := _opencv.decoded(data)) is None:
        raise RuntimeError(UNDECODABLE)
    return image
