"""A pass rate's interval at an interim analysis, with the error budget spent exactly.

Analyses of the same cases tend to err together, so equal shares leave much of the budget unspent.
Here each rate has its own boundaries, and a path that crosses several of them is paid for once.
"""

from functools import lru_cache
from itertools import pairwise

import numpy as np

from oloproof_core.stats.binomial import Counts, clopper_pearson
from oloproof_core.stats.numerics import Bounds, Floats, Ints
from oloproof_core.stats.special import gammaln

MOST_CASES = 5000  # past this, rounding to the grid costs about as much as exact spending gains

# The rates that are tested lie just above each thousandth, so that a bound which rules out a
# threshold is strictly past it.
_STEPS, _NUDGE = 1000, 1e-9
_AT_ONCE = 16


def bounds(counts: Counts, sizes: tuple[int, ...], tail: float) -> Bounds:
    """Over j analyses, each bound is ever wrong with a chance of at most j times `tail`.

    `sizes` has the number of cases that counted at each analysis so far, this one included.
    """
    return _lower(counts.passes, sizes, tail), 1 - _lower(counts.failures, sizes, tail)


def _lower(successes: int, sizes: tuple[int, ...], tail: float) -> float:
    """The last of an unbroken row of rates that are ruled out.

    Counts are whole, so a rate can be ruled out when a lower one is not. Stopping at the first gap
    means that a wrong bound has ruled out the one rate that is next above the truth.
    """
    # Every analysis has at least `tail` to spend, so the rates below this are ruled out.
    sure, _ = clopper_pearson(successes, sizes[-1], 0, tail)
    step = max(0, int(sure * _STEPS) - 1)
    while successes >= _boundaries(step // _AT_ONCE, sizes, tail)[step % _AT_ONCE]:
        step += 1
    return (step - 1) / _STEPS + _NUDGE if step else 0.0


@lru_cache(4096)
def _boundaries(block: int, sizes: tuple[int, ...], tail: float) -> Ints:
    """For each rate of a block, the least count that rules it out at the last analysis."""
    steps = np.arange(block * _AT_ONCE, (block + 1) * _AT_ONCE)
    rates = np.minimum(steps / _STEPS + _NUDGE, 1 - _NUDGE)
    going = np.ones((_AT_ONCE, 1))  # the chance of each count, on paths that have not yet crossed
    unspent = np.zeros((_AT_ONCE, 1))
    for before, size in pairwise((0, *sizes)):
        added = _binomial(size - before, rates)
        going = np.array([np.convolve(*pair) for pair in zip(going, added, strict=True)])
        unspent += tail
        crosses = np.cumsum(going[:, ::-1], axis=1)[:, ::-1] <= unspent
        unspent -= (going * crosses).sum(axis=1, keepdims=True)
        going[crosses] = 0
    least: Ints = np.where(steps < _STEPS, (~crosses).sum(axis=1), size + 1)
    return least


def _binomial(n: int, rates: Floats) -> Floats:
    k = np.arange(n + 1)
    ways = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
    chances: Floats = np.exp(ways + np.outer(np.log(rates), k) + np.outer(np.log1p(-rates), n - k))
    return chances
