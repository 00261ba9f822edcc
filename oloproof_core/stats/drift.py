"""A weighted Shiryaev-Roberts e-detector, for a mean that falls below a floor in some run."""

import math
from typing import NamedTuple, Self

import numpy as np

from oloproof_core.stats.numerics import Floats
from oloproof_core.stats.special import logsumexp

BETS = 0.9 / 1.5 ** np.arange(10)


class Detector(NamedTuple):
    nights: int = 0
    log_wealth: tuple[float, ...] = ()  # for each bet; empty when there is none

    def after(self, values: Floats, floor: float) -> Self:
        """`values` lie in [0, 1], with the missing ones at 1."""
        night = self.nights + 1
        distinct, counts = np.unique(values, return_counts=True)
        odds = (1 - distinct) / (1 - floor)
        growth = np.log1p(BETS[:, None] * (odds - 1)) @ counts
        # The stakes add up to 1 over all runs, which is what bounds the chance of ever erring.
        stake = -math.log(night * (night + 1))
        wealth = np.logaddexp(self.log_wealth or -np.inf, stake) + growth
        return self._replace(nights=night, log_wealth=tuple(wealth.tolist()))

    def alarms(self, tail: float) -> bool:
        return bool(self.log_wealth and logsumexp(self.log_wealth) >= math.log(len(BETS) / tail))
