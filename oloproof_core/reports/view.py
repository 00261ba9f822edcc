"""What every report says about a result."""

from collections.abc import Iterator

from oloproof_core.reports.advice import next_steps
from oloproof_core.reports.blocks import (
    Cell,
    Coded,
    Gauged,
    Linked,
    Notes,
    Table,
    Toned,
    View,
    filled,
)
from oloproof_core.reports.charts import gauge, line
from oloproof_core.reports.classifier import classifier_tables
from oloproof_core.reports.links import to_case, to_cases, to_slice
from oloproof_core.reports.notes import (
    ceilings_on_passes,
    cost,
    drift_warnings,
    narrow_evidence,
    notes,
    on_a_local_block,
    on_an_earlier_block,
    on_being_unpaired,
    on_the_order,
    on_the_push,
    on_what_differs,
    weak_slices,
)
from oloproof_core.reports.plain_words import (
    finding,
    in_plain_words,
    is_blocked_by_workspace,
    needs,
    tone_of,
    unmet,
)
from oloproof_core.reports.reasons import in_words
from oloproof_core.reports.wording import TONES, VERBS, counted, number, overrides_in_words, span
from oloproof_core.results import Comparison, Decision, Difference, Metric, Result
from oloproof_core.vocabulary import NO_EXPECTED, DecisionState

_MAX_ERROR_GROUPS, _MAX_SLICE_ROWS, _MAX_TRENDS = 20, 30, 5
_MAX_FINDINGS, _MAX_WEAK_SLICES = 5, 10


def view_of(result: Result) -> View:
    found = {each.rule_id: finding(each, result) for each in unmet(result)}
    failed = [found[each.rule_id] for each in result.decisions if each.state is DecisionState.FAIL]
    steps = list(next_steps(result))
    blocks: list[Table | Notes] = [
        decisions(result),
        *measurements(result),
        Notes("Notes", list(notes(result))),
        Notes("Next", [*failed, *steps]),
    ]
    stopped = [result.stop.message] if result.stop else []
    findings = (
        Notes("What went wrong", [*stopped, *found.values()], _MAX_FINDINGS),
        Notes("What to do", steps),
    )
    return View(
        Toned(headline(result), tone_of(result)),
        list(_summary(result)),
        filled(blocks),
        list(in_plain_words(result)),
        filled(findings) if found or stopped or not result.allowed else (),
    )


def measurements(result: Result) -> list[Table | Notes]:
    """The parts that do not depend on any rule."""
    return [
        Notes("Weak slices", list(weak_slices(result)), _MAX_WEAK_SLICES),
        _metrics(result),
        differences(result.comparison),
        slices(result),
        *classifier_tables(result.classifier),
        trend(result),
        _errors(result),
        Notes("Cost", list(cost(result))),
    ]


def view_of_failure(why: str) -> View:
    return View(Toned("BLOCK: nothing was decided", "bad"), why.split("\n"), [])


def rules_in_words(result: Result) -> str:
    states = [decision.state for decision in result.decisions]
    counts = [(states.count(state), verb) for state, verb in VERBS.items()]
    return ", ".join(f"{counted(count, 'rule')} {verb}" for count, verb in counts if count)


def headline(result: Result) -> str:
    parts = [rules_in_words(result)]
    partial = "the run is partial; " if result.stop else ""
    if is_blocked_by_workspace(result):
        parts.append("and the workspace's pinned policy blocks it")
    said = f"{result.release_action} (exit {result.exit_code}): {partial}{', '.join(parts)}"
    if result.is_hosted and result.push and result.push.sign_off:
        return f"{said}; signed off by {' and '.join(result.push.sign_off.by)}"
    if result.allowed and (rules := unmet(result)):
        left_out = " or ".join(dict.fromkeys(each.state for each in rules))
        said += f"; the policy does not block on {left_out}"
    return said


def in_one_line(result: Result) -> str:
    unsent = result.push and result.push.error and f"The push failed. {result.push.error}"
    unpaired = any(each.is_unpaired for each in result.decisions) and "The comparison is unpaired."
    parts = f"{headline(result)}.", unpaired, result.stop and result.stop.message, unsent
    return " ".join(part for part in parts if isinstance(part, str))


def unmet_rules(result: Result) -> Iterator[str]:
    """A sentence for each rule that did not pass, for a log."""
    for each in result.decisions:
        if each.state is not DecisionState.PASS:
            metric = result.metric(each.metric, each.scope)
            is_share = metric.is_rate or each.is_relative
            found = f"Found {span(each.interval, is_share)}" if each.interval else "No interval"
            if each.kind == "observed_count":
                found = f"Found {counted(metric.n_failures or 0, 'failure')}"
            yield (
                f"Rule {each.rule_id}: {each.state}. It needs {needs(each)}. "
                f"{found} ({', '.join(each.reasons)})."
            )


def description(result: Result) -> Iterator[str]:
    """Which run it is, and why it stopped if it did."""
    system = " ".join(filter(None, [result.system, result.system_version]))
    times = f" x {result.replicates}" if result.replicates > 1 else ""
    yield f"{system} on {counted(result.n_cases, 'case')}{times} of {result.project}"
    if result.overrides:
        yield f"Overridden: {overrides_in_words(result.overrides)}"
    if git := result.git:
        yield f"Commit {git.commit[:12]}" + (f" on {git.branch}" if git.branch else "")
    started = f"{result.started_at:%Y-%m-%d %H:%M} UTC"
    yield f"{result.run_id}, {started}, {result.status}/{result.completeness}"
    if result.stop:
        yield from filter(None, [result.stop.message, result.stop.detail])


def _summary(result: Result) -> Iterator[str]:
    yield from description(result)
    if comparison := result.comparison:
        baseline = " ".join(filter(None, [comparison.baseline_version, comparison.baseline_run_id]))
        if comparison.unpaired:
            size = comparison.n_shared + comparison.n_changed + comparison.n_only_baseline
            cases = counted(size, "case") + f" ({comparison.n_shared:,} shared)" * bool(
                comparison.n_shared
            )
            yield f"Compared unpaired with {baseline} and its {cases}"
        else:
            yield f"Compared with {baseline} on {counted(comparison.n_shared, 'shared case')}"
        yield from on_the_order(result)
        yield from on_being_unpaired(comparison)
        yield from on_what_differs(comparison)
        if comparison.baseline_stop:
            yield f"The baseline is partial. {comparison.baseline_stop.message}"
    if result.push:
        is_there = result.is_hosted and result.push.url
        yield f"Its page: {is_there}" if is_there else on_the_push(result.push, result.run_id)
        yield from on_a_local_block(result)
    yield from on_an_earlier_block(result)
    yield from drift_warnings(result)
    yield from narrow_evidence(result)
    yield from ceilings_on_passes(result)


def decisions(result: Result) -> Table:
    rows = [
        (
            each.rule_id,
            Toned(each.state, TONES[each.state]),
            needs(each),
            _evidence(each, result.metric(each.metric, each.scope))
            if each.method
            else "no interval",
            Coded(", ".join(each.reasons), in_words(each.reasons)),
        )
        for each in result.decisions
    ]
    legend = (
        f"The dot is the estimate, and the line its {result.confidence_level * 100:g}% interval. "
        "A rule passes only if the whole line is on the shaded side of the dashed bar."
    )
    drawn = any(isinstance(row[3], Gauged) for row in rows)
    columns = "Rule", "Decision", "Needs", "Found", "Reason"
    return Table("Decisions", columns, rows, legend=legend * drawn)


def _evidence(decision: Decision, metric: Metric) -> Cell:
    if decision.method == "observed_count":
        unknown = f", {metric.n_missing:,} missing" if metric.n_missing else ""
        excluded = metric.exclusions.get(NO_EXPECTED)
        unchecked = f", {excluded:,} with nothing expected" if excluded else ""
        return counted(metric.n_failures or 0, "failure") + unknown + unchecked
    signed = decision.kind != "interval_threshold"
    if not (decision.interval and decision.passing):
        return "no interval"
    is_share = metric.is_rate or decision.is_relative
    drawn = gauge(decision.estimate, decision.interval, decision.passing, is_share, signed)
    return Gauged(span(decision.interval, is_share, signed), drawn)


def _metrics(result: Result) -> Table:
    interval = f"{result.confidence_level * 100:g}% interval"
    rows = [_figures(metric) for metric in result.metrics]
    return Table("Metrics", ("Metric", "Estimate", interval, "Cases"), rows)


def _figures(metric: Metric) -> tuple[str, str, str, str]:
    rate = metric.is_rate
    return (
        metric.id,
        number(metric.estimate, rate),
        span(metric.interval, rate),
        _denominators(metric),
    )


def _denominators(metric: Metric) -> str:
    parts = [f"{metric.n_observed:,} observed of {metric.n_eligible:,}"]
    if metric.n_groups is not None:
        parts[0] += f" in {counted(metric.n_groups, 'group')}"
    if metric.n_missing:
        parts.append(f"{metric.n_missing:,} missing")
    parts += [f"{count:,} excluded ({reason})" for reason, count in metric.exclusions.items()]
    return ", ".join(parts)


def differences(comparison: Comparison | None) -> Table:
    rows = [
        (
            each.id,
            number(each.baseline, each.is_rate),
            number(each.candidate, each.is_rate),
            number(each.estimate, each.is_rate, signed=True),
            span(each.interval, each.is_rate, signed=True),
            _flips(each) if each.counts_flips else "",
            _denominators(each) + _in_the_baseline(each),
        )
        for each in (comparison.differences if comparison else ())
    ]
    columns = "Metric", "Baseline", "Candidate", "Change", "Interval", "Flipped"
    if comparison and comparison.unpaired:
        return Table("Unpaired comparison", (*columns, "Cases"), rows)
    return Table("Comparison", (*columns, "Pairs"), rows)


def _in_the_baseline(difference: Difference) -> str:
    observed, eligible = difference.n_baseline_observed, difference.n_baseline_eligible
    return "" if eligible is None else f"; in the baseline, {observed:,} of {eligible:,}"


def _flips(difference: Difference) -> Linked:
    better, worse = (
        to_cases(f"{count:,} {change}", difference, change=change) if count else f"0 {change}"
        for count, change in ((difference.n_improved, "better"), (difference.n_regressed, "worse"))
    )
    return Linked([better, ", ", worse])


def slices(result: Result) -> Table:
    ruled = {decision.metric for decision in result.decisions}
    ordered = sorted(result.slices, key=lambda metric: metric.id not in ruled)
    rows = [(to_slice(each.scope or ""), *_figures(each)) for each in ordered]
    columns = "Slice", "Metric", "Estimate", "Interval", "Cases"
    return Table("Slices", columns, rows, most=_MAX_SLICE_ROWS)


def trend(result: Result) -> Table:
    ruled = list(dict.fromkeys(decision.metric for decision in result.decisions))
    ruled = [id for id in ruled if any(id == each.id for each in result.metrics)][:_MAX_TRENDS]
    has_versions = any(night.system_version for night in result.trend)
    rows: list[list[str | Toned]] = [
        [
            f"{night.started_at:%Y-%m-%d %H:%M}" + " (partial)" * (night.completeness == "PARTIAL"),
            *[night.system_version or ""] * has_versions,
            Toned(night.release_action, TONES[night.release_action]),
            *(number(night.estimates.get(id), result.metric(id).is_rate) for id in ruled),
        ]
        for night in result.trend
    ]
    charts = [line(id, result.trend, _bars(result, id), result.metric(id).is_rate) for id in ruled]
    columns = "Started (UTC)", *["Version"] * has_versions, "Gate", *ruled
    return Table("Trend", columns, rows, charts)


def _bars(result: Result, metric: str) -> list[float]:
    rules = (each for each in result.decisions if each.metric == metric and not each.scope)
    ranges = (each.passing for each in rules if each.passing and each.kind == "interval_threshold")
    return [bar for each in ranges for bar in (each.lower, each.upper) if bar is not None]


def _errors(result: Result) -> Table:
    rows = [
        (
            to_cases(group.cause, cause=group.cause),
            group.criterion or "the system",
            f"{group.count:,}",
            Linked([to_case(group.example_case), f": {group.detail}" if group.detail else ""])
            if group.example_case
            else "",
        )
        for group in result.errors
    ]
    return Table("Errors", ("Cause", "In", "Count", "Example"), rows, most=_MAX_ERROR_GROUPS)
