"""Arrays to and from other libraries, through DLPack.

numpy makes and consumes the capsules, so that their destructors are native code, which is safe
during an exception and at exit. It sees unsigned integers on the host, and never reads them: the
true device and dtype are swapped in around it.
"""

import ctypes
from types import SimpleNamespace
from typing import Any

import numpy as np

from sporec_runtime._arrays import dtype_named
from sporec_runtime.gpu._array import DeviceArray, asarray, wait_for_all_streams
from sporec_runtime.gpu._device import Device, current

_HOST, _PINNED = 1, 3
_NO_STREAM, _DEFAULT_STREAM = -1, 1
_KERNELS_ALIGNMENT = 16
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_CODES = {kind: code for code, kind in _KINDS.items()}
_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 32}  # of the tensor, by the capsule's name
_VERSION = {"max_version": (1, 0)} if np.lib.NumpyVersion(np.__version__) >= "2.1.0" else {}

_is_named, _pointer_in = (
    ctypes.PYFUNCTYPE(result, ctypes.py_object, ctypes.c_char_p)((name, ctypes.pythonapi))
    for result, name in [
        (ctypes.c_int, "PyCapsule_IsValid"),
        (ctypes.c_void_p, "PyCapsule_GetPointer"),
    ]
)


class _Tensor(ctypes.Structure):
    """The start of a DLTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
    )


def _tensor_in(capsule: object) -> _Tensor:
    for name, offset in _OFFSETS.items():
        if _is_named(capsule, name):
            return _Tensor.from_address(_pointer_in(capsule, name) + offset)
    raise TypeError(
        "from_dlpack needs an object with __dlpack__, or a DLPack capsule that has not been used, "
        f"got {type(capsule).__name__}"
    )


def _stand_in(dtype: np.dtype) -> np.dtype:
    return dtype if dtype.kind == "c" else np.dtype(f"u{dtype.itemsize}")


def dlpack_device(array: np.ndarray | DeviceArray) -> tuple[int, int]:
    if isinstance(array, DeviceArray):
        return array.device.driver.dlpack_type, array.device.driver.ordinal
    return _HOST, 0


def to_dlpack(array: np.ndarray | DeviceArray, stream: int | None = None) -> Any:
    """A capsule that shares the memory of a dense array, which is ready for work in that stream.

    None is CUDA's default stream, and with -1 nothing waits.
    """
    if isinstance(array, DeviceArray):
        if stream is not None and (type(stream) is not int or stream == 0 or stream < _NO_STREAM):
            raise ValueError(f"a DLPack stream is None, -1 or a positive int, got {stream!r}")
        array.is_lent, address = True, array.address
        if stream not in (_NO_STREAM, array.device.driver.stream):
            with array.device:
                array.device.driver.hold_back(stream or _DEFAULT_STREAM)
    else:
        address = array.ctypes.data
    layout = {"shape": array.shape, "typestr": _stand_in(array.dtype).str, "data": (address, False)}
    owner = SimpleNamespace(array=array, __array_interface__={"version": 3, **layout})
    capsule = np.asarray(owner).__dlpack__()
    tensor = _tensor_in(capsule)
    tensor.device_type, tensor.device_id = dlpack_device(array)
    tensor.code = _CODES[array.dtype.name.rstrip("0123456789")]
    return capsule


def from_dlpack(source: Any) -> np.ndarray | DeviceArray:
    """Takes a capsule, or an object with `__dlpack__`.

    Device memory is shared if it is dense and aligned to 16 bytes. Any other is copied.
    """
    is_ordered = hasattr(source, "__dlpack__")
    capsule = _capsule_of(source) if is_ordered else source
    tensor = _tensor_in(capsule)
    device, dtype = _device_at(tensor.device_type, tensor.device_id), _dtype_of(tensor)
    if device is None:
        return np.array(_consumed(capsule, tensor, dtype), order="C").view(dtype)
    if not is_ordered:  # a bare capsule does not say which stream fills it
        wait_for_all_streams(device)
    view = _consumed(capsule, tensor, dtype)
    shape, strides, is_dense = view.shape, view.strides, view.flags.c_contiguous
    address, lender = view.ctypes.data, view.base
    del view  # a debugger that showed it would read the device's addresses
    if 0 in shape:
        return asarray(np.empty(shape, dtype), device)
    if is_dense:
        array = DeviceArray(device, shape, dtype, (address, lender))
        return array.copy() if address % _KERNELS_ALIGNMENT else array
    reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    before, size = sum(-x for x in reaches if x < 0), sum(map(abs, reaches)) + dtype.itemsize
    span = DeviceArray(device, (size,), np.dtype(np.uint8), (address - before, lender)).numpy()
    return asarray(np.ndarray(shape, dtype, span, before, strides), device)


def _capsule_of(source: Any) -> Any:
    device = _device_at(*source.__dlpack_device__())
    stream = {"stream": device.driver.stream} if device else {}
    try:
        return source.__dlpack__(**stream, **_VERSION)
    except TypeError:  # from before DLPack 1.0
        return source.__dlpack__(**stream)


def _device_at(kind: int, ordinal: int) -> Device | None:
    if kind in (_HOST, _PINNED):
        return None
    driver = (device := current()).driver
    if (kind, ordinal) != (driver.dlpack_type, driver.ordinal):
        raise BufferError(
            f"the tensor is on DLPack's device ({int(kind)}, {ordinal}), but sporec runs on "
            f"({driver.dlpack_type}, {driver.ordinal}), {driver.name}: move it there or to the host"
        )
    return device


def _dtype_of(tensor: _Tensor) -> np.dtype:
    name = f"{_KINDS.get(tensor.code, f'code {tensor.code}, ')}{tensor.bits}"
    name += f"x{tensor.lanes}" * (tensor.lanes != 1)
    try:
        return dtype_named("bool" if name == "bool8" else name)
    except ValueError:
        raise BufferError(f"sporec has no dtype for DLPack's {name}") from None


def _consumed(capsule: Any, tensor: _Tensor, dtype: np.dtype) -> np.ndarray:
    true = tensor.device_type, tensor.code
    tensor.device_type, tensor.code = _HOST, _CODES["complex" if dtype.kind == "c" else "uint"]
    try:
        view = np.from_dlpack(SimpleNamespace(__dlpack__=lambda **_: capsule))
    finally:
        tensor.device_type, tensor.code = true
    return view
