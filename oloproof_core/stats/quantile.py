"""An interval for a quantile, from order statistics."""

import math
from bisect import bisect_right

from oloproof_core.stats.numerics import Bounds, Floats
from oloproof_core.stats.special import bdtr


def ranks(n: int, quantile: float, tail: float) -> tuple[int | None, int | None]:
    """The 1-based ranks of the bounds. None where the sample is too small to give one."""

    def from_the_end(share: float) -> int:
        return bisect_right(range(n), tail, key=lambda below: float(bdtr(below, n, share)))

    lower, from_top = from_the_end(quantile), from_the_end(1 - quantile)
    return lower or None, n + 1 - from_top if from_top else None


def bounds(low: Floats, high: Floats, quantile: float, tail: float, scale: float = 1) -> Bounds:
    """`low` and `high` are sorted, with missing values at -∞ in one and +∞ in the other."""
    n = round(len(low) * scale)
    lower, upper = ranks(n, quantile, tail)

    def at(values: Floats, rank: int) -> float:
        return float(values[-(-rank * len(values) // n) - 1])

    return at(low, lower) if lower else -math.inf, at(high, upper) if upper else math.inf
