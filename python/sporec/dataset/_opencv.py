"""OpenCV, set up for a pipeline's workers, and made to take any array."""

import importlib.util
from collections.abc import Callable
from typing import Any

import numpy as np

from sporec._extras import missing
from sporec_dialects.tensors import Array, DType

__all__ = ["HAS_OPENCV", "applied", "cv2", "decoded", "saturated"]


class _Absent:
    def __getattr__(self, name: str) -> Any:
        raise missing("OpenCV")


HAS_OPENCV = importlib.util.find_spec("cv2") is not None
cv2: Any = importlib.import_module("cv2") if HAS_OPENCV else _Absent()
if HAS_OPENCV:
    # The workers are the parallelism. Its own pool would fight with them, and not survive a fork.
    cv2.setNumThreads(1)

_MOST_CHANNELS = 4  # that all of its functions take


def saturated(values: Array, dtype: DType) -> Array:
    if dtype.kind in "iu":
        values = np.rint(values).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype)


def applied(function: Callable[[Array], Array], image: Array, widest: Any = np.float64) -> Array:
    """Calls one of its functions on (H, W, C). A dtype that it may lack goes through `widest`."""
    if image.shape[2] > _MOST_CHANNELS:
        groups = np.split(image, range(_MOST_CHANNELS, image.shape[2], _MOST_CHANNELS), 2)
        results = [applied(function, group, widest) for group in groups]
        return np.concatenate(results, 2, dtype=image.dtype)
    if image.dtype not in (np.uint8, np.uint16, np.float32, widest):
        return saturated(applied(function, image.astype(widest), widest), image.dtype)
    had_ipp = cv2.ipp.useIPP()
    cv2.ipp.setUseIPP(False)  # in this thread; Intel's routines round otherwise than MindSpore
    try:
        result = function(image)
    except cv2.error as error:
        kind = f"an image of shape {image.shape} and dtype {image.dtype}"
        raise RuntimeError(f"OpenCV's {error.func} cannot take {kind}") from error
    finally:
        cv2.ipp.setUseIPP(had_ipp)
    return result if result.ndim == 3 else result[..., None]


def decoded(data: bytes, flags: int | None = None) -> Any:
    """None if the file is damaged or cut short."""
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION if flags is None else flags
    try:
        return cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error:  # it is empty, or claims more than 2**30 pixels
        return None
