"""An interval for the change in a quantile between two runs of the same cases.

For the true quantiles t of the baseline and s of the candidate, P(old ≤ t) ≥ q ≥ P(new < s). A
pair (t, s) is ruled out if too few old values are at most t, if too many new values are below s, or
if a sign test on the cases finds `new < s` more common than `old ≤ t`. The three tests share the
tail, and a bound is the largest change among the pairs that are left.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from oloproof_core.stats.numerics import Bounds, Floats
from oloproof_core.stats.quantile import ranks
from oloproof_core.stats.special import betainc

_SIGN_TEST_SHARE = 0.8  # of the tail; the other two tests halve the rest


class Side(NamedTuple):
    """One run's value on each case. A missing one is -∞ in `low` and +∞ in `high`."""

    low: Floats
    high: Floats


def difference_bounds(
    new: Side, old: Side, quantile: float, tail: float, scale: float = 1
) -> Bounds:
    """On new - old."""
    fall, rise = (
        max(after - before for after, before in _plausible(*sides, quantile, tail, scale))
        for sides in ((old.high, new.low), (new.high, old.low))
    )
    return 0 - fall, rise


def relative_bounds(new: Side, old: Side, quantile: float, tail: float, scale: float = 1) -> Bounds:
    """On new / old - 1, for values that are never negative."""
    fall, rise = (
        max(ratio(*pair) for pair in _plausible(*sides, quantile, tail, scale))
        for sides in ((old.high, new.low), (new.high, old.low))
    )
    return ratio(1, fall) - 1, rise - 1


def ratio(new: float, old: float) -> float:
    """From 0 to 0 is no change, and from 0 to more is beyond any margin."""
    if old > 0:
        return new / old
    return 1 if new == old else math.inf


def _plausible(
    new: Floats, old: Floats, quantile: float, tail: float, scale: float
) -> Iterator[tuple[float, float]]:
    """For each plausible old quantile, the highest plausible new one, and then the old one."""
    size, scaled = len(new), round(len(new) * scale)
    lowest, highest = ranks(scaled, quantile, tail * (1 - _SIGN_TEST_SHARE) / 2)
    if not (lowest and highest):
        yield math.inf, -math.inf
        return
    # The cases up to these ranks count as below each quantile.
    n_old = n_new = -(-lowest * size // scaled)
    last = -(-highest * size // scaled)
    by_new, by_old = np.argsort(new), np.argsort(old)
    below_new, below_old = np.zeros(size, bool), np.zeros(size, bool)
    below_new[by_new[:n_new]] = below_old[by_old[:n_old]] = True
    both = int((below_new & below_old).sum())
    while True:
        while n_new < last and not _outnumbers(n_new - both, n_old - both, tail, scale):
            case, n_new = by_new[n_new], n_new + 1
            below_new[case], both = True, both + int(below_old[case])
        yield float(new[by_new[n_new - 1]]), float(old[by_old[n_old - 1]])
        if n_new == last:  # a higher old quantile could only make the change smaller
            return
        case, n_old = by_old[n_old], n_old + 1
        below_old[case], both = True, both + int(below_new[case])


def _outnumbers(wins: int, losses: int, tail: float, scale: float) -> bool:
    """The exact one-sided sign test."""
    chance = betainc(wins * scale, losses * scale + 1, 0.5) if wins else 1
    return bool(chance <= tail * _SIGN_TEST_SHARE)
