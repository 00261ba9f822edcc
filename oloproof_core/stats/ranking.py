"""How well scores rank positive cases above negative ones."""

import math

import numpy as np

from oloproof_core.stats.numerics import Bounds, Floats, root
from oloproof_core.stats.special import expit, logit, ndtri, rel_entr


class RocAuc:
    def __init__(self, positives: Floats, negatives: Floats) -> None:
        positives, negatives = np.sort(positives), np.sort(negatives)
        placements = _beaten(positives, negatives), _beaten(negatives, positives)
        self.estimate = float(placements[0].mean())
        self._pairs = min(len(positives), len(negatives))
        self.variance = 0.0
        if self._pairs > 1:
            self.variance = float(sum(each.var(ddof=1) / len(each) for each in placements))

    def hoeffding(self, tail: float, scale: float = 1) -> Bounds:
        """Valid at every size: the statistic is an average of means of independent pairs."""
        budget = -math.log(tail) / (self._pairs * scale)
        return 1 - _highest(1 - self.estimate, budget), _highest(self.estimate, budget)

    def delong(self, tail: float, scale: float = 1) -> Bounds:
        """Approximate, and undefined unless `variance` is positive."""
        error = math.sqrt(self.variance / scale) / (self.estimate * (1 - self.estimate))
        centre, reach = logit(self.estimate), -ndtri(tail) * error
        return float(expit(centre - reach)), float(expit(centre + reach))


def average_precision(positives: Floats, negatives: Floats) -> float:
    def at_or_above(scores: Floats) -> Floats:
        return (len(scores) - np.searchsorted(np.sort(scores), np.sort(positives))).astype(float)

    hits = at_or_above(positives)
    return float((hits / (hits + at_or_above(negatives))).mean())


def divergence(observed: float, true: float) -> float:
    return float(rel_entr(observed, true) + rel_entr(1 - observed, 1 - true))


def _beaten(scores: Floats, others: Floats) -> Floats:
    """The share of `others` below each score, a tie counting half."""
    below = np.searchsorted(others, scores, "left") + np.searchsorted(others, scores, "right")
    return below / (2 * len(others))


def _highest(observed: float, budget: float) -> float:
    def excess(true: float) -> tuple[float, float]:
        return divergence(observed, true) - budget, (true - observed) / (true * (1 - true))

    return root(excess, (observed + 1) / 2, (observed, 1), 1e-12) if observed < 1 else 1.0
