"""A pass rate's interval at an interim analysis, given a predicted verdict for every case.

The cases so far are a random sample of the suite, so their departures from the predictions bound
the number of passes that the whole suite would have. The interval is the widest that the whole
suite could then get. Any predictions will do, if they are fixed without regard to the order.
"""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from oloproof_core.stats.binomial import clopper_pearson
from oloproof_core.stats.numerics import Bounds, Flags
from oloproof_core.stats.racing import STAKES
from oloproof_core.stats.sequential import EARLY_SHARE

_TINY = 1e-9


class Sample(NamedTuple):
    """The cases so far, in their order. One that neither passed nor failed is missing."""

    passed: Flags
    failed: Flags
    predicted: Flags  # to pass
    n_predicted: int  # in the whole suite
    size: int  # of the suite

    def bounds(self, tail: float, scale: float = 1) -> Bounds:
        """Each bound errs with a chance of at most `tail`, over every analysis of the run.

        A `scale` gives a forecast for so many times the cases, with no guarantee.
        """
        to_fail = ~self.predicted, self.size - self.n_predicted
        turned = Sample(self.failed, self.passed, *to_fail, self.size)
        return self._lower(tail, scale), 1 - turned._lower(tail, scale)

    def _lower(self, tail: float, scale: float) -> float:
        enough, seen = (EARLY_SHARE * tail) ** (-1 / scale), int(self.passed.sum())
        totals = range(seen, seen + self.size - len(self.passed))
        least = seen + bisect_left(totals, True, key=lambda total: self.wealth(total) < enough)
        return clopper_pearson(least, self.size, 0, (1 - EARLY_SHARE) * tail)[0]

    def wealth(self, total: int) -> float:
        """The peak, from bets on over `total` passes in the suite. If not, none is favourable."""
        gains = self.passed.astype(float) - self.predicted
        left = total - self.n_predicted - (np.cumsum(gains) - gains)
        fair = np.maximum(left / (self.size - np.arange(len(gains))), _TINY - 1)
        growth = np.log1p(np.outer(STAKES, (gains - fair) / (fair + 1))).cumsum(axis=1)
        with np.errstate(over="ignore"):
            return float(np.exp(growth).mean(axis=0).max(initial=0))


def packed(predictions: Flags) -> str:
    return np.packbits(predictions).tobytes().hex()


def unpacked(text: str, size: int) -> Flags:
    return np.unpackbits(np.frombuffer(bytes.fromhex(text), np.uint8), count=size).astype(bool)
