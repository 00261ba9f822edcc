"""What every report says about a result."""

from collections.abc import Iterator

from oloproof_core.reports.advice import next_steps
from oloproof_core.reports.blocks import Notes, Table, Toned, View
from oloproof_core.reports.notes import drift_warnings, narrow_evidence, notes, weak_slices
from oloproof_core.reports.wording import TONES, counted, number, slice_name, span
from oloproof_core.results import Decision, Metric, Result
from oloproof_core.vocabulary import DecisionState

_MAX_ERROR_GROUPS, _MAX_SLICE_ROWS, _MAX_TRENDS = 20, 30, 5
_VERBS = {
    DecisionState.FAIL: "failed",
    DecisionState.MANUAL_REVIEW: "left for review",
    DecisionState.INSUFFICIENT_EVIDENCE: "undecided",
    DecisionState.PASS: "passed",
}


def view_of(result: Result) -> View:
    blocks: list[Table | Notes] = [
        _decisions(result),
        Notes("Weak slices", list(weak_slices(result))),
        _metrics(result),
        _comparison(result),
        _slices(result),
        _trend(result),
        _errors(result),
        Notes("Notes", list(notes(result))),
        Notes("Next", list(next_steps(result))),
    ]
    return View(
        Toned(headline(result), TONES[result.release_action]),
        list(_summary(result)),
        [block for block in blocks if block[-1]],
    )


def headline(result: Result) -> str:
    states = [decision.state for decision in result.decisions]
    counts = [(states.count(state), verb) for state, verb in _VERBS.items()]
    parts = [f"{counted(count, 'rule')} {verb}" for count, verb in counts if count]
    partial = "the run is partial; " if result.stop else ""
    return f"{result.release_action} (exit {result.exit_code}): {partial}{', '.join(parts)}"


def in_one_line(result: Result) -> str:
    return f"{headline(result)}. {result.stop.message if result.stop else ''}".strip()


def _summary(result: Result) -> Iterator[str]:
    system = " ".join(filter(None, [result.system, result.system_version]))
    times = f" x {result.replicates}" if result.replicates > 1 else ""
    yield f"{system} on {counted(result.n_cases, 'case')}{times} of {result.project}"
    started = f"{result.started_at:%Y-%m-%d %H:%M} UTC"
    yield f"{result.run_id}, {started}, {result.status}/{result.completeness}"
    if result.stop:
        yield from filter(None, [result.stop.message, result.stop.detail])
    if comparison := result.comparison:
        baseline = " ".join(filter(None, [comparison.baseline_version, comparison.baseline_run_id]))
        yield f"Compared with {baseline} on {counted(comparison.n_shared, 'shared case')}"
        if comparison.baseline_stop:
            yield f"The baseline is partial. {comparison.baseline_stop.message}"
    yield from drift_warnings(result)
    yield from narrow_evidence(result)


def _decisions(result: Result) -> Table:
    rows = [
        (
            each.rule_id,
            Toned(each.state, TONES[each.state]),
            f"{each.metric} {each.requirement}"
            + (f" on {slice_name(each.scope)}" if each.scope else ""),
            _evidence(each, result.metric(each.metric, each.scope)),
            ", ".join(each.reasons),
        )
        for each in result.decisions
    ]
    return Table("Decisions", ("Rule", "Decision", "Needs", "Found", "Reason"), rows)


def _evidence(decision: Decision, metric: Metric) -> str:
    if decision.method == "observed_count":
        unknown = f", {metric.n_missing:,} missing" if metric.n_missing else ""
        return counted(metric.n_failures or 0, "failure") + unknown
    signed = decision.kind != "interval_threshold"
    return span(decision.interval, metric.is_rate, signed) if decision.interval else "no interval"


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


def _comparison(result: Result) -> Table:
    rows = [
        (
            each.id,
            number(each.baseline, each.is_rate),
            number(each.candidate, each.is_rate),
            number(each.estimate, each.is_rate, signed=True),
            span(each.interval, each.is_rate, signed=True),
            f"{each.n_improved:,} better, {each.n_regressed:,} worse",
            _denominators(each),
        )
        for each in (result.comparison.differences if result.comparison else ())
    ]
    columns = "Metric", "Baseline", "Candidate", "Change", "Interval", "Flipped", "Pairs"
    return Table("Comparison", columns, rows)


def _slices(result: Result) -> Table:
    ruled = {decision.metric for decision in result.decisions}
    slices = sorted(result.slices, key=lambda metric: metric.id not in ruled)
    rows = [(slice_name(each.scope or ""), *_figures(each)) for each in slices[:_MAX_SLICE_ROWS]]
    if more := len(slices) - len(rows):
        rows.append((f"and {more:,} more in --json", "", "", "", ""))
    return Table("Slices", ("Slice", "Metric", "Estimate", "Interval", "Cases"), rows)


def _trend(result: Result) -> Table:
    ruled = list(dict.fromkeys(decision.metric for decision in result.decisions))[:_MAX_TRENDS]
    rows: list[list[str | Toned]] = [
        [
            f"{night.started_at:%Y-%m-%d %H:%M}" + " (partial)" * (night.completeness == "PARTIAL"),
            Toned(night.release_action, TONES[night.release_action]),
            *(number(night.estimates.get(id), result.metric(id).is_rate) for id in ruled),
        ]
        for night in result.trend
    ]
    return Table("Trend", ("Night", "Gate", *ruled), rows)


def _errors(result: Result) -> Table:
    rows = [
        (
            group.cause,
            group.criterion or "the system",
            f"{group.count:,}",
            ": ".join(filter(None, [group.example_case, group.detail])),
        )
        for group in result.errors[:_MAX_ERROR_GROUPS]
    ]
    return Table("Errors", ("Cause", "In", "Count", "Example"), rows)
