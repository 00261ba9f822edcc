"""Deciding one rule. The first tier that finds a reason decides, and lists all that it found."""

from oloproof_core.config.policy import Policy, Rule
from oloproof_core.results import Decision, Interval, Metric
from oloproof_core.vocabulary import DecisionState

PASS, FAIL = DecisionState.PASS, DecisionState.FAIL
UNSURE, REVIEW = DecisionState.INSUFFICIENT_EVIDENCE, DecisionState.MANUAL_REVIEW


def decide(rule: Rule, metric: Metric, policy: Policy) -> Decision:
    if reasons := _reasons_for_review(rule, metric):
        state = REVIEW
    elif reasons := _gaps_in_evidence(rule, metric, policy):
        state = UNSURE
    else:
        state, reason = _on_the_evidence(rule, metric)
        reasons = [reason]
    counted = rule.kind == "observed_count"
    return Decision(
        rule_id=rule.id,
        metric=metric.id,
        requirement=_requirement(rule, metric),
        state=state,
        reasons=tuple(reasons),
        estimate=metric.estimate,
        interval=None if counted else metric.interval,
        method="observed_count" if counted else metric.method,
    )


def _reasons_for_review(rule: Rule, metric: Metric) -> list[str]:
    asked = ["policy_requires_review"] if rule.requires_manual_review else []
    return asked if rule.kind == "observed_count" else [*asked, *metric.no_method]


def _gaps_in_evidence(rule: Rule, metric: Metric, policy: Policy) -> list[str]:
    missing = metric.n_missing / max(metric.n_eligible, 1)
    allowed = 1 if rule.max_missing_fraction is None else rule.max_missing_fraction
    gaps = {
        "no_observations": metric.estimate is None,
        "missingness_exceeds_policy": missing > allowed,
        "evaluator_not_validated": metric.unvalidated and policy.require_validated_evaluators,
    }
    return [reason for reason, applies in gaps.items() if applies]


def _on_the_evidence(rule: Rule, metric: Metric) -> tuple[DecisionState, str]:
    if rule.max_failures is not None:
        return _count(rule.max_failures, metric)
    if metric.interval is None:
        return UNSURE, "interval_unavailable"
    return _threshold(rule, metric.interval)


def _count(limit: int, metric: Metric) -> tuple[DecisionState, str]:
    assert metric.n_failures is not None and metric.n_possible_failures is not None
    if metric.n_failures > limit:
        return FAIL, "observed_failures_exceed_limit"
    if metric.n_possible_failures > limit:
        return UNSURE, "missing_could_change_outcome"
    return PASS, "observed_failures_within_limit"


def _threshold(rule: Rule, interval: Interval) -> tuple[DecisionState, str]:
    lower, upper = interval.ends
    if rule.min is not None and lower >= rule.min:
        return PASS, "lower_bound_meets_minimum"
    if rule.min is not None and upper < rule.min:
        return FAIL, "upper_bound_below_minimum"
    if rule.max is not None and upper <= rule.max:
        return PASS, "upper_bound_meets_maximum"
    if rule.max is not None and lower > rule.max:
        return FAIL, "lower_bound_above_maximum"
    bounded = interval.lower is not None and interval.upper is not None
    return UNSURE, "interval_overlaps_threshold" if bounded else "interval_unbounded"


def _requirement(rule: Rule, metric: Metric) -> str:
    if rule.max_failures is not None:
        return f"failures ≤ {rule.max_failures}"
    sign, bar = ("≥", rule.min) if rule.min is not None else ("≤", rule.max)
    assert bar is not None
    return f"{sign} {bar * 100:g}%" if metric.is_rate else f"{sign} {bar:g}"
