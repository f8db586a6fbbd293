"""Names for audio.txt."""

import importlib

import numpy as np

from compatibility.cases.dataset import ds, rows  # noqa: F401

audio = importlib.import_module(f"{ds.__name__}.audio")
Border, Window = audio.BorderType, audio.WindowType


def wave(*shape, dtype="float32"):
    return np.random.RandomState(7).uniform(-1, 1, shape).astype(dtype)


def power(*shape, dtype="float32"):
    """Over many decibels."""
    return (10 ** (3 * wave(*shape) - 2)).astype(dtype)


def mel_settings():
    return {
        "n_fft": 16,
        "win_length": 12,
        "hop_length": 8,
        "f_min": 0.0,
        "f_max": 4000.0,
        "pad": 0,
        "n_mels": 4,
        "window": Window.HANN,
        "power": 2.0,
        "normalized": False,
        "center": True,
        "pad_mode": Border.REFLECT,
        "onesided": True,
        "norm": audio.NormType.NONE,
        "mel_scale": audio.MelType.HTK,
    }


def masked_widths(masking, axis):
    """Those of many draws. Each mask must cover the other axis."""
    draws = [masking(np.ones((6, 6), "float32")) for _ in range(200)]
    return sorted({int((draw == 0).all(axis).sum()) for draw in draws})
