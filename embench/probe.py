"""Ridge probes, which are quick enough to try every layer on every inner split."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from embench.types import Array, Fold

# Per feature, since a standardised clip's squared length is its width.
PENALTIES = (0.001, 0.01, 0.1, 0.3, 1.0, 3.0, 10.0)
_BLOCK_ROWS = 4096


def layer_scores(
    layers: Iterable[Array], labels: Array, n_classes: int, splits: Sequence[Fold]
) -> list[float]:
    """Each layer's UAR in percent, pooled over the inner splits, at its best penalty."""
    truth = labels[held_out_rows(splits)]
    scores = []
    for layer in layers:
        mean, scale = scaling(layer)
        path = held_out_scores((layer - mean) / scale, labels, n_classes, splits, PENALTIES)
        scores.append(max(uar(truth, guesses) for guesses in path.argmax(axis=-1)))
    return scores


def held_out_rows(splits: Sequence[Fold]) -> Array:
    return np.concatenate([split.test for split in splits])


def class_weights(labels: Array) -> Array:
    """A weight for each clip, 1 on average, that makes every class present count the same."""
    counts = np.bincount(labels)
    return len(labels) / (np.count_nonzero(counts) * counts[labels])


def uar(labels: Array, guesses: Array) -> float:
    return 100 * float(np.average(labels == guesses, weights=class_weights(labels)))


def scaling(features: Array) -> tuple[Array, Array]:
    """Each feature's mean and standard deviation. One that does not vary is scaled to zero."""
    mean = features.mean(axis=0, dtype=np.float64).astype(np.float32)
    squares = sum(np.square(block - mean, dtype=np.float64).sum(0) for block in _blocks(features))
    deviation = np.sqrt(squares / len(features))
    varies = deviation > 1e-6 * np.abs(mean)  # by more than rounding
    return mean, np.where(varies, deviation, np.finfo(np.float32).max).astype(np.float32)


def held_out_scores(
    features: Array,
    labels: Array,
    n_classes: int,
    splits: Sequence[Fold],
    penalties: Sequence[float],
) -> Array:
    """`penalties x held_out_rows x classes`, from class-balanced ridge regression on each split.

    The products of the features are taken once for all splits, over clips or over features,
    whichever are fewer. A constant feature, as long as all others together, is the intercept.
    """
    n_clips, width = features.shape
    root = np.sqrt(class_weights(labels))[:, None]
    targets = root * (np.eye(n_classes)[labels] - 1 / n_classes)
    design = np.empty((n_clips, width + 1), np.float32)
    design[:, :width], design[:, width] = features / np.float32(np.sqrt(width)), 1
    design *= root
    solve = _by_clips if max(len(split.train) for split in splits) < width else _by_features
    scores = np.concatenate(list(solve(design, targets, splits, penalties)), axis=1)
    return scores / root[held_out_rows(splits)]


def _by_clips(
    design: Array, targets: Array, splits: Sequence[Fold], penalties: Sequence[float]
) -> Iterator[Array]:
    gram = _products(design.T)
    for split in splits:
        path = _ridge_path(gram[np.ix_(split.train, split.train)], targets[split.train], penalties)
        yield gram[np.ix_(split.test, split.train)] @ path


def _by_features(
    design: Array, targets: Array, splits: Sequence[Fold], penalties: Sequence[float]
) -> Iterator[Array]:
    targets = targets.astype(np.float32)
    scatter, moments = _products(design), design.T @ targets
    for split in splits:
        rest = np.setdiff1d(np.arange(len(design)), split.train)
        left_out = design[rest]
        path = _ridge_path(
            scatter - _products(left_out), moments - left_out.T @ targets[rest], penalties
        )
        yield design[split.test] @ path.astype(np.float32)


def _ridge_path(products: Array, right: Array, penalties: Sequence[float]) -> Array:
    from scipy.linalg import cho_factor, cho_solve

    path = []
    for penalty in penalties:
        shifted = products.copy()
        shifted.flat[:: len(shifted) + 1] += penalty
        factor = cho_factor(shifted.T, lower=True, overwrite_a=True, check_finite=False)
        path.append(cho_solve(factor, right, check_finite=False))
    return np.stack(path)


def _products(rows: Array) -> Array:
    """`rows.T @ rows` in double precision, with no copy of all the rows."""
    total = np.zeros((rows.shape[1], rows.shape[1]))
    for block in _blocks(rows):
        double = block.astype(np.float64)
        total += double.T @ double
    return total


def _blocks(rows: Array) -> Iterator[Array]:
    return (rows[start : start + _BLOCK_ROWS] for start in range(0, len(rows), _BLOCK_ROWS))
