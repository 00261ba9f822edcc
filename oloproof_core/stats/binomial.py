"""The Clopper-Pearson interval for a pass rate."""

from scipy.special import betaincinv

METHOD = "clopper_pearson/1"


def clopper_pearson(passes: int, observed: int, missing: int, tail: float) -> tuple[float, float]:
    """Each bound errs with probability at most `tail`, whatever the missing cases hold."""
    total, failures = observed + missing, observed - passes
    return _lower(passes, total, tail), 1 - _lower(failures, total, tail)


def _lower(successes: int, total: int, tail: float) -> float:
    return float(betaincinv(successes, total - successes + 1, tail)) if successes else 0.0
