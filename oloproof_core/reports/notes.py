"""What a reader should know beside the figures."""

from collections.abc import Iterator, Sequence

from oloproof_core.reports.blocks import Linked
from oloproof_core.reports.links import listed, to_case, to_slice
from oloproof_core.reports.wording import counted, dollars, duration, number
from oloproof_core.results import CacheReport, Comparison, Pushed, Result, SignOff, Spending
from oloproof_core.stats.methods import PREDICTED_RATE
from oloproof_core.vocabulary import (
    BELOW_BAR,
    NO_BASELINE,
    NO_EXPECTED,
    NOT_COMPARABLE,
    NOT_SELECTED,
    NOT_VALIDATED,
    RECALIBRATE,
    SKIPPED,
    UNTESTED,
    BaselineChoice,
    CacheCheck,
)

_WHY_IT_CALLED = {
    CacheCheck.DECISION: "Stored answers were checked on {}",
    CacheCheck.EVERY_CASE: "Under `max_failures: 0` or a comparison of quantiles, no stored "
    "answer was reused",
}
MONITORED = "samples of production"  # what a monitor's drift alarm adds up, in place of nights


def notes(result: Result) -> Iterator[str | Linked]:
    if early := result.early_stop:
        yield (
            f"Decided after {early.cases_run:,} of {counted(result.n_cases, 'case')}, "
            f"which saved {counted(early.calls_saved, 'call')}."
        )
    if any(metric.method == PREDICTED_RATE for metric in result.metrics):
        yield (
            "A baseline's verdicts served as predictions. A workspace cannot check those, and may "
            "need more cases: to have one decide, use `run --push`."
        )
    yield from _on_the_cache(result.cache)
    if result.comparison:
        yield from on_the_comparison(result.comparison)
    yield from _on_ungated_failures(result)
    if any(metric.n_groups for metric in result.metrics):
        yield "The cases are grouped: each group counts once, whatever its size."
    for metric in result.metrics:
        if metric.n_flaky:
            flaky = f"{metric.id} is flaky, passing on some replicates only:"
            yield _naming(flaky, metric.flaky_cases, metric.n_flaky)
        if metric.n_labels:
            own = number(metric.uncorrected, metric.is_rate)
            labels = counted(metric.n_labels, "blind label")
            yield f"{metric.id} is corrected by {labels}; its evaluator alone says {own}."
        if metric.assumptions:
            yield f"{metric.id} drops its missing cases, and assumes that they are like the rest."
    if result.repeated_inputs:
        is_kept = not any(metric.without_duplicates for metric in result.metrics)
        yield (
            f"Inputs repeat: {result.repeated_inputs:,} of the cases have the input of another. "
            + ("Each counts as separate evidence." if is_kept else "A PASS must hold without them.")
        )


def _on_ungated_failures(result: Result) -> Iterator[str]:
    ruled = [m for m in result.metrics if any(m.id == each.metric for each in result.decisions)]
    # A rule on every_criterion may cover any of them.
    if result.allowed and not any(metric.type == "every_criterion" for metric in ruled):
        for metric in result.metrics:
            if metric.n_failures and metric.id not in {each.id for each in ruled}:
                failures = counted(metric.n_failures, "case")
                yield f"{metric.id} failed on {failures}, but no rule in the policy reads it."


def on_the_push(pushed: Pushed, run_id: str) -> str:
    if pushed.error:
        why = " ".join(filter(None, [pushed.error, pushed.detail]))
        return f"The push failed. {why} To repeat it: `oloproof push {run_id}`"
    signed = f", signed by {pushed.signed_by}" if pushed.signed_by else ""
    reasons = f" ({', '.join(pushed.reasons)})" if pushed.reasons else ""
    changes = ", ".join(pushed.changes)
    if changes and pushed.is_pinned:
        accept = f"An Owner or Admin can accept that: `oloproof accept {run_id}`"
        changes = f" It differs from what is pinned in: {changes}. {accept}"
    elif changes:
        changes = f" Changed since the run before: {changes}."
    said = f"Pushed to {pushed.url}{signed}. The workspace says {pushed.headline}{reasons}."
    if pushed.sign_off:
        return f"{said} {on_the_sign_off(pushed.sign_off)}"
    return " ".join([said + changes, *pushed.cautions, *_on_its_block(pushed)])


def on_the_sign_off(sign_off: SignOff) -> str:
    each = (f"{by} (“{why}”)" for by, why in zip(sign_off.by, sign_off.reasons, strict=True))
    return f"It may ship all the same, because it was signed off by {' and '.join(each)}."


def _on_its_block(pushed: Pushed) -> Iterator[str]:
    if pushed.exit_code and not pushed.is_pinned:
        yield (
            "That does not bind `run --push`, because no policy is pinned for this project there "
            "(a new or renamed project has none). To pin one: `oloproof pin-policy`"
        )
    if {BELOW_BAR, UNTESTED} & set(pushed.reasons):
        yield "The run's page links to the sample that shows what its judge lacks."
    elif {NOT_VALIDATED, RECALIBRATE} & set(pushed.reasons):
        yield (
            "The workspace does not count a validation made on this machine: draw a blind sample "
            "on the run's page, for people to review."
        )
    if NOT_COMPARABLE in pushed.reasons:
        yield "An edit has dropped its baseline: push that version again, or pin a run on its page."


def on_a_local_block(result: Result) -> Iterator[str]:
    """For a run that the workspace allows and its own policy does not."""
    if result.allowed or not result.push or result.push.exit_code != 0:
        return
    yield (
        "The run is blocked all the same, because both must allow it. `oloproof push --gate` "
        "exits on the workspace's decision alone."
    )
    if any(NO_BASELINE in each.reasons for each in result.decisions):
        yield "The workspace chooses its own baseline. To have one here, add `--baseline auto`."


def on_an_earlier_block(result: Result) -> Iterator[str]:
    cache = result.cache
    if not (cache.blocked_before and result.allowed):
        return
    confirmed = f"{counted(cache.confirmation_calls, 'more call')} showed no failure either. "
    yield (
        f"An earlier run of this version, {cache.blocked_before}, was blocked. "
        + confirmed * bool(cache.confirmation_calls)
        + "If nothing has changed since, this pass may be luck."
    )


def weak_slices(result: Result) -> Iterator[Linked]:
    for each in result.weak_slices:
        is_rate = result.metric(each.metric).is_rate
        here, elsewhere = number(each.estimate, is_rate), number(each.elsewhere, is_rate)
        found = f"{each.metric} is {here} on {counted(each.n_observed, 'case')}"
        yield Linked([to_slice(each.scope), f": {found}, against {elsewhere} elsewhere."])


def narrow_evidence(result: Result) -> Iterator[str]:
    """Warnings about rules that were decided on less than half of the suite."""
    for metric in result.metrics:
        lacking = metric.exclusions.get(NO_EXPECTED, 0) + metric.exclusions.get(SKIPPED, 0)
        selected = metric.n_total - metric.exclusions.get(NOT_SELECTED, 0)
        if 2 * lacking > selected and any(d.metric == metric.id for d in result.decisions):
            yield f"{metric.id} leaves out most cases: {lacking:,} have no expected value for it."
    comparison = result.comparison
    if comparison and not comparison.unpaired and 2 * comparison.n_shared < result.n_cases:
        yield "The comparison leaves out most cases: they are new or changed since the baseline."


def ceilings_on_passes(result: Result) -> Iterator[str]:
    """A `max` on a pass rate may be meant, but it is easily taken for a limit on failures."""
    for rule in result.decisions:
        is_ceiling = rule.reasons[:1] == ("upper_bound_meets_maximum",)
        if is_ceiling and result.metric(rule.metric).is_rate:
            yield (
                f"{rule.rule_id} limits the share of cases that pass {rule.metric}, so each "
                "failure helps it. To limit the failures instead, give it a `min`."
            )


def drift_warnings(result: Result, series: str = "nights") -> Iterator[str]:
    for drift in result.drift:
        if drift.alarm:
            rule = result.decision(drift.rule_id)
            lapse = f"{rule.metric} is not {rule.requirement}"
            yield f"Drift in {rule.rule_id}: recent {series} together show that {lapse}."


def _on_the_cache(cache: CacheReport) -> Iterator[str]:
    probes = counted(cache.verification_calls, "case")
    if cache.system_changed:
        yield (
            f"The system changed under the same version, or varies: on {probes} asked again, the "
            "results differed. Stored answers were set aside and the rest executed afresh."
        )
    if cache.check in _WHY_IT_CALLED:
        yield (
            f"{_WHY_IT_CALLED[cache.check].format(probes)}, because a version that is only written "
            "in the file does not show that the system is the same. To reuse them instead, pass "
            "--system-version, or set `cache: trust` if you keep the version true."
        )
    if cache.errors_reused:
        yield (
            f"{counted(cache.errors_reused, 'error')} of an earlier run of this version stayed, "
            "since retrying only errors would flatter the system. --cache refresh asks everything."
        )
    if cache.retried:
        yield f"{counted(cache.retried, 'answer')} needed a retry, which latency leaves out."


def cost(result: Result) -> Iterator[str]:
    cache = result.cache
    if result.is_imported:
        yield f"{counted(cache.executed, 'result')} imported; no call was made."
        return
    probes = counted(cache.verification_calls, "case")
    # A check's calls are made too, though their answers may not be part of the run.
    checked_with = cache.verification_calls + cache.confirmation_calls
    executed = max(cache.executed, min(result.spending.system_calls, cache.executed + checked_with))
    usage = f"{counted(executed, 'call')} executed; {counted(cache.reused, 'answer')} reused"
    if cache.oldest_reused_at:
        age = duration((result.started_at - cache.oldest_reused_at).total_seconds())
        checked = f"after asking {probes} again" if cache.verification_calls else "unchecked"
        usage += f" {checked}; the oldest is {age} old"
    # Only recorded answers come without calls. A run that was killed may not have counted its own.
    elif cache.executed and not (result.spending.system_calls or result.stop or result.is_hosted):
        usage = f"{counted(cache.executed, 'recorded answer')} read; the system was not called"
    yield f"{usage}."
    yield from _on_spending(result.spending)


def _on_spending(spent: Spending) -> Iterator[str]:
    if spent.judge_calls or spent.input_tokens or spent.output_tokens:
        calls = f"{spent.system_calls:,} system and {counted(spent.judge_calls, 'judge call')}"
        parts = [calls, f"{spent.input_tokens:,} tokens in and {spent.output_tokens:,} out"]
        if spent.usd or not spent.unpriced_calls:
            unpriced = f" and {counted(spent.unpriced_calls, 'call')} of unknown cost"
            parts.append(dollars(spent.usd) + unpriced * bool(spent.unpriced_calls))
        yield f"Spent: {'; '.join(parts)}."


def on_being_unpaired(comparison: Comparison) -> Iterator[str]:
    if comparison.unpaired:
        yield (
            "An unpaired comparison assumes that both runs are independent random samples of the "
            "same kind of cases. If one run's cases are easier, that reads as a better system."
        )


def on_the_order(result: Result) -> Iterator[str]:
    """`compare OLD NEW` gates the old run, and so can exit 0 however bad the new one is."""
    comparison = result.comparison
    if not comparison or comparison.baseline_choice is not BaselineChoice.COMPARED:
        return
    if comparison.baseline_started_at and comparison.baseline_started_at > result.started_at:
        yield (
            "The baseline is newer than this run, and only this run is decided. To decide the "
            f"newer one, name it first: `oloproof compare {comparison.baseline_run_id} "
            f"{result.run_id}`"
        )


def on_what_differs(comparison: Comparison) -> Iterator[str]:
    """What a reader has to weigh before trusting a comparison that passed."""
    if comparison.bundle and comparison.baseline_started_at:
        yield f"{comparison.bundle} holds a run of {comparison.baseline_started_at:%Y-%m-%d}."
    if comparison.changed_rules:
        yield f"The policy differs from the baseline's in: {', '.join(comparison.changed_rules)}."
    left_out = {
        "changed since the baseline": comparison.n_changed,
        "only in the candidate": comparison.n_only_candidate,
        "only in the baseline": comparison.n_only_baseline,
    }
    parts = [f"{counted(count, 'case')} {how}" for how, count in left_out.items() if count]
    if parts and not comparison.unpaired:
        yield f"Not compared: {', '.join(parts)}."


def on_the_comparison(comparison: Comparison) -> Iterator[str | Linked]:
    if comparison.not_comparable:
        names = ", ".join(comparison.not_comparable)
        yield f"Not compared, because the baseline was not judged the same way: {names}."
    if comparison.rejudged:
        names = ", ".join(comparison.rejudged)
        yield f"The baseline's stored answers were judged again, as this run's were, on: {names}."
    if comparison.same_system:
        yield "Both runs are of the same system version."
    for each in comparison.differences:
        if each.n_regressed:
            yield _naming(f"{each.id} got worse on", each.regressed, each.n_regressed)
        if each.n_improved:
            yield _naming(f"{each.id} got better on", each.improved, each.n_improved)


def _naming(start: str, case_ids: Sequence[str], total: int) -> Linked:
    return Linked([f"{start} ", *listed(map(to_case, case_ids), total), "."])
