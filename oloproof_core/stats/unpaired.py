"""An interval for the difference between two independent samples, from each one's own bounds.

Each sample's bound is wrong at level p with probability at most p, independently of the other's.
So there is a list of pairs of levels such that, but for a chance of `tail`, both bounds are right
at one of the pairs. The bound on the difference is the weakest that any pair gives.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from oloproof_core.stats.numerics import Bounds, Floats
from oloproof_core.stats.paired_quantiles import ratio
from oloproof_core.stats.special import gammaincc

# The sum of the two gamma shapes. At 2, samples of one size are combined as in Fisher's method.
# More would suit samples that are equally spread out, and less those of which one is constant.
_SHAPES = 2
_PAIRS = 16  # each costs a bound on both samples, and 64 would narrow the interval by only 2%


class Sample(NamedTuple):
    size: int  # in cases or groups
    bounds: Callable[[float, float], Bounds]  # takes a tail and a sample size factor


def difference_bounds(new: Sample, old: Sample, tail: float, scale: float = 1) -> Bounds:
    """On new - old."""
    pairs = list(_bounds_at_each_pair(new, old, tail, scale))
    return min(a[0] - b[1] for a, b in pairs), max(a[1] - b[0] for a, b in pairs)


def relative_bounds(new: Sample, old: Sample, tail: float, scale: float = 1) -> Bounds:
    """On new / old - 1, for values that are never negative."""
    pairs = list(_bounds_at_each_pair(new, old, tail, scale))
    fall, rise = max(ratio(b[1], a[0]) for a, b in pairs), max(ratio(a[1], b[0]) for a, b in pairs)
    return ratio(1, fall) - 1, rise - 1


def _bounds_at_each_pair(
    new: Sample, old: Sample, tail: float, scale: float
) -> Iterator[tuple[Bounds, Bounds]]:
    for in_new, in_old in levels(new.size, old.size, tail):
        yield new.bounds(in_new, scale), old.bounds(in_old, scale)


@lru_cache(maxsize=256)
def levels(n_new: int, n_old: int, tail: float) -> tuple[tuple[float, float], ...]:
    """Pairs along the edge of Lancaster's test, which adds p-values on the scale of a gamma.

    The smaller sample is the less certain, so it gets the larger shape and more of the tail.
    """
    share = n_old / (n_new + n_old)
    steps = (np.arange(_PAIRS) + 0.5) / _PAIRS

    def at(total: float) -> tuple[Floats, Floats]:
        return (
            gammaincc(_SHAPES * share, total * steps),
            gammaincc(_SHAPES * (1 - share), total * (1 - steps)),
        )

    too_low, enough = 0.0, 100.0
    for _ in range(40):
        middle = (too_low + enough) / 2
        in_new, in_old = at(middle)
        # The chance that two independent uniform p-values are above no pair.
        miss = in_new[-1] - np.diff(in_new, prepend=1) @ in_old
        too_low, enough = (middle, enough) if miss > tail else (too_low, middle)
    in_new, in_old = at(enough)
    return tuple(zip(in_new.tolist(), in_old.tolist(), strict=True))
