"""Finding the slices that do worse than the rest, among many that only seem to."""

import math
from collections.abc import Sequence

import numpy as np

from oloproof_core.stats.numerics import Floats
from oloproof_core.stats.ranking import divergence
from oloproof_core.stats.special import gammaln


def chance_this_low(inside: Floats, n_all: int, sum_all: float, binary: bool) -> float:
    """How often as many values, drawn at random from them all, would sum to as little."""
    n, total = len(inside), float(inside.sum())
    if not n or total / n >= sum_all / n_all:
        return 1.0
    if not binary:  # Hoeffding's bound, which holds without replacement too
        return math.exp(-n * divergence(total / n, sum_all / n_all))
    passes = np.arange(max(0, n - (n_all - sum_all)), total + 1)
    ways = log_choose(sum_all, passes) + log_choose(n_all - sum_all, n - passes)
    return float(np.exp(ways - log_choose(n_all, n)).sum())


def discoveries(chances: Sequence[float], rate: float) -> list[int]:
    """Benjamini-Yekutieli: the false discovery rate holds however the slices overlap."""
    order = sorted(range(len(chances)), key=chances.__getitem__)
    penalty = len(order) * sum(1 / rank for rank in range(1, len(order) + 1))
    passing = [k for k, index in enumerate(order, 1) if chances[index] * penalty <= rate * k]
    return order[: max(passing, default=0)]


def log_choose(n: float, k: Floats | float) -> Floats:
    return np.asarray(gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1))
