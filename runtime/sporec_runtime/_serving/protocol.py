"""The messages of `ms_service.proto`, to and from arrays."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from sporec_runtime._messages import message_classes
from sporec_runtime.plan import TensorSpec

SERVICE = "ms_serving.MSService"

# By their numbers in the enum DataType, which on the wire is an int32.
_DTYPES = [
    *"unknown bool int8 uint8 int16 uint16 int32 uint32 int64 uint64".split(),
    *"float16 float32 float64".split(),
]
_MESSAGES = message_classes(
    "ms_serving",
    {
        "PredictRequest": "1 data *Tensor",
        "PredictReply": "1 result *Tensor",
        "Tensor": "1 tensor_shape TensorShape, 2 tensor_type int32, 3 data bytes",
        "TensorShape": "1 dims *int64",
    },
)
_SHOWN_SIZES = 16


class BadRequest(Exception):
    """The fault is the client's."""


def check_carried(specs: Sequence[TensorSpec], role: str) -> None:
    for number, spec in enumerate(specs):
        if spec.dtype not in _DTYPES:
            raise ValueError(f"{role} {number} is {spec.dtype}, which the protocol cannot carry")


def size_of(spec: TensorSpec) -> int:
    return math.prod(spec.shape) * np.dtype(spec.dtype).itemsize


def parsed(request: bytes) -> Any:
    try:
        return _MESSAGES["PredictRequest"].FromString(request)
    except DecodeError:
        raise BadRequest("the request cannot be decoded as a PredictRequest") from None


def inputs_in(request: bytes, specs: Sequence[TensorSpec]) -> list[np.ndarray]:
    if len(tensors := parsed(request).data) != len(specs):
        plural = "" if len(specs) == 1 else "s"
        raise BadRequest(f"the model takes {len(specs)} input{plural}, not {len(tensors)}")
    return [_array(x, specs[number], f"input {number}") for number, x in enumerate(tensors)]


def _array(tensor: Any, spec: TensorSpec, label: str) -> np.ndarray:
    """Nothing is sized by what the client claims."""
    code, sizes, data = tensor.tensor_type, tensor.tensor_shape.dims, tensor.data
    if code != _DTYPES.index(spec.dtype):
        given = _DTYPES[code] if 0 < code < len(_DTYPES) else f"the unknown type {code}"
        raise BadRequest(f"{label} must have dtype {spec.dtype}, not {given}")
    if len(sizes) != len(spec.shape) or tuple(sizes) != spec.shape:
        shown = list(sizes) if len(sizes) <= _SHOWN_SIZES else f"one of {len(sizes)} dimensions"
        raise BadRequest(f"{label} must have shape {list(spec.shape)}, not {shown}")
    if len(data) != size_of(spec):
        raise BadRequest(f"{label} must have {size_of(spec)} bytes of data, not {len(data)}")
    if spec.dtype == "bool" and np.frombuffer(data, np.uint8).max(initial=0) > 1:
        raise BadRequest(f"{label} is bool, so each of its bytes must be 0 or 1")
    # A model may write to an input.
    return np.frombuffer(data, spec.dtype).reshape(spec.shape).copy()


def reply_with(outputs: object) -> bytes:
    reply = _MESSAGES["PredictReply"]()
    for array in _leaves(outputs):
        reply.result.add(
            tensor_shape={"dims": array.shape},
            tensor_type=_DTYPES.index(array.dtype.name),
            data=array.tobytes(),
        )
    return bytes(reply.SerializeToString())


def _leaves(outputs: Any) -> Iterator[np.ndarray]:
    if isinstance(outputs, tuple | list | dict):
        for item in outputs.values() if isinstance(outputs, dict) else outputs:
            yield from _leaves(item)
    elif outputs is not None:
        yield outputs
