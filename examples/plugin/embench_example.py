"""An extractor, a head and a corpus for embench."""

import numpy as np

from embench.corpora import Recipe, audio_files
from embench.plugin import Encoder, Extractor, Head, Settings
from embench.types import Fitted, Prediction


class BandSettings(Settings):
    frame: int = 64


class Bands(Extractor):
    """Log energies of frequency bands."""

    settings: BandSettings
    min_samples = 1024

    def load(self):
        return BandEncoder(self.settings.frame)


class BandEncoder(Encoder):
    def __init__(self, frame):
        self.frame = frame

    def layers(self, wave):  # layers x frames x width
        frames = wave[: len(wave) // self.frame * self.frame].reshape(1, -1, self.frame)
        return np.log(np.abs(np.fft.rfft(frames)) ** 2 + 1e-8)


class Centroid(Head):
    """The nearest class mean."""

    seeded = False

    def fit(self, training):
        features = np.hstack(training.inputs)
        means = [features[training.labels == k].mean(axis=0) for k in range(training.n_classes)]
        return Fitted({"means": np.stack(means)})

    def predict(self, fitted, inputs):
        distances = np.linalg.norm(np.hstack(inputs)[:, None] - fitted.arrays["means"], axis=2)
        weights = np.exp(distances.min(axis=1, keepdims=True) - distances)
        return Prediction(weights / weights.sum(axis=1, keepdims=True))


def read_dashed(folder):
    for path in audio_files(folder):
        speaker, label, _ = path.stem.split("-")
        yield {"path": path, "label": label, "speaker": speaker}


DASHED = Recipe("files named SPEAKER-LABEL-TAKE", read_dashed)
