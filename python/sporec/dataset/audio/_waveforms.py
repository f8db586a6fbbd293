"""Transforms from waveforms to waveforms."""

import math
from collections.abc import Callable
from enum import StrEnum
from typing import Any

import numpy as np

from sporec.dataset._checks import at_least, within
from sporec.dataset.audio._signals import as_signal, member, positive
from sporec_dialects.tensors import Array

__all__ = [
    "Fade",
    "FadeShape",
    "Gain",
    "GainType",
    "MuLawDecoding",
    "MuLawEncoding",
    "Resample",
    "ResampleMethod",
    "Vol",
]

_KAISER_BETA = 14.769656459379492


class FadeShape(StrEnum):
    QUARTER_SINE, HALF_SINE, LINEAR = "quarter_sine", "half_sine", "linear"
    LOGARITHMIC, EXPONENTIAL = "logarithmic", "exponential"


class GainType(StrEnum):
    AMPLITUDE, POWER, DB = "amplitude", "power", "db"


class ResampleMethod(StrEnum):
    SINC_INTERPOLATION, KAISER_WINDOW = "sinc_interpolation", "kaiser_window"


class Gain:
    def __init__(self, gain_db: float = 1.0) -> None:
        self.gain_db = gain_db

    def __call__(self, waveform: Any) -> Array:
        return as_signal(waveform, 1) * math.pow(10, self.gain_db / 20)


class Vol:
    """Scales, and clips to [-1, 1]."""

    def __init__(self, gain: float, gain_type: GainType = GainType.AMPLITUDE) -> None:
        if member(GainType, gain_type, "gain_type") is GainType.DB:
            self._factor = math.pow(10, gain / 20)
        elif gain_type is GainType.POWER:
            self._factor = math.sqrt(positive(gain, "gain"))
        else:
            self._factor = float(within(0, math.inf, gain, "gain"))

    def __call__(self, waveform: Any) -> Array:
        return np.clip(as_signal(waveform, 1) * self._factor, -1, 1)


class MuLawEncoding:
    def __init__(self, quantization_channels: int = 256) -> None:
        self._mu = at_least(1, quantization_channels, "quantization_channels") - 1

    def __call__(self, waveform: Any) -> Array:
        signal = as_signal(waveform, 1)
        bent = np.sign(signal) * np.log1p(self._mu * np.abs(signal)) / math.log1p(self._mu)
        return np.asarray((bent + 1) / 2 * self._mu + 0.5).astype(np.int32)


class MuLawDecoding:
    def __init__(self, quantization_channels: int = 256) -> None:
        self._mu = at_least(1, quantization_channels, "quantization_channels") - 1

    def __call__(self, codes: Any) -> Array:
        bent = as_signal(codes, 1) / self._mu * 2 - 1
        return np.asarray(np.sign(bent) * np.expm1(np.abs(bent) * math.log1p(self._mu)) / self._mu)


_RISES: dict[FadeShape, Callable[[Array], Array]] = {
    FadeShape.LINEAR: lambda t: t,
    FadeShape.EXPONENTIAL: lambda t: 2 ** (t - 1) * t,
    FadeShape.LOGARITHMIC: lambda t: np.log10(0.1 + t) + 1,
    FadeShape.QUARTER_SINE: lambda t: np.sin(t * np.pi / 2),
    FadeShape.HALF_SINE: lambda t: (1 - np.cos(t * np.pi)) / 2,
}


class Fade:
    def __init__(
        self, fade_in_len: int = 0, fade_out_len: int = 0, fade_shape: FadeShape = FadeShape.LINEAR
    ) -> None:
        rise = _RISES[member(FadeShape, fade_shape, "fade_shape")]
        self._in = rise(np.linspace(0, 1, at_least(0, fade_in_len, "fade_in_len")))
        self._out = rise(np.linspace(1, 0, at_least(0, fade_out_len, "fade_out_len")))

    def __call__(self, waveform: Any) -> Array:
        result = as_signal(waveform, 1).copy()
        if (longest := max(len(self._in), len(self._out))) > (size := result.shape[-1]):
            raise RuntimeError(f"a fade of {longest} is longer than the waveform of {size}")
        result[..., : len(self._in)] *= self._in
        result[..., size - len(self._out) :] *= self._out
        return result


class Resample:
    """Interpolates with a windowed sinc, which cuts off at `rolloff` of the lower Nyquist rate."""

    def __init__(
        self,
        orig_freq: float = 16000,
        new_freq: float = 16000,
        resample_method: ResampleMethod = ResampleMethod.SINC_INTERPOLATION,
        lowpass_filter_width: int = 6,
        rolloff: float = 0.99,
        beta: float | None = None,
    ) -> None:
        old = int(within(1, math.inf, orig_freq, "orig_freq"))
        new = int(within(1, math.inf, new_freq, "new_freq"))
        self._old, self._new = old // math.gcd(old, new), new // math.gcd(old, new)
        zeros = at_least(1, lowpass_filter_width, "lowpass_filter_width")
        cutoff = min(1, new / old) * within(0, 1, positive(rolloff, "rolloff"), "rolloff")
        self._reach = math.ceil(zeros / cutoff)
        # A row for each of the new samples that a period of `_old` samples gives.
        taps = np.arange(-self._reach, self._reach + self._old)
        times = ((taps - np.arange(self._new)[:, None] * old / new) * cutoff).clip(-zeros, zeros)
        method = member(ResampleMethod, resample_method, "resample_method")
        if method is ResampleMethod.KAISER_WINDOW:
            beta = _KAISER_BETA if beta is None else beta
            window = np.i0(beta * np.sqrt(1 - (times / zeros) ** 2)) / np.i0(beta)
        else:
            window = np.cos(times * np.pi / zeros / 2) ** 2
        self._filters = (np.sinc(times) * window * cutoff).T

    def __call__(self, waveform: Any) -> Array:
        signal = as_signal(waveform, 1)
        if self._old == self._new:
            return signal.copy()
        *leading, size = signal.shape
        padded = np.pad(signal, [(0, 0)] * len(leading) + [(self._reach, self._reach + self._old)])
        runs = np.lib.stride_tricks.sliding_window_view(padded, len(self._filters), -1)
        samples = (runs[..., :: self._old, :] @ self._filters).reshape(*leading, -1)
        return np.array(samples[..., : -(-size * self._new // self._old)], signal.dtype)
