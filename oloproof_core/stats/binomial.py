"""The Clopper-Pearson interval for a pass rate."""

from typing import NamedTuple

from oloproof_core.stats.numerics import Bounds
from oloproof_core.stats.special import betaincinv


class Counts(NamedTuple):
    passes: int
    failures: int
    missing: int

    def bounds(self, tail: float, scale: float = 1) -> Bounds:
        passes, failures, missing = (count * scale for count in self)
        return clopper_pearson(passes, passes + failures, missing, tail)


def clopper_pearson(passes: float, observed: float, missing: float, tail: float) -> Bounds:
    """Each bound errs with probability at most `tail`, whatever the missing cases hold."""
    total, failures = observed + missing, observed - passes
    return _lower(passes, total, tail), 1 - _lower(failures, total, tail)


def _lower(successes: float, total: float, tail: float) -> float:
    return float(betaincinv(successes, total - successes + 1, tail)) if successes else 0.0
