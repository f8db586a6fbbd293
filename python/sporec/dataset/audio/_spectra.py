"""Transforms from waveforms to spectra, and of spectra."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any

import numpy as np

from sporec.dataset._checks import at_least, within
from sporec.dataset._draws import Random
from sporec.dataset.audio._signals import as_signal, member, positive
from sporec_dialects.tensors import Array

__all__ = [
    "MFCC",
    "AmplitudeToDB",
    "BorderType",
    "ComplexNorm",
    "ComputeDeltas",
    "FrequencyMasking",
    "MaskAlongAxis",
    "MelScale",
    "MelSpectrogram",
    "MelType",
    "NormMode",
    "NormType",
    "ScaleType",
    "Spectrogram",
    "TimeMasking",
    "WindowType",
    "create_dct",
    "melscale_fbanks",
]


class BorderType(StrEnum):
    CONSTANT, EDGE, REFLECT, SYMMETRIC = "constant", "edge", "reflect", "symmetric"


class MelType(StrEnum):
    HTK, SLANEY = "htk", "slaney"


class NormMode(StrEnum):
    ORTHO, NONE = "ortho", "none"


class NormType(StrEnum):
    SLANEY, NONE = "slaney", "none"


class ScaleType(StrEnum):
    POWER, MAGNITUDE = "power", "magnitude"


class WindowType(StrEnum):
    BARTLETT, BLACKMAN, HAMMING = "bartlett", "blackman", "hamming"
    HANN, KAISER = "hann", "kaiser"


def _window(kind: WindowType, length: int) -> Array:
    """The periodic form."""
    if length == 1:
        return np.ones(1)
    if kind is WindowType.KAISER:
        return np.kaiser(length + 1, 12.0)[:-1]
    symmetric: Array = getattr(np, "hanning" if kind is WindowType.HANN else kind)(length + 1)
    return symmetric[:-1]


def _frames(signal: Array, length: int, margin: int, mode: Any) -> Array:
    """Every run of `length` along the last axis, after padding both ends."""
    padded = np.pad(signal, [(0, 0)] * (signal.ndim - 1) + [(margin, margin)], str(mode))  # type: ignore[call-overload]
    if padded.shape[-1] < length:
        raise RuntimeError(f"a frame of {length} is longer than the signal of {padded.shape[-1]}")
    return np.lib.stride_tricks.sliding_window_view(padded, length, -1)


class Spectrogram:
    """(..., time) to (..., frequency, frame). A `power` of 0 adds an axis of (real, imaginary)."""

    def __init__(
        self,
        n_fft: int = 400,
        win_length: int | None = None,
        hop_length: int | None = None,
        pad: int = 0,
        window: WindowType = WindowType.HANN,
        power: float = 2.0,
        normalized: bool = False,
        center: bool = True,
        pad_mode: BorderType = BorderType.REFLECT,
        onesided: bool = True,
    ) -> None:
        self.n_fft, self.pad = at_least(1, n_fft, "n_fft"), at_least(0, pad, "pad")
        self.win_length = at_least(1, n_fft if win_length is None else win_length, "win_length")
        within(1, n_fft, self.win_length, "win_length")
        hop_length = self.win_length // 2 if hop_length is None else hop_length
        self.hop_length = at_least(1, hop_length, "hop_length")
        self.power, self.center, self.onesided = within(0, np.inf, power, "power"), center, onesided
        self.pad_mode = member(BorderType, pad_mode, "pad_mode")
        weights = _window(member(WindowType, window, "window"), self.win_length)
        weights = weights / np.linalg.norm(weights) if normalized else weights
        spare = n_fft - self.win_length
        self._weights = np.pad(weights, (spare // 2, spare - spare // 2))

    def __call__(self, waveform: Any) -> Array:
        signal = as_signal(waveform, 1)
        signal = np.pad(signal, [(0, 0)] * (signal.ndim - 1) + [(self.pad, self.pad)])
        frames = _frames(signal, self.n_fft, self.n_fft // 2 if self.center else 0, self.pad_mode)
        transform = np.fft.rfft if self.onesided else np.fft.fft
        bins = transform(frames[..., :: self.hop_length, :] * self._weights).swapaxes(-1, -2)
        result = np.abs(bins) ** self.power if self.power else np.stack([bins.real, bins.imag], -1)
        return np.ascontiguousarray(result, signal.dtype)


class ComplexNorm:
    """The magnitudes of (..., 2), to a power."""

    def __init__(self, power: float = 1.0) -> None:
        self.power = within(0, np.inf, power, "power")

    def __call__(self, spectrum: Any) -> Array:
        if (pairs := as_signal(spectrum, 2)).shape[-1] != 2:
            raise RuntimeError(f"ComplexNorm needs (..., 2), got shape {pairs.shape}")
        return np.asarray(np.hypot(pairs[..., 0], pairs[..., 1]) ** self.power)


# Slaney's scale is linear up to 1000 Hz, which are 15 mels, and logarithmic above.
_KNEE_HERTZ, _KNEE_MELS, _LOG_STEP = 1000, 15, np.log(6.4) / 27


def _mel_spaced(low: float, high: float, count: int, kind: MelType) -> Array:
    """Frequencies that are equally far apart in mels."""
    if kind is MelType.HTK:
        return np.geomspace(700 + low, 700 + high, count) - 700
    first, last = (
        ratio * _KNEE_MELS if ratio < 1 else _KNEE_MELS + np.log(ratio) / _LOG_STEP
        for ratio in (low / _KNEE_HERTZ, high / _KNEE_HERTZ)
    )
    mels = np.linspace(first, last, count)
    above = np.exp((mels - _KNEE_MELS) * _LOG_STEP)
    return _KNEE_HERTZ * np.where(mels < _KNEE_MELS, mels / _KNEE_MELS, above)


def melscale_fbanks(
    n_freqs: int,
    f_min: float,
    f_max: float,
    n_mels: int,
    sample_rate: int,
    norm: NormType = NormType.NONE,
    mel_type: MelType = MelType.HTK,
) -> Array:
    """Triangular filters, as (n_freqs, n_mels)."""
    if not 0 <= f_min < f_max:
        raise ValueError(f"needs 0 <= f_min < f_max, got {f_min} and {f_max}")
    highest = at_least(1, sample_rate, "sample_rate") // 2
    hertz = np.linspace(0, highest, at_least(1, n_freqs, "n_freqs"))[:, None]
    count = at_least(1, n_mels, "n_mels") + 2
    edges = _mel_spaced(f_min, f_max, count, member(MelType, mel_type, "mel_type"))
    low, peak, high = edges[:-2], edges[1:-1], edges[2:]
    filters = np.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak)).clip(0)
    if member(NormType, norm, "norm") is NormType.SLANEY:
        filters *= 2 / (high - low)
    return np.asarray(filters, np.float32)


def create_dct(n_mfcc: int, n_mels: int, norm: NormMode = NormMode.NONE) -> Array:
    """The cosine transform of type II, as (n_mels, n_mfcc)."""
    orders = np.arange(at_least(1, n_mfcc, "n_mfcc"))
    centres = np.arange(at_least(1, n_mels, "n_mels")) + 0.5
    is_orthonormal = member(NormMode, norm, "norm") is NormMode.ORTHO
    scale = np.sqrt(np.where(orders, 2, 1) / n_mels) if is_orthonormal else 2
    return np.asarray(scale * np.cos(np.pi / n_mels * np.outer(centres, orders)), np.float32)


class MelScale:
    """(..., n_stft, frame) to (..., n_mels, frame)."""

    def __init__(
        self,
        n_mels: int = 128,
        sample_rate: int = 16000,
        f_min: float = 0.0,
        f_max: float | None = None,
        n_stft: int = 201,
        norm: NormType = NormType.NONE,
        mel_type: MelType = MelType.HTK,
    ) -> None:
        self.n_mels, self.n_stft = n_mels, n_stft
        f_max = sample_rate // 2 if f_max is None else f_max
        self._filters = melscale_fbanks(n_stft, f_min, f_max, n_mels, sample_rate, norm, mel_type).T

    def __call__(self, spectrum: Any) -> Array:
        if (bins := as_signal(spectrum, 2)).shape[-2] != self.n_stft:
            raise RuntimeError(f"MelScale needs (..., {self.n_stft}, time), got shape {bins.shape}")
        return self._filters @ bins


class MelSpectrogram:
    def __init__(
        self,
        sample_rate: int = 16000,
        n_fft: int = 400,
        win_length: int | None = None,
        hop_length: int | None = None,
        f_min: float = 0.0,
        f_max: float | None = None,
        pad: int = 0,
        n_mels: int = 128,
        window: WindowType = WindowType.HANN,
        power: float = 2.0,
        normalized: bool = False,
        center: bool = True,
        pad_mode: BorderType = BorderType.REFLECT,
        onesided: bool = True,
        norm: NormType = NormType.NONE,
        mel_scale: MelType = MelType.HTK,
    ) -> None:
        self.n_mels, power = n_mels, positive(power, "power")
        self._spectrogram = Spectrogram(
            n_fft,
            win_length,
            hop_length,
            pad,
            window,
            power,
            normalized,
            center,
            pad_mode,
            onesided,
        )
        self._scale = MelScale(n_mels, sample_rate, f_min, f_max, n_fft // 2 + 1, norm, mel_scale)

    def __call__(self, waveform: Any) -> Array:
        return self._scale(self._spectrogram(waveform))


class AmplitudeToDB:
    """Nothing stays more than `top_db` below the peak of its (channel, frequency, frame)."""

    def __init__(
        self,
        stype: ScaleType = ScaleType.POWER,
        ref_value: float = 1.0,
        amin: float = 1e-10,
        top_db: float = 80.0,
    ) -> None:
        self.stype, self.top_db = member(ScaleType, stype, "stype"), positive(top_db, "top_db")
        self.ref_value, self.amin = positive(ref_value, "ref_value"), positive(amin, "amin")

    def __call__(self, spectrum: Any) -> Array:
        ratios = np.maximum(as_signal(spectrum, 2), self.amin) / max(self.amin, self.ref_value)
        levels = (10 if self.stype is ScaleType.POWER else 20) * np.log10(ratios)
        peaks = levels.max(tuple(range(levels.ndim))[-3:], keepdims=True)
        return np.asarray(np.maximum(levels, peaks - self.top_db))


class MFCC:
    """(..., time) to (..., n_mfcc, frame). `melkwargs` are those of `MelSpectrogram`."""

    def __init__(
        self,
        sample_rate: int = 16000,
        n_mfcc: int = 40,
        dct_type: int = 2,
        norm: NormMode = NormMode.ORTHO,
        log_mels: bool = False,
        melkwargs: Mapping[str, Any] | None = None,
    ) -> None:
        if dct_type != 2:
            raise ValueError(f"'dct_type' must be 2, got {dct_type}")
        self._mels, self.log_mels = MelSpectrogram(sample_rate, **(melkwargs or {})), log_mels
        within(1, self._mels.n_mels, n_mfcc, "n_mfcc")
        self._cosines = create_dct(n_mfcc, self._mels.n_mels, norm).T

    def __call__(self, waveform: Any) -> Array:
        mels = self._mels(waveform)
        return self._cosines @ (np.log(mels + 1e-6) if self.log_mels else AmplitudeToDB()(mels))


class ComputeDeltas:
    """The slope over time of a line fitted to `win_length` frames."""

    def __init__(self, win_length: int = 5, pad_mode: BorderType = BorderType.EDGE) -> None:
        self.win_length = at_least(3, win_length, "win_length")
        self.pad_mode = member(BorderType, pad_mode, "pad_mode")

    def __call__(self, spectrum: Any) -> Array:
        bins, reach = as_signal(spectrum, 2), (self.win_length - 1) // 2
        offsets = np.arange(-reach, reach + 1, dtype=bins.dtype)
        return _frames(bins, len(offsets), reach, self.pad_mode) @ (offsets / (offsets @ offsets))


def _masked(bins: Array, axis: int, start: int, width: int, value: float) -> Array:
    if start + width > bins.shape[axis]:
        raise RuntimeError(f"a mask of {width} from {start} exceeds the size {bins.shape[axis]}")
    result = bins.copy()
    np.moveaxis(result, axis, 0)[start : start + width] = value
    return result


class MaskAlongAxis:
    """Axis 1 is the frequency, and 2 the time."""

    def __init__(self, mask_start: int, mask_width: int, mask_value: float, axis: int) -> None:
        self.mask_start = at_least(0, mask_start, "mask_start")
        self.mask_width, self.mask_value = at_least(1, mask_width, "mask_width"), mask_value
        self._axis = int(within(1, 2, axis, "axis")) - 3

    def __call__(self, spectrum: Any) -> Array:
        bins = as_signal(spectrum, 2)
        return _masked(bins, self._axis, self.mask_start, self.mask_width, self.mask_value)


class _Masking(Random):
    """With `iid_masks`, each call draws the band's place, and its width up to the given one."""

    def __init__(self, axis: int, iid_masks: bool, width: int, start: int, value: float) -> None:
        self._axis, self._width, self.iid_masks = axis, width, iid_masks
        self.mask_start, self.mask_value = at_least(0, start, "mask_start"), value

    def __call__(self, spectrum: Any) -> Array:
        bins, start, width = as_signal(spectrum, 2), self.mask_start, self._width
        if width > (size := bins.shape[self._axis]):
            raise RuntimeError(f"a mask of {width} exceeds the size {size}")
        if self.iid_masks:
            width = int(self._random.integers(width + 1))
            start = int(self._random.integers(size - width + 1))
        return _masked(bins, self._axis, start, width, self.mask_value)


class FrequencyMasking(_Masking):
    def __init__(
        self,
        iid_masks: bool = False,
        freq_mask_param: int = 0,
        mask_start: int = 0,
        mask_value: float = 0.0,
    ) -> None:
        width = at_least(0, freq_mask_param, "freq_mask_param")
        super().__init__(-2, iid_masks, width, mask_start, mask_value)


class TimeMasking(_Masking):
    def __init__(
        self,
        iid_masks: bool = False,
        time_mask_param: int = 0,
        mask_start: int = 0,
        mask_value: float = 0.0,
    ) -> None:
        width = at_least(0, time_mask_param, "time_mask_param")
        super().__init__(-1, iid_masks, width, mask_start, mask_value)
