"""What to do about a result."""

import shlex
from collections.abc import Iterator

from oloproof_core.config.overrides import as_options
from oloproof_core.reports.blocks import Notes, Toned, View
from oloproof_core.reports.plain_words import failures_against, unmet
from oloproof_core.reports.wording import cost_in_words, counted, number, remedy
from oloproof_core.results import Comparison, Decision, Plan, Result
from oloproof_core.vocabulary import (
    ANSWERS_NOT_CHECKED,
    BELOW_BAR,
    DUPLICATE_CASES,
    MOSTLY_NO_EXPECTED,
    NO_BASELINE,
    NOT_COMPARABLE,
    NOT_RUN,
    NOT_VALIDATED,
    RECALIBRATE,
    UNTESTED,
    DecisionState,
    RunStatus,
)

_FINISH = (
    "It or its baseline stopped early, so the suite has such cases: run that version again with "
    "`early_stopping: false`."
)
_VALIDATE = (
    "`oloproof labels export {criterion} --run {run}`, fill in labels.csv, then "
    "`oloproof labels import labels.csv`, `oloproof evaluators validate {criterion} --run {run}` "
    "and `oloproof gate {run}`."
)
_FOR_REASON = {
    "missing_cases": "the missing cases alone could put it on either side of the bar.",
    "on_the_bar": "the estimate sits on the bar.",
    "missing_could_change_outcome": "the cases without a verdict could be failures.",
    "missingness_exceeds_policy": "more cases are missing than `max_missing_fraction` allows.",
    "missingness_unbounded": "its method drops missing cases; say how many you accept with "
    "`max_missing_fraction`.",
    "no_observations": "no case has a verdict.",
    "interval_unavailable": "a ranking needs both positive and negative cases, and an unpaired "
    "comparison needs a baseline with groups of its own.",
    "insufficient_clusters": "there are fewer groups than `min_clusters`.",
    "insufficient_support": "there are fewer cases than `min_support` or `min_slice_support`.",
    "no_baseline": "there is no baseline to compare with. Pass `--baseline auto`, which "
    "finds one once the rest of the policy has allowed a run on the default branch, or name a "
    "run or a bundle.",
    MOSTLY_NO_EXPECTED: "most cases have no expected value for it, or are skipped. Fill them in "
    "or, if that is meant, set `optional: true` on the evaluator.",
    DUPLICATE_CASES: "it passes only if cases that repeat an input count as separate evidence. "
    "Add other cases or, if they are separate, set `duplicates: keep` under `dataset`.",
    ANSWERS_NOT_CHECKED: "the run reused answers, and checked them only for its own rules. Run it "
    "again under this policy.",
    UNTESTED: "its evaluator is not yet shown to catch failures, so it cannot gate a run that has "
    "no labels. It must be seen to catch most of 10 or more. Label a run that has some, or run "
    "`oloproof evaluators validate {criterion} --known-bad FILE`.",
    "evaluator_not_validated": "its evaluator has not been measured against people's labels. Run "
    + _VALIDATE,
    "evaluator_recalibration_required": "another model answered than the validated one. Run "
    + _VALIDATE,
    "evaluator_below_policy_bar": "its evaluator is not shown to agree with the labels well "
    "enough, or misses most of the failures in a sample or a file of known-bad answers. More "
    "labels can mend the first, and only a better evaluator the second. See `oloproof evaluators "
    "list`.",
    "evaluator_retired": "its evaluator is retired, so a person decides.",
    "workspace_cannot_decide": "the workspace has no pinned policy (`oloproof pin-policy`), or "
    "cannot read what this rule needs. A rule on a slice needs `egress: [raw_inputs]`, and one "
    "on a number in the output needs `raw_outputs`.",
    "execution_not_verified": "no registered runner signed this run. Run it on one.",
    "change_not_accepted": "its suite, evaluators or metrics differ from the pinned ones. An Owner "
    "or Admin can accept the change on the run's page.",
    "ppi_not_verified": "it rests on labels that the workspace did not draw. Draw a sample for "
    "review on the run's page.",
    "policy_requires_review": "the policy asks a person to decide.",
    "unsupported_method": "no interval is admitted for this, so a person decides.",
    "unsupported_dependence_structure": "its method cannot model how these cases depend on each "
    "other, so a person decides.",
}


def advice_for(reason: str) -> str:
    return _FOR_REASON.get(reason, reason)


def next_steps(result: Result) -> Iterator[str]:
    if result.stop and result.is_imported:
        yield "Finish the evaluation in its own tool, and import the whole of it."
    elif result.stop:
        start = "Run" if result.status is RunStatus.CANCELLED else "Fix the cause above and run"
        again = f"`{result.resume_command}`" if result.resume_command else "it again"
        yield f"{start} {again} to resume: the answers so far are kept."
    has_failed = any(each.state is DecisionState.FAIL for each in result.decisions)
    if has_failed:  # until that is mended, settling the other rules changes nothing
        yield from _on_the_cases(result, has_failed)
    yield from (f"{plan.rule_id}: {_what_would_settle(plan, result)}" for plan in result.plans)
    for decision in result.decisions:
        if decision.state is DecisionState.MANUAL_REVIEW:
            yield from (f"{decision.rule_id}: {advice_for(reason)}" for reason in decision.reasons)
    for cause in dict.fromkeys(group.cause for group in result.errors):
        if advice := remedy(cause):
            yield f"{cause}: {advice}"
    if not has_failed:
        yield from _on_the_cases(result, has_failed)


def to_the_failures(result: Result) -> Iterator[str]:
    if not result.is_hosted and (result.errors or any(each.n_failures for each in result.metrics)):
        where = " where it ran" if result.comparison and result.comparison.bundle else ""
        yield f"See the failing cases{where}: `oloproof inspect {result.run_id} --failures`"


def _on_the_cases(result: Result, has_failed: bool) -> Iterator[str]:
    yield from to_the_failures(result)
    rules = [
        each for each in unmet(result) if each.state is DecisionState.FAIL or each.is_inconclusive
    ]
    can_try = not (result.is_hosted or result.is_imported)
    if can_try and any(failures_against(each, result) for each in rules):
        compared = any(each.compares for each in result.decisions) and result.comparison
        name = compared and shlex.quote(compared.bundle or compared.baseline_run_id)
        baseline = f" --baseline {name}" if name else ""
        settings = as_options(result.overrides)
        again, whole = f"try --failed {result.run_id}{settings}", f"run{baseline}{settings}"
        yield f"Change the system, and try it on those: `oloproof {again}`"
        yield f"When they pass, decide the release on the whole suite: `oloproof {whole}`"
    elif has_failed:
        yield "Change the system, and run the suite again."


def plan_view(result: Result) -> View:
    if result.stop:
        return View(Toned(f"{result.run_id} is partial: finish it first", "unsure"), [], [])
    blocks = [
        Notes(
            plan.rule_id,
            [
                _what_would_settle(plan, result),
                *([f"cost: {cost_in_words(plan.cost)}."] if plan.cost else []),
            ],
        )
        for plan in result.plans
    ]
    title = f"{result.run_id}: {counted(len(blocks), 'rule')} with insufficient evidence"
    caveat = "Each figure has about even odds; the true rate may lie anywhere in its interval."
    return View(Toned(title, "plain"), [caveat] * any(p.more_cases for p in result.plans), blocks)


def _what_would_settle(plan: Plan, result: Result) -> str:
    decision = result.decision(plan.rule_id)
    if plan.obstacle in (NOT_VALIDATED, RECALIBRATE, BELOW_BAR, UNTESTED):
        return _on_validation(plan.obstacle, decision.metric, result)
    if plan.obstacle in (MOSTLY_NO_EXPECTED, DUPLICATE_CASES, ANSWERS_NOT_CHECKED):
        return advice_for(plan.obstacle)
    if plan.obstacle == NOT_COMPARABLE and result.comparison:
        is_a_quantile = result.metric(decision.metric).type == "quantile"
        if is_a_quantile and decision.metric in result.comparison.not_comparable:
            return (
                f"the baseline did not measure {decision.metric}, or did so at a concurrency that "
                "moved. Run that version again with the metric, and then this one."
            )
        return _on_a_lost_baseline(result.comparison, result)
    if plan.obstacle == NO_BASELINE and result.is_hosted:
        return (
            "no earlier run can be its baseline, as is usual for a project's first run and for the "
            "pinned baseline itself. Later runs are compared with it. To ship it, sign it off."
        )
    if _passes_but_for_errors(decision, result):
        return _on_the_errors(decision, result)
    if plan.obstacle:
        return f"no number of further cases would settle it: {advice_for(plan.obstacle)}"
    more = counted(plan.more_cases or 0, "more case") + " in its slice" * bool(decision.scope)
    if plan.more_labels:
        is_beyond = (
            plan.more_labels + (result.metric(decision.metric).n_labels or 0) > result.n_cases
        )
        more = counted(plan.more_labels, "more label") + ", on a larger suite," * is_beyond
    if decision.is_unpaired:
        more += ", and a baseline that is larger in proportion,"
    settles = f"about {more} would settle it as {plan.outcome}, if they go like these."
    return f"{settles} {_FINISH}" if _lacks_cases_not_run(decision, result) else settles


def _lacks_cases_not_run(decision: Decision, result: Result) -> bool:
    differences = result.comparison.differences if result.comparison and decision.compares else ()
    read = [result.metric(decision.metric), *(d for d in differences if d.id == decision.metric)]
    return any(NOT_RUN in each.exclusions for each in read)


def _passes_but_for_errors(decision: Decision, result: Result) -> bool:
    """Roughly: a missing case widens a rate's interval by its share of the cases."""
    if not (result.errors and decision.is_inconclusive and decision.interval and decision.passing):
        return False
    metric = result.metric(decision.metric, decision.scope)
    if not (metric.n_missing and metric.is_rate and decision.estimate is not None):
        return False
    share, estimate = metric.n_missing / metric.n_eligible, decision.estimate
    (lower, upper), (least, most) = decision.interval.ends, decision.passing.ends
    return least <= min(estimate, lower + share) and max(estimate, upper - share) <= most


def _on_the_errors(decision: Decision, result: Result) -> str:
    metric = result.metric(decision.metric, decision.scope)
    causes = ", ".join(list(dict.fromkeys(group.cause for group in result.errors))[:3])
    return (
        f"it is held back by {counted(metric.n_missing, 'case')} with no verdict ({causes}), "
        f"which could all be failures. The others are at {number(metric.estimate, True)}. Fix "
        "those errors, and then run a new build or pass `--cache refresh`."
    )


def _on_a_lost_baseline(comparison: Comparison, result: Result) -> str:
    baseline = " ".join(filter(None, [comparison.baseline_version, comparison.baseline_run_id]))
    rerun = (
        "This run is of the same version, so `auto` takes it from now on, unless a comparison "
        "has since blocked that version."
        if comparison.same_system
        else "Run that version again under today's setup, and then this one."
    )
    pin = "pin it on its page." if result.is_hosted else f"`oloproof pin {result.run_id}`"
    export = (
        "Export a run that has the change. In a pipeline from `init --ci`, merge the change on its "
        "own, and accept the default branch's run."
    )
    is_whole = not (comparison.not_comparable or comparison.rejudged)
    if is_whole and comparison.n_changed and 2 * comparison.n_shared >= result.n_cases:
        return (
            f"it is worse than {baseline} by more than its margin if the edited cases are counted "
            f"too. If the edits only made them harder: {export if comparison.bundle else pin}"
        )
    if comparison.bundle and not comparison.rejudged:
        return (
            f"nothing was compared, because an evaluator or most of the cases have changed since "
            f"{comparison.bundle} was exported. {export}"
        )
    if comparison.unpaired and not comparison.decides_unpaired and comparison.differences:
        decide = (
            "A workspace decides no rule unpaired."
            if result.is_hosted
            else "If both are samples of the same traffic, name them to decide it unpaired: "
            "`oloproof compare RUN BASELINE`, or `--baseline ID` with "
            "`allow_unpaired_comparisons: true` in the policy."
        )
        return (
            f"this run and the baseline, {baseline}, share next to no cases, so a change may only "
            f"mean easier or harder ones. {decide} If the suite was replaced: {rerun} Or, to "
            f"accept this run as the baseline: {pin}"
        )
    if comparison.rejudged:
        return (
            f"the baseline, {baseline}, fell by more than half when it was judged again, and this "
            "run is below where it stood before. Check that today's evaluator can read its "
            f"answers. Or, to accept this run as the baseline: {pin}"
        )
    return (
        f"nothing was compared. An edit to the evaluator, or to most of the cases, has dropped "
        f"the baseline, {baseline}. {rerun} Or, to accept this run as the baseline: {pin}"
    )


def _on_validation(reason: str, metric: str, result: Result) -> str:
    criterion = result.metric(metric).doubts.get(reason, metric)
    if result.is_hosted and reason in (BELOW_BAR, UNTESTED):
        return (
            f"the labels so far do not show that the judge of {criterion} may gate. Its sample, "
            "under Blind review, says why. Add cases to it, or improve the rubric."
        )
    if result.is_hosted:
        return f"draw a blind sample of {criterion} on this run's page, for people to finish."
    advice = advice_for(reason).format(criterion=shlex.quote(criterion), run=result.run_id)
    if result.metric(criterion).type in ("python", "custom") and reason == NOT_VALIDATED:
        advice += " Or, if the function is exact, set `deterministic: true` on it."
    return advice
