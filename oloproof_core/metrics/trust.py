"""How far an evaluator's verdicts may be believed."""

from collections.abc import Iterable

import numpy as np

from oloproof_core.config.metrics import MetricSpec
from oloproof_core.config.policy import Policy
from oloproof_core.results import Agreement, Interval
from oloproof_core.runs.stored import Run
from oloproof_core.stats.binomial import clopper_pearson
from oloproof_core.stats.gaffke import Gaffke
from oloproof_core.store import judgments, labels
from oloproof_core.store.tables import StandingRow
from oloproof_core.vocabulary import BELOW_BAR, NOT_VALIDATED, RECALIBRATE, RETIRED

_CLOSE_ENOUGH = 0.25  # of a score's range: one point on a scale of 1 to 5
_CATCH_AT_LEAST = 0.5


def standing_of(run: Run, spec: MetricSpec) -> StandingRow:
    return labels.standing(run.store, run.row.project, spec.id, spec.version)


def agreement(standing: StandingRow, policy: Policy) -> Agreement | None:
    """From its validation: pairs of a label (None if skipped) and a verdict, in [0, 1]."""
    if not standing.pairs:
        return None
    truth, verdicts = np.array(standing.pairs, dtype=float).T
    known, errors = ~np.isnan(truth), verdicts - truth
    agreed, n = int((abs(errors) <= _CLOSE_ENOUGH + 1e-9).sum()), int(known.sum())
    lower, upper = clopper_pearson(agreed, n, len(truth) - n, policy.tail)
    lowest, highest = (verdicts - np.nan_to_num(truth, nan=end) for end in (1, 0))
    bias = Gaffke(lowest, highest, (-1, 1)).bounds(policy.tail)
    failures, caught = int((truth < 0.5).sum()), int(((truth < 0.5) & (verdicts < 0.5)).sum())
    return Agreement(
        n_labelled=n,
        n_skipped=len(truth) - n,
        agreement=agreed / n,
        agreement_interval=Interval(lower=lower, upper=upper),
        bias=float(errors[known].mean()),
        bias_interval=Interval(lower=bias[0], upper=bias[1]),
        meets_bars=lower >= policy.minimum_evaluator_agreement
        and max(map(abs, bias)) <= policy.maximum_evaluator_bias,
        n_failures=failures,
        n_caught=caught,
        # On a good system, a judge that passes everything agrees often and is hardly biased.
        is_blind=caught < _CATCH_AT_LEAST * failures,
    )


def doubts(run: Run, spec: MetricSpec, policy: Policy, corrected: bool = False) -> dict[str, str]:
    """Each reason code that stands between a metric and a decision, with its criterion."""
    parts = [each for each in run.criteria if each.id in (spec.sources or [spec.id])]
    return {reason: part.id for part in parts for reason in _doubts(run, part, policy, corrected)}


def _doubts(run: Run, spec: MetricSpec, policy: Policy, corrected: bool) -> Iterable[str]:
    standing = standing_of(run, spec)
    if standing.retired:
        yield RETIRED
    measured = agreement(standing, policy)
    if measured and (not measured.meets_bars or (measured.is_blind and not corrected)):
        yield BELOW_BAR
    if policy.require_validated_evaluators and not spec.deterministic:
        if not measured:
            yield NOT_VALIDATED
        elif not set(judgments.models(run.store, run.row, spec.id)) <= set(standing.models):
            yield RECALIBRATE
