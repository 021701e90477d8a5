"""Intervals and ties that treat a speaker, not a clip, as the unit of evidence."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from embench.metrics import Tally
from embench.types import Array

ALPHA = 0.05
# Five speakers have 32 patterns of signs, too few to tell rows apart at 5%.
MIN_SPEAKERS = 6
_MAX_UNITS = 500
_FLIPS = 2048


@dataclass(frozen=True, eq=False)
class Units:
    """What is resampled."""

    codes: Array  # each clip's unit, from 0
    kind: str  # "speakers" or "clips"


@dataclass(frozen=True, eq=False)
class Score:
    """A score in percent, averaged over seeds, and its 95% interval."""

    value: float
    low: float
    high: float
    by_seed: Array
    shares: Array  # the jackknife's pseudo-value of each unit; their mean is `value`


def units_of(speakers: Array | None, n_clips: int) -> Units:
    """Speakers where there are enough, else clips. Very many are dealt into random groups."""
    codes, kind = np.arange(n_clips), "clips"
    if speakers is not None:
        names, by_speaker = np.unique(speakers, return_inverse=True)
        if len(names) >= MIN_SPEAKERS:
            codes, kind = by_speaker, "speakers"
    n_units = int(codes.max()) + 1
    if n_units > _MAX_UNITS:
        codes = np.random.default_rng(0).permutation(n_units)[codes] % _MAX_UNITS
    return Units(codes, kind)


def estimate(metric: Callable[[Tally], Array], counts: Tally) -> Score:
    """Score a tally of `seeds x units x classes`, leaving out one unit at a time for its error.

    The interval is Wilson's for as many independent clips as would give that error, with
    Student's quantile for the number of units. It stays within 0-100 and never has zero width.
    """
    by_seed = metric(counts.pooled())
    value, n_units = float(by_seed.mean()), counts.hits.shape[-2]
    if n_units < 2:
        return Score(value, 0.0, 100.0, by_seed, np.array([value]))
    without = metric(counts.without_each()).mean(axis=0)
    shares = value + (n_units - 1) * (without.mean() - without)
    share, variance = value / 100, shares.var(ddof=1) / n_units / 100**2
    effective = float(counts.support[0].sum())
    if variance > 1e-12 and 0 < share < 1:
        effective = min(effective, share * (1 - share) / variance)
    weight = _quantile(n_units) ** 2 / effective
    centre = (share + weight / 2) / (1 + weight)
    half = np.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    low, high = np.clip([100 * (centre - half), 100 * (centre + half)], [0, value], [value, 100])
    return Score(value, float(low), float(high), by_seed, shares)


def difference(first: Score, second: Score) -> tuple[float, float, float]:
    """`first - second` and its 95% interval, for two scores on the same clips and units."""
    gaps, gap = first.shares - second.shares, first.value - second.value
    if len(gaps) < 2:
        return gap, -100.0, 100.0
    half = _quantile(len(gaps)) * float(gaps.std(ddof=1) / np.sqrt(len(gaps)))
    return gap, max(gap - half, -100.0), min(gap + half, 100.0)


def tied_with_best(scores: list[Score]) -> Array:
    """Which rows could be the best: a set that holds the truly best one 95 times in 100.

    Each row is tested against all its rivals at once, so no leader is singled out beforehand. If
    it were as good as they are, the sign of each unit's differences would be a coin toss. It is
    dropped when its largest standardised deficit is rare among such tosses.
    """
    shares = np.stack([score.shares for score in scores], axis=1)  # units x rows
    tossed = _signs(len(shares)) @ shares
    tied = np.ones(len(scores), dtype=bool)
    for row in range(len(scores)):
        scale = np.linalg.norm(shares - shares[:, [row]], axis=0)
        rivals = scale > 1e-9
        if rivals.any():
            deficits = ((tossed[:, rivals] - tossed[:, [row]]) / scale[rivals]).max(axis=1)
            tied[row] = deficits[0] <= 0 or np.mean(deficits >= deficits[0] - 1e-9) > ALPHA
    return tied


def _signs(n_units: int) -> Array:
    """Every pattern of signs, or a seeded sample of them. The first changes nothing."""
    if 2**n_units <= _FLIPS:
        flips = np.arange(2**n_units)[:, None] >> np.arange(n_units) & 1
    else:
        flips = np.random.default_rng(0).integers(2, size=(_FLIPS, n_units))
        flips[0] = 0
    return 1.0 - 2.0 * flips


def _quantile(n_units: int) -> float:
    return float(stdtrit(n_units - 1, 1 - ALPHA / 2))
