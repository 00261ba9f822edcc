"""What to do about a result."""

from collections.abc import Iterator

from oloproof_core.reports.blocks import Notes, Toned, View
from oloproof_core.reports.wording import counted, duration, remedy
from oloproof_core.results import Plan, Result
from oloproof_core.vocabulary import DecisionState, StopReason

_FOR_REASON = {
    "missing_cases": "the missing cases alone could put it on either side of the bar.",
    "on_the_bar": "the estimate sits on the bar.",
    "missing_could_change_outcome": "the cases without a verdict could be failures.",
    "missingness_exceeds_policy": "more cases are missing than `max_missing_fraction` allows.",
    "missingness_unbounded": "its method drops missing cases; say how many you accept with "
    "`max_missing_fraction`.",
    "no_observations": "no case has a verdict.",
    "interval_unavailable": "a ranking needs both positive and negative cases.",
    "insufficient_clusters": "there are fewer groups than `min_clusters`.",
    "insufficient_support": "there are fewer cases than `min_support` or `min_slice_support`.",
    "no_baseline": "there is no baseline to compare with. Pass `--baseline RUN`.",
    "baseline_not_comparable": "the baseline was judged by another version of the evaluator. Run "
    "the baseline's system again, and compare with that run.",
    "evaluator_not_validated": "its evaluator is not validated. If the function always gives the "
    "same verdict for the same answer, set `deterministic: true` on it.",
    "policy_requires_review": "the policy asks a person to decide.",
    "unsupported_method": "no interval is admitted for this, so a person decides.",
    "unsupported_dependence_structure": "its method cannot model how these cases depend on each "
    "other, so a person decides.",
}


def advice_for(reason: str) -> str:
    return _FOR_REASON.get(reason, reason)


def next_steps(result: Result) -> Iterator[str]:
    if result.stop:
        chosen = result.stop.reason in (StopReason.CANCELLED, StopReason.DEADLINE)
        start = "Run" if chosen else "Fix the cause above and run"
        yield f"{start} `oloproof run` again: the answers so far are kept and will be reused."
    yield from (f"{plan.rule_id}: {_outlook(plan, result)}" for plan in result.plans)
    for decision in result.decisions:
        if decision.state is DecisionState.MANUAL_REVIEW:
            yield from (f"{decision.rule_id}: {advice_for(reason)}" for reason in decision.reasons)
    for cause in dict.fromkeys(group.cause for group in result.errors):
        if advice := remedy(cause):
            yield f"{cause}: {advice}"
    if result.errors or any(metric.n_failures for metric in result.metrics):
        yield f"See the failing cases: `oloproof inspect {result.run_id} --failures`"


def plan_view(result: Result) -> View:
    if result.stop:
        return View(Toned(f"{result.run_id} is partial: finish it first", "unsure"), [], [])
    blocks = [Notes(plan.rule_id, [_outlook(plan, result), *_cost(plan)]) for plan in result.plans]
    title = f"{result.run_id}: {counted(len(blocks), 'rule')} with insufficient evidence"
    caveat = "Each figure has about even odds; the true rate may lie anywhere in its interval."
    return View(Toned(title, "plain"), [caveat] * any(p.more_cases for p in result.plans), blocks)


def _outlook(plan: Plan, result: Result) -> str:
    if plan.more_cases is None:
        return f"no number of further cases would settle it: {advice_for(plan.obstacle or '')}"
    where = " in its slice" if result.decision(plan.rule_id).scope else ""
    more = counted(plan.more_cases, "more case")
    return f"about {more}{where} would settle it as {plan.outcome}, if they go like these."


def _cost(plan: Plan) -> Iterator[str]:
    if plan.calls:
        parts = [counted(plan.calls, "system call")]
        parts += [f"{plan.tokens:,.0f} tokens"] if plan.tokens else []
        parts += [f"{duration(plan.call_seconds)} at concurrency 1"] if plan.call_seconds else []
        yield f"cost: {', '.join(parts)}."
