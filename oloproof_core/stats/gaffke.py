"""Gaffke's interval for the mean of bounded values, valid at every sample size.

With the values scaled to [0, 1] and one 0 appended, the lower bound is the `tail` quantile of their
mean under flat Dirichlet weights. That mean is below m when Σ Gⱼ(vⱼ - m) is below 0, where each
distinct value vⱼ has a Gamma(countⱼ) weight, so its distribution comes from inverting a transform.
"""

import math
from functools import lru_cache, partial

import numpy as np

from oloproof_core.stats.numerics import Bounds, Floats, root
from oloproof_core.stats.special import betaincinv, ndtri

_STEP, _REACH = 0.3, 9.0  # of the quadrature, in standard deviations
_BINS = 128


class Gaffke:
    """`low` and `high` are each value at its worst and best; they differ where one is missing."""

    def __init__(self, low: Floats, high: Floats, ends: Bounds) -> None:
        self._start, self._end = ends
        self._width = self._end - self._start
        self._from_below = _tally((low - self._start) / self._width)
        self._from_above = _tally((self._end - high) / self._width)

    def bounds(self, tail: float, scale: float = 1) -> Bounds:
        """`scale` imagines so many times the sample, with the same values."""
        below, above = (
            _lower(tuple(values.tolist()), tuple((counts * scale).tolist()), tail) * self._width
            for values, counts in (self._from_below, self._from_above)
        )
        return self._start + below, self._end - above


def _tally(values: Floats) -> tuple[Floats, Floats]:
    """Distinct values, starting with 0, and their counts."""
    distinct, counts = np.unique(np.append(values.clip(0, 1).round(14), 0), return_counts=True)
    weights = counts.astype(float)
    weights[0] -= 1
    if len(distinct) <= 4 * _BINS:
        return distinct, weights
    nodes, node_weights = _condense(distinct[1:], weights[1:])
    return np.append(0, nodes), np.append(weights[0], node_weights)


def _condense(values: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """Two points for each narrow bin, with its count, mean, variance and skew."""
    by_width = np.searchsorted(values, np.linspace(0, values[-1], _BINS, endpoint=False))
    by_rank = np.linspace(0, len(values), _BINS, endpoint=False).astype(int)
    starts = np.union1d(by_width, by_rank)
    total = np.add.reduceat(counts, starts)
    mean = np.add.reduceat(counts * values, starts) / total
    offset = values - np.repeat(mean, np.diff(starts, append=len(values)))
    variance = np.add.reduceat(counts * offset**2, starts) / total + 1e-36
    lean = np.add.reduceat(counts * offset**2 * offset, starts) / total / variance / 2
    spread = np.sqrt(lean**2 + variance)
    upper_share = (1 - lean / spread) / 2
    nodes = np.concatenate([mean + lean - spread, mean + lean + spread]).clip(0, 1)
    return nodes, np.concatenate([total * (1 - upper_share), total * upper_share])


@lru_cache(2048)  # a rule and a report ask for the same bound, and runs of passes and fails recur
def _lower(distinct: tuple[float, ...], tallied: tuple[float, ...], tail: float) -> float:
    values, counts = np.array(distinct), np.array(tallied)
    top = float(values.max())
    if not top:
        return 0.0
    values, counts = values / top, np.append(counts[0] + 1, counts[1:])
    total = counts.sum()
    mean = counts @ values / total
    # The beta distribution with the same mean and variance: exact for two values, else a start.
    size = mean * (1 - mean) * (total + 1) / (counts @ (values - mean) ** 2 / total) - 1
    bound = float(betaincinv(mean * size, (1 - mean) * size, tail))
    if len(values) > 2:
        excess = partial(_excess_in_sigmas, values, counts, float(ndtri(tail)))
        bound = root(excess, max(bound, 1e-12), (0, 1), close_enough=1e-4)
    return bound * top


def _excess_in_sigmas(values: Floats, counts: Floats, target: float, m: float) -> Bounds:
    # On this scale the distribution function is nearly a line, so Newton's method needs few steps.
    chance, density = _distribution(values - m, counts)
    z = float(ndtri(min(max(chance, 1e-300), 1 - 1e-15)))
    return z - target, density * math.sqrt(2 * math.pi) * math.exp(z * z / 2)


def _distribution(offsets: Floats, counts: Floats) -> tuple[float, float]:
    """P(Σ Gⱼuⱼ ≤ 0) and its slope in m: the integral of exp(K(s)) / 2πi through the saddle.

    K(s) = -Σ cⱼ log(1 - s uⱼ) - log(-s). Along the path where K = K(saddle) - t²/2 the integrand
    is a bell curve in t that never oscillates, whatever the sample, so a few dozen points do.
    """

    def slope_and_curve(s: float) -> tuple[float, float]:
        tilted = offsets / (1 - s * offsets)
        return float(counts @ tilted) - 1 / s, float(counts @ tilted**2) + 1 / s**2

    def gradient_in_sigmas(s: float) -> tuple[float, float]:
        slope, curve = slope_and_curve(s)
        return slope / math.sqrt(curve), math.sqrt(curve)

    edge = 1 / offsets.min()
    start = max(edge / 2, -2 / math.sqrt(counts @ offsets**2))
    saddle = root(gradient_in_sigmas, start, (edge, 0), close_enough=1e-7)
    height = -(counts @ np.log1p(-saddle * offsets)) - math.log(-saddle)
    # Relative to the saddle, with the pole at 0 as one more term.
    tilted, weights = np.append(offsets / (1 - saddle * offsets), -1 / saddle), np.append(counts, 1)
    size = weights.sum()
    away, heading = 0j, 1j / math.sqrt(weights @ tilted**2)
    chance, density = heading / 2, -saddle * size * heading / 2
    for t in np.arange(_STEP, _REACH, _STEP).tolist():
        away, slope = _descend(tilted, weights, away + _STEP * heading, -t * t / 2)
        heading = -t / slope
        s, term = saddle + away, math.exp(-t * t / 2) * heading
        chance, density = chance + term, density - s * (size + s * slope) * term
        if abs(term) < 1e-9 * abs(chance):
            break
    factor = math.exp(height) * _STEP / math.pi
    return factor * chance.imag, factor * density.imag


def _descend(
    tilted: Floats, weights: Floats, away: complex, drop: float
) -> tuple[complex, complex]:
    """The point near `away` where K has dropped so far, and K's slope there."""
    away = complex(away.real, abs(away.imag))
    for _ in range(100):
        # K is one-to-one above the real axis, so any solution there is the right one.
        gaps = 1 - away * tilted
        miss = complex(-(weights * np.log(gaps)).sum()) - drop
        slope = complex((weights * tilted / gaps).sum())
        if abs(miss) < 1e-8:
            break
        step = miss / slope
        while (away - step).imag <= 0:
            step /= 2
        away -= step
    return away, slope
