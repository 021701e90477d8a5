"""The guard: which stages of a model may run in lower precision."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from embench.types import Array
from embench_backends.extractors.voices import voice

if TYPE_CHECKING:
    from embench_backends.extractors.network import NetworkEncoder

GUARD_VERSION = 1
_LIMIT = 0.02


@dataclass(frozen=True)
class Plan:
    """Matrix products run in `precision`, except in the stages that are kept in fp32."""

    precision: str
    kept: tuple[int, ...] = ()

    def of_stage(self, stage: int) -> str:
        return "fp32" if stage in self.kept else self.precision

    def __str__(self) -> str:
        kept = f", fp32 in stages {' '.join(map(str, self.kept))}" if self.kept else ""
        return self.precision + kept


EXACT = Plan("fp32")


def error_over_spread(found: Array, exact: Array) -> Array:
    """For each layer of `clips x layers x width`, the error as a share of how far clips differ.

    Both are root mean squares of distances: from the exact embedding, and from the clips' mean.
    """
    error = np.square(found - exact, dtype=float).sum(axis=(0, 2))
    spread = np.square(exact - exact.mean(axis=0), dtype=float).sum(axis=(0, 2))
    return np.sqrt(error / np.maximum(spread, np.finfo(float).tiny))


def guarded_plan(encoder: NetworkEncoder, precision: str) -> Plan:
    """Keep more and more stages in fp32, until every layer passes on generated voices."""
    waves = [voice(seed, 1.5) for seed in range(8)]

    def means(plan: Plan) -> Array:
        encoder.follow(plan)
        return encoder.pooled(waves)[:, :, 0]

    exact = means(EXACT)
    stages = len(encoder.network.stages())
    kept: set[int] = set()
    while len(kept) < stages:
        plan = Plan(precision, tuple(sorted(kept)))
        failing = np.flatnonzero(~(error_over_spread(means(plan), exact) < _LIMIT))
        if not len(failing):
            return plan
        kept.add(max(set(range(min(failing[0] + 1, stages))) - kept))
    return EXACT
