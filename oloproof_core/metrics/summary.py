"""From per-case values to a metric."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oloproof_core.config.policy import Criterion
from oloproof_core.results import Interval, Metric
from oloproof_core.stats import binomial
from oloproof_core.vocabulary import NO_EXPECTED


class Observations(NamedTuple):
    values: NDArray[np.float64]  # case by replicate; NaN where there is no verdict
    excluded: NDArray[np.bool_]


class Design(NamedTuple):
    confidence: float
    dependent: bool  # the cases are grouped or ordered in time


def summarize(criterion: Criterion, observations: Observations, design: Design) -> Metric:
    values = observations.values[~observations.excluded]
    known = ~np.isnan(values)
    n_observed, n_excluded = int(known.all(axis=1).sum()), int(observations.excluded.sum())
    n_missing = len(values) - n_observed
    n_passed = int((values == 1).all(axis=1).sum())
    no_method = _why_no_method(criterion, values.shape[1], design)
    interval = None
    if len(values) and not no_method:
        tail = (1 - design.confidence) / 2
        lower, upper = binomial.clopper_pearson(n_passed, n_observed, n_missing, tail)
        interval = Interval(lower=lower, upper=upper)
    seen = values[known.any(axis=1)]
    return Metric(
        id=criterion.id,
        is_rate=criterion.is_rate,
        n_total=len(observations.values),
        n_eligible=len(values),
        n_observed=n_observed,
        n_missing=n_missing,
        exclusions={NO_EXPECTED: n_excluded} if n_excluded else {},
        estimate=float(np.nanmean(seen, axis=1).mean()) if len(seen) else None,
        interval=interval,
        method=None if no_method else binomial.METHOD,
        no_method=no_method,
        unvalidated=not criterion.deterministic,
        n_failures=int((values == 0).any(axis=1).sum()) if criterion.is_rate else None,
        n_possible_failures=len(values) - n_passed if criterion.is_rate else None,
    )


def _why_no_method(criterion: Criterion, replicates: int, design: Design) -> tuple[str, ...]:
    reasons = {
        "unsupported_method": not criterion.is_rate or replicates > 1,
        "unsupported_dependence_structure": design.dependent,
    }
    return tuple(reason for reason, applies in reasons.items() if applies)
