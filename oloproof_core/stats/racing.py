"""A paired test that stays valid however often it is made, for dropping a sweep's variants."""

import numpy as np

from oloproof_core.stats.numerics import Floats
from oloproof_core.stats.special import logsumexp

GROWTH = 1.15  # the test pays nothing for a look, so they come often

STAKES = np.arange(1, 10) / 10


def is_shown_ahead(gains: Floats, chance: float) -> bool:
    """Whether paired differences, each in [-1, 1], show that their mean is above 0.

    It bets a share of its wealth on each difference, and averages over several shares. If the mean
    is not above 0 the bets are at best fair, so by Ville's inequality the wealth ever reaches
    1 / `chance` with at most that chance. On passes and failures it is a sequential sign test.
    """
    values, counts = np.unique(gains, return_counts=True)
    log_wealth = np.log1p(np.outer(STAKES, values)) @ counts
    return bool(logsumexp(log_wealth) - np.log(len(STAKES)) >= -np.log(chance))
