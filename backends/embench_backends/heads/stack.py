"""The head that uses the mean and standard deviation of every layer of every model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from embench import probe
from embench.plugin import Head
from embench.types import Array, Fitted, Prediction, Training


class Stack(Head):
    """Ridge regression on all layers at once, tuned and calibrated in the training part."""

    view = "layers"
    seeded = False
    version = 0

    def fit(self, training: Training) -> Fitted:
        from scipy.optimize import minimize_scalar
        from scipy.special import log_softmax
        from sklearn.linear_model import Ridge

        labels, n_classes = training.labels, training.n_classes
        features = _joined(training.inputs)
        mean, scale = probe.scaling(features)
        features = (features - mean) / scale
        path = probe.held_out_scores(features, labels, n_classes, training.splits, probe.PENALTIES)
        truth = labels[probe.held_out_rows(training.splits)]
        best = int(np.argmax([probe.uar(truth, guesses) for guesses in path.argmax(axis=-1)]))
        targets = np.eye(n_classes)[truth]
        sharpness = minimize_scalar(
            lambda s: -(targets * log_softmax(s * path[best], axis=1)).sum(), bounds=(0, 20)
        ).x
        model = Ridge(probe.PENALTIES[best] * features.shape[1])
        model.fit(features, np.eye(n_classes)[labels], probe.class_weights(labels))
        weight, bias = sharpness * model.coef_.T, sharpness * model.intercept_
        arrays = {"mean": mean, "scale": scale, "weight": weight, "bias": bias}
        return Fitted(arrays, weight.size + bias.size, {"penalty": probe.PENALTIES[best]})

    def predict(self, fitted: Fitted, inputs: Sequence[Any]) -> Prediction:
        from scipy.special import softmax

        arrays = fitted.arrays
        features = (_joined(inputs) - arrays["mean"]) / arrays["scale"]
        return Prediction(softmax(features @ arrays["weight"] + arrays["bias"], axis=1))


def _joined(inputs: Sequence[Array]) -> Array:
    return np.concatenate([np.reshape(layers, (len(layers), -1)) for layers in inputs], axis=1)
