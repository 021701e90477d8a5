"""Mel spectra as librosa defines them. Its own first call spends twenty seconds compiling."""

from functools import cache

import numpy as np
from scipy import fft, sparse

from embench.types import Array

_HZ_PER_MEL = 200 / 3  # Slaney's scale is linear up to 1 kHz and logarithmic above
_KNEE_MEL = 15.0
_LOG_STEP = np.log(6.4) / 27


@cache
def mel_filters(rate: int, n_fft: int, bands: int) -> Array:
    """`frequencies x bands`: triangles of equal area. `rate` is 2 kHz or more."""
    mels = np.linspace(0, _KNEE_MEL + np.log(rate / 2000) / _LOG_STEP, bands + 2)
    edges = np.where(
        mels < _KNEE_MEL, mels * _HZ_PER_MEL, 1000 * np.exp(_LOG_STEP * (mels - _KNEE_MEL))
    )
    hertz = np.fft.rfftfreq(n_fft, 1 / rate)[:, None]
    low, peak, high = edges[:-2], edges[1:-1], edges[2:]
    triangles = np.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak))
    return (triangles.clip(min=0) * 2 / (high - low)).astype(np.float32)


@cache
def _sparse_filters(rate: int, n_fft: int, bands: int) -> sparse.csr_array:
    """A dense product this small would spend its time waking BLAS threads."""
    return sparse.csr_array(mel_filters(rate, n_fft, bands).T)


def mel_decibels(wave: Array, rate: int, n_fft: int, hop: int, bands: int) -> Array:
    """`frames x bands`: librosa's `power_to_db(melspectrogram(...))`."""
    window = np.hanning(n_fft + 1)[:-1].astype(np.float32)
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(wave, n_fft // 2), n_fft)[::hop]
    spectrum = fft.rfft(frames * window, overwrite_x=True)
    power = spectrum.real**2 + spectrum.imag**2
    decibels = 10 * np.log10(np.maximum((_sparse_filters(rate, n_fft, bands) @ power.T).T, 1e-10))
    return np.maximum(decibels, decibels.max() - 80)
