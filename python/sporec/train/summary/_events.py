"""TensorBoard's events, and the form that each kind of summary has in them."""

import functools
import io
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sporec import _records
from sporec_dialects.tensors import Array
from sporec_runtime._messages import message_classes

Fields = dict[str, Any]

_SCHEMA = {
    "Event": "1 wall_time double, 2 step int64, 3 file_version string, 5 summary Summary",
    "Summary": "1 value *Value",
    "Value": """1 tag string, 2 simple_value float, 4 image Image, 5 histo Histogram,
        8 tensor Tensor, 9 metadata Metadata""",
    "Image": "1 height, 2 width, 3 colorspace, 4 encoded bytes",
    "Histogram": """1 min double, 2 max double, 3 num double, 4 sum double, 5 sum_squares double,
        6 bucket_limit *double, 7 bucket *double""",
    "Tensor": "1 dtype, 2 shape Shape, 4 content bytes, 8 strings *bytes",
    "Shape": "2 dim *Dim",
    "Dim": "1 size int64",
    "Metadata": "1 plugin Plugin",
    "Plugin": "1 name string",
}
_DTYPES = {"float16": 19, "float32": 1, "float64": 2, "bool": 10, "str": 7}
_DTYPES |= {"int8": 6, "int16": 5, "int32": 3, "int64": 9}
_DTYPES |= {"uint8": 4, "uint16": 17, "uint32": 22, "uint64": 23}
_BUCKETS = 60
_IMAGES_IN_A_ROW = 8


@functools.cache
def _event_class() -> Any:
    # In proto3, a scalar of zero would be left out.
    return message_classes("sporec_events", _SCHEMA, "proto2")["Event"]


def event(**fields: Any) -> bytes:
    return _records.framed(_event_class()(wall_time=time.time(), **fields).SerializeToString())


def _scalar(x: Array) -> Fields:
    return {"simple_value": float(x.item())}


def _histogram(x: Array) -> Fields:
    """Of the finite elements."""
    x = x[np.isfinite(x)].astype(np.float64)
    low, high = (x.min(), x.max()) if x.size else (0.0, 0.0)
    limits = np.unique(np.linspace(low, high, _BUCKETS + 1)[1:])
    counts, _ = np.histogram(x, [-np.inf, *limits[:-1], np.inf])
    sums = {"num": x.size, "sum": x.sum(), "sum_squares": np.square(x).sum()}
    buckets = {"bucket_limit": limits.tolist(), "bucket": counts.tolist()}
    return {"histo": {"min": low, "max": high, **sums, **buckets}}


def _pixels(x: Array) -> Array:
    """Bytes stay, [0, 1] is the full range, and other values are stretched to fill it."""
    if x.dtype == np.uint8:
        return x
    x = np.where(np.isfinite(x), x, 0).astype(np.float64)
    if (low := x.min()) < 0 or x.max() > 1:
        x = (x - low) / (np.ptp(x) or 1)
    return np.rint(x * 255).astype(np.uint8)


def _image(x: Array) -> Fields:
    """The batch as one picture."""
    from sporec.dataset._pixels import as_pil

    count, channels, height, width = x.shape
    columns = min(count, _IMAGES_IN_A_ROW)
    tiles = np.pad(_pixels(x), [(0, -count % columns), (0, 0), (0, 0), (0, 0)])
    tiles = tiles.reshape(-1, columns, channels, height, width).transpose(0, 3, 1, 4, 2)
    picture = as_pil(tiles.reshape(-1, columns * width, channels))
    picture.save(file := io.BytesIO(), "PNG", compress_level=1)
    size = {"height": picture.height, "width": picture.width, "colorspace": channels}
    return {"image": {**size, "encoded": file.getvalue()}}


def _tensor(x: Array) -> Fields:
    x = x if x.dtype.name in _DTYPES else x.astype(np.float32)
    shape = {"dim": [{"size": size} for size in x.shape]}
    tensor = {"dtype": _DTYPES[x.dtype.name], "shape": shape, "content": x.tobytes()}
    return {"tensor": tensor, "metadata": {"plugin": {"name": "tensor"}}}


def _text(text: str) -> Fields:
    """TensorBoard reads Markdown, which shows indented lines as they are."""
    block = "\n".join(f"    {line}" for line in text.splitlines())
    tensor = {"dtype": _DTYPES["str"], "shape": {}, "strings": [block.encode(errors="replace")]}
    return {"tensor": tensor, "metadata": {"plugin": {"name": "text"}}}


FORMS: Mapping[str, Callable[[Any], Fields]] = {
    "scalar": _scalar,
    "histogram": _histogram,
    "image": _image,
    "tensor": _tensor,
    "text": _text,
}
