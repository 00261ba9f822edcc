"""What a reader should know beside the figures."""

from collections.abc import Iterator

from oloproof_core.reports.wording import counted, duration, number, slice_name, some_of
from oloproof_core.results import Comparison, Result

_MAX_WEAK_SLICES = 10


def notes(result: Result) -> Iterator[str]:
    if early := result.early_stop:
        yield (
            f"Decided after {early.cases_run:,} of {counted(result.n_cases, 'case')}, "
            f"which saved {counted(early.calls_saved, 'call')}."
        )
    yield from _on_the_cache(result)
    if result.comparison:
        yield from _on_the_comparison(result.comparison)
    if any(metric.n_groups for metric in result.metrics):
        yield "The cases are grouped: each group counts once, whatever its size."
    for metric in result.metrics:
        if metric.n_flaky:
            cases = some_of(metric.flaky_cases, metric.n_flaky)
            yield f"{metric.id} is flaky, passing on some replicates only: {cases}."
        if metric.assumptions:
            yield f"{metric.id} drops its missing cases, and assumes that they are like the rest."
    if result.repeated_inputs:
        yield (
            f"Inputs repeat: {result.repeated_inputs:,} of the cases have the input of another. "
            "Each counts as independent evidence; if they are not, give them one `group_id`."
        )


def weak_slices(result: Result) -> Iterator[str]:
    for each in result.weak_slices[:_MAX_WEAK_SLICES]:
        is_rate = result.metric(each.metric).is_rate
        here, elsewhere = number(each.estimate, is_rate), number(each.elsewhere, is_rate)
        found = f"{each.metric} is {here} on {counted(each.n_observed, 'case')}"
        yield f"{slice_name(each.scope)}: {found}, against {elsewhere} elsewhere."
    if (more := len(result.weak_slices) - _MAX_WEAK_SLICES) > 0:
        yield f"And {more:,} more in --json."


def drift_warnings(result: Result) -> Iterator[str]:
    for drift in result.drift:
        if drift.alarm:
            rule = result.decision(drift.rule_id)
            lapse = f"{rule.metric} is not {rule.requirement}"
            yield f"Drift in {rule.rule_id}: recent nights together show that {lapse}."


def _on_the_cache(result: Result) -> Iterator[str]:
    cache = result.cache
    probes = counted(cache.verification_calls, "case")
    if cache.system_changed:
        yield (
            f"The system changed under the same version: on {probes} asked again, the results "
            "differed. Stored answers were set aside and the suite executed afresh."
        )
    usage = f"{counted(cache.executed, 'call')} executed; {counted(cache.reused, 'answer')} reused"
    if cache.oldest_reused_at:
        age = duration((result.started_at - cache.oldest_reused_at).total_seconds())
        checked = f"after asking {probes} again" if cache.verification_calls else "unchecked"
        usage += f" {checked}; the oldest is {age} old"
    yield f"{usage}."


def _on_the_comparison(comparison: Comparison) -> Iterator[str]:
    unpaired = {
        "changed since the baseline": comparison.n_changed,
        "only in the candidate": comparison.n_only_candidate,
        "only in the baseline": comparison.n_only_baseline,
    }
    if parts := [f"{counted(count, 'case')} {how}" for how, count in unpaired.items() if count]:
        yield f"Not compared: {', '.join(parts)}."
    if comparison.not_comparable:
        names = ", ".join(comparison.not_comparable)
        yield f"Not compared, because the baseline was not judged the same way: {names}."
    if comparison.same_system:
        yield "Both runs are of the same system version."
    for each in comparison.differences:
        if each.n_regressed:
            yield f"{each.id} got worse on {some_of(each.regressed, each.n_regressed)}."
        if each.n_improved:
            yield f"{each.id} got better on {some_of(each.improved, each.n_improved)}."
