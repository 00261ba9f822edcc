"""An exact interval for the difference between the pass rates of two independent samples.

Outcomes are ranked by an approximate lower bound on the difference. A pair of true rates is ruled
out if an outcome that ranks as high as the observed one is too unlikely under it, and the bound is
the least difference among the pairs that are left (Buehler's method). Only rates within each
sample's own very wide interval are searched, which costs that interval's tails (Berger and Boos).
"""

import math

import numpy as np

from oloproof_core.stats import unpaired
from oloproof_core.stats.binomial import Counts, clopper_pearson
from oloproof_core.stats.numerics import Bounds, Floats, Ints
from oloproof_core.stats.special import betaincinv, gammaln

_SEARCH_SHARE = 0.01  # of the tail, for the four ends of the two wide intervals
_GRID = 300  # rates in each; the bound is rounded outwards to them
_MOST_CASES = 500_000  # in one sample, since the tables below grow with its square root
_ROUNDING = 1e-8  # more than a sum over those tables can be off by


def difference_bounds(new: Counts, old: Counts, tail: float, scale: float = 1) -> Bounds:
    """On new - old. Each bound errs with probability at most `tail`, whatever is missing."""
    n_new, n_old = (round(sum(side) * scale) for side in (new, old))
    if max(n_new, n_old) > _MOST_CASES:
        first, second = (unpaired.Sample(sum(side), side.bounds) for side in (new, old))
        return unpaired.difference_bounds(first, second, tail, scale)

    def lower(known_in_new: int, known_in_old: int) -> float:
        in_new, in_old = round(known_in_new * scale), round(known_in_old * scale)
        return _least_sum(in_new, n_new, in_old, n_old, tail) - 1

    # The difference is the new pass rate plus the old failure rate, less 1.
    return lower(new.passes, old.failures), 0 - lower(new.failures, old.passes)


def _least_sum(x: int, n: int, y: int, m: int, tail: float) -> float:
    """A lower bound on the sum of two rates, from x in n and y in m."""
    first, second = _Binomials(x, n, tail), _Binomials(y, m, tail)
    # For each count of the first, how many counts of the second rank below what was observed.
    # The rank rises with both counts, so this is a bisection.
    observed = _rank(first, x - first.least, second, y - second.least) - 1e-12
    each = np.arange(len(first.shares))
    below, above = np.zeros_like(each), np.full_like(each, len(second.shares))
    while (is_open := below < above).any():
        middle = np.minimum((below + above) // 2, len(second.shares) - 1)
        is_below = _rank(first, each, second, middle) < observed
        below = np.where(is_open & is_below, middle + 1, below)
        above = np.where(is_open & ~is_below, middle, above)
    fewer_than = np.pad(second.chances().cumsum(axis=1), ((0, 0), (1, 0)))
    # Counts outside the tables are taken to rank high, which can only widen the interval.
    as_high = 1 - first.chances() @ fewer_than[:, below].T
    # A cell of the grid is tested at its highest rates, and counted at its lowest.
    sums = first.rates[:-1, None] + second.rates[:-1]
    is_left = as_high + _ROUNDING > tail * (1 - _SEARCH_SHARE)
    return float(sums.min(where=is_left, initial=sums.max()))


class _Binomials:
    """A grid of plausible rates for one sample, and the counts that they could give."""

    def __init__(self, count: int, size: int, tail: float) -> None:
        low, high = clopper_pearson(count, size, 0, tail * _SEARCH_SHARE / 4)
        self.rates = np.linspace(low, high, _GRID + 1)
        reach = 7 * math.sqrt(size * (self.rates * (1 - self.rates)).max()) + 10
        self.least, most = max(0, int(size * low - reach)), min(size, int(size * high + reach))
        self._counts, self._size = np.arange(self.least, most + 1), size
        self.shares = self._counts / size
        # Jeffreys' bound is only approximate, which is enough to rank by.
        bounds = betaincinv(self._counts + 0.5, size - self._counts + 0.5, tail)
        self.margins = np.maximum(self.shares - bounds, 0)

    def chances(self) -> Floats:
        """Of each count, under the highest rate of each cell of the grid."""
        counts, rest = self._counts, self._size - self._counts
        rates = self.rates[1:, None].clip(max=1 - 1e-16)
        ways = gammaln(self._size + 1) - gammaln(counts + 1) - gammaln(rest + 1)
        return np.asarray(np.exp(ways + counts * np.log(rates) + rest * np.log1p(-rates)))


def _rank(first: _Binomials, i: Ints | int, second: _Binomials, j: Ints | int) -> Floats:
    """Newcombe's way to join two bounds: their margins are added as squares."""
    margin = np.hypot(first.margins[i], second.margins[j])
    return np.asarray(first.shares[i] + second.shares[j] - margin)
