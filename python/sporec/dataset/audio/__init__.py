"""Transforms of waveforms, which are (..., time), and of spectra, which are (..., freq, time)."""

from sporec import _lacking, _paths
from sporec.dataset.audio._spectra import *
from sporec.dataset.audio._waveforms import *

__all__ = list(_paths.public_names(globals()))
__getattr__ = _lacking.in_module(__name__)
