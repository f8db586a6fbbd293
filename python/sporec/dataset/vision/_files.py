"""Reading, writing and measuring images outside a pipeline."""

from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np

from sporec.dataset._checks import within
from sporec.dataset._opencv import cv2, decoded
from sporec.dataset._pixels import UNDECODABLE, as_array, size_of
from sporec_dialects.tensors import Array

__all__ = [
    "ImageReadMode",
    "encode_jpeg",
    "encode_png",
    "get_image_num_channels",
    "get_image_size",
    "read_file",
    "read_image",
    "write_file",
    "write_jpeg",
    "write_png",
]


class ImageReadMode(IntEnum):
    UNCHANGED, GRAYSCALE, COLOR = 0, 1, 2


def get_image_size(image: Any) -> list[int]:
    """Height and width."""
    return list(size_of(image))


def get_image_num_channels(image: Any) -> int:
    return np.atleast_3d(as_array(image)).shape[-1]


def read_file(filename: str | Path) -> Array:
    try:
        return np.fromfile(filename, np.uint8)
    except OSError as error:
        raise RuntimeError(f"cannot read {filename}: {error.strerror}") from error


def write_file(filename: str | Path, data: Any) -> None:
    if (array := np.asarray(data)).dtype != np.uint8 or array.ndim != 1:
        raise RuntimeError(f"a file is a vector of uint8, got {array.dtype} of shape {array.shape}")
    try:
        Path(filename).write_bytes(array.tobytes())
    except OSError as error:
        raise RuntimeError(f"cannot write {filename}: {error.strerror}") from error


def read_image(filename: str | Path, mode: ImageReadMode = ImageReadMode.UNCHANGED) -> Array:
    """(H, W, 1) or RGB. As in MindSpore, all modes but UNCHANGED follow EXIF's orientation."""
    flags = getattr(cv2, f"IMREAD_{ImageReadMode(mode).name}")
    if (image := decoded(read_file(filename).tobytes(), flags)) is None:
        raise RuntimeError(f"{filename}: {UNDECODABLE}")
    return np.ascontiguousarray(np.atleast_3d(image)[..., 2::-1])


def _encoded(image: Any, suffix: str, *settings: int) -> Array:
    array = np.atleast_3d(as_array(image))
    if array.dtype != np.uint8 or array.shape[2:] not in ((1,), (3,)) or not array.size:
        raise RuntimeError(f"can encode only grey or RGB uint8, got {array.dtype} of {array.shape}")
    is_done, data = cv2.imencode(suffix, array[..., ::-1], settings)
    if not is_done:
        raise RuntimeError(f"an image of shape {array.shape} is too large for a {suffix} file")
    return data


def encode_jpeg(image: Any, quality: int = 75) -> Array:
    within(1, 100, quality, "quality")
    return _encoded(image, ".jpg", cv2.IMWRITE_JPEG_QUALITY, quality)


def encode_png(image: Any, compression_level: int = 6) -> Array:
    within(0, 9, compression_level, "compression_level")
    return _encoded(image, ".png", cv2.IMWRITE_PNG_COMPRESSION, compression_level)


def write_jpeg(filename: str | Path, image: Any, quality: int = 75) -> None:
    write_file(filename, encode_jpeg(image, quality))


def write_png(filename: str | Path, image: Any, compression_level: int = 6) -> None:
    write_file(filename, encode_png(image, compression_level))
