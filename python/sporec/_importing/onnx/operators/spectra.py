"""Fourier transforms, as products with a table. The last axis is real, or real and imaginary."""

import numpy as np

from sporec._importing.onnx.constants import constant
from sporec._importing.onnx.rules import Int, rule
from sporec.common.tensor import Tensor
from sporec.ops import functional as F
from sporec.ops._arguments import axis_of
from sporec.ops._operands import convert, dtype_of, widened
from sporec.ops._regions import along, merged, moved
from sporec.ops._windows import Window

_LONGEST = 4096  # whose table takes 256 MiB


@rule("DFT")
def _dft(
    x: Tensor,
    dft_length: Int | None = None,
    axis: Int | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
    opset: int,
) -> Tensor:
    axis = axis_of((1 if opset < 20 else -2) if axis is None else axis, x.ndim)
    is_to_real, size = inverse and onesided, x.shape[axis]
    length = dft_length or (2 * (size - 1) if is_to_real else size)
    if not 0 < length <= _LONGEST:
        raise ValueError(f"sporec transforms from 1 to {_LONGEST} points, not {length}")
    half = length // 2 + 1
    given = np.arange(min(size, half if is_to_real else length))
    made = np.arange(half if onesided and not inverse else length)
    table = np.exp((2j if inverse else -2j) * np.pi * (np.outer(given, made) % length / length))
    if is_to_real:  # most frequencies also stand for their mirror image
        table *= np.where((given == 0) | (2 * given == length), 1, 2)[:, None]
    table = np.stack([table, table * 1j][: x.shape[-1]], 1) / (length if inverse else 1)
    parts = np.stack([table.real] if is_to_real else [table.real, table.imag], -1)
    lines = widened(moved(along(x, axis, range(len(given))), axis, x.ndim - 2))
    matrix = constant(parts.reshape(len(given) * x.shape[-1], -1), dtype_of(lines))
    y = F.reshape(
        F.matmul(merged(lines, x.ndim - 2, 2), matrix), lines.shape[:-2] + parts.shape[2:]
    )
    return convert(moved(y, x.ndim - 2, axis), dtype_of(x))


@rule("STFT")
def _stft(
    signal: Tensor,
    frame_step: Int,
    window: Tensor | None = None,
    frame_length: Int | None = None,
    *,
    onesided: int = 1,
) -> Tensor:
    signal = F.expand_dims(signal, 2) if signal.ndim == 2 else signal
    length = frame_length or (signal.shape[1] if window is None else len(window))
    frames = Window.of(1, length, frame_step, "valid").seen(signal)
    frames = frames if window is None else frames * F.expand_dims(window, 1)
    return _dft(frames, onesided=onesided, opset=20)
