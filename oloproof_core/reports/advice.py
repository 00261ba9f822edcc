"""What to do about a result."""

from collections.abc import Iterator

from oloproof_core.reports.wording import counted, remedy
from oloproof_core.results import Decision, Result
from oloproof_core.vocabulary import StopReason

_FOR_REASON = {
    "interval_overlaps_threshold": "the interval lies on both sides of the bar. More cases "
    "would narrow it.",
    "missing_could_change_outcome": "the cases without a verdict could be failures.",
    "missingness_exceeds_policy": "more cases are missing than `max_missing_fraction` allows.",
    "no_observations": "no case has a verdict.",
    "evaluator_not_validated": "its evaluator is not validated. If the function always gives the "
    "same verdict for the same answer, set `deterministic: true` on it.",
    "policy_requires_review": "the policy asks a person to decide.",
    "unsupported_method": "no interval is admitted for scores or replicates, so a person decides.",
    "unsupported_dependence_structure": "grouped or time-ordered cases are not independent, so a "
    "person decides.",
}


def advice_for(reason: str) -> str | None:
    return _FOR_REASON.get(reason)


def next_steps(result: Result) -> Iterator[str]:
    if result.stop:
        chosen = result.stop.reason in (StopReason.CANCELLED, StopReason.DEADLINE)
        start = "Run" if chosen else "Fix the cause above and run"
        yield f"{start} `oloproof run` again: the answers so far are kept and will be reused."
    else:
        for decision in result.decisions:
            yield from _for_decision(decision, result)
    for cause in dict.fromkeys(group.cause for group in result.errors):
        if advice := remedy(cause):
            yield f"{cause}: {advice}"
    if result.errors or any(metric.n_failures for metric in result.metrics):
        yield f"See the failing cases: `oloproof inspect {result.run_id} --failures`"


def _for_decision(decision: Decision, result: Result) -> Iterator[str]:
    missing = result.metric(decision.metric).n_missing
    for reason in decision.reasons:
        if advice := advice_for(reason):
            if missing and reason == "interval_overlaps_threshold":
                advice += f" So would a verdict on the {counted(missing, 'missing case')}."
            yield f"{decision.rule_id}: {advice}"
