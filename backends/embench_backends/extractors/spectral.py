"""MFCC and the 3-D log-Mel spectrogram, equal to librosa's."""

from typing import Self

import numpy as np
import pydantic

from embench.plugin import Encoder, Extractor, Settings
from embench.types import Array
from embench_backends.extractors.mel import mel_decibels

_RATE = Extractor.sample_rate
_LIBROSA = "McFee et al. (2015). librosa: Audio and music signal analysis in Python. SciPy."


class SpectrumSettings(Settings):
    """The defaults are librosa's. Lengths are in samples at 16 kHz."""

    bands: int = pydantic.Field(128, ge=1, le=512)
    window: int = pydantic.Field(2048, ge=32, le=8192)
    hop: int = pydantic.Field(512, ge=16, le=8192)

    def decibels(self, wave: Array) -> Array:
        return mel_decibels(wave, _RATE, self.window, self.hop, self.bands)


class MfccSettings(SpectrumSettings):
    coefficients: int = pydantic.Field(40, ge=1)

    @pydantic.model_validator(mode="after")
    def _fit_the_bands(self) -> Self:
        if self.coefficients > self.bands:
            raise ValueError("there cannot be more coefficients than bands")
        return self


class LogMelSettings(SpectrumSettings):
    bands: int = pydantic.Field(40, ge=1, le=512)
    window: int = pydantic.Field(400, ge=32, le=8192)
    hop: int = pydantic.Field(160, ge=16, le=8192)
    reach: int = pydantic.Field(
        2, ge=1, le=50
    )  # a delta is the slope over this many frames each way


class Mfcc(Extractor):
    """40 mel-frequency cepstral coefficients, as librosa computes them."""

    settings: MfccSettings
    citation = _LIBROSA

    def load(self) -> Encoder:
        return _MfccEncoder(self.settings)


class LogMel3d(Extractor):
    """40 log-Mel bands with their deltas and delta-deltas."""

    settings: LogMelSettings
    citation = _LIBROSA

    def load(self) -> Encoder:
        return _LogMelEncoder(self.settings)


class _MfccEncoder(Encoder):
    def __init__(self, settings: MfccSettings) -> None:
        self.settings = settings
        bands = settings.bands
        angles = np.outer(np.arange(bands) + 0.5, np.arange(settings.coefficients)) * np.pi / bands
        cosines = np.cos(angles)
        self.dct = (cosines / np.linalg.norm(cosines, axis=0)).astype(np.float32)

    def layers(self, wave: Array) -> Array:
        return (self.settings.decibels(wave) @ self.dct)[None]


class _LogMelEncoder(Encoder):
    def __init__(self, settings: LogMelSettings) -> None:
        self.settings = settings

    def layers(self, wave: Array) -> Array:
        static = self.settings.decibels(wave)
        delta = self._slope(static)
        return np.concatenate([static, delta, self._slope(delta)], axis=1)[None]

    def _slope(self, frames: Array) -> Array:
        reach = self.settings.reach
        offsets = np.arange(-reach, reach + 1, dtype=np.float32)
        padded = np.pad(frames, ((reach, reach), (0, 0)), mode="edge")
        windows = np.lib.stride_tricks.sliding_window_view(padded, len(offsets), axis=0)
        return windows @ (offsets / np.square(offsets).sum())
