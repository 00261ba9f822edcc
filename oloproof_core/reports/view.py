"""What every report says about a result."""

from collections.abc import Iterator

from oloproof_core.reports.advice import next_steps
from oloproof_core.reports.blocks import Notes, Table, Toned, View
from oloproof_core.reports.wording import TONES, counted, duration, number, span
from oloproof_core.results import Decision, Metric, Result
from oloproof_core.vocabulary import DecisionState

_MAX_ERROR_GROUPS = 20
_VERBS = {
    DecisionState.FAIL: "failed",
    DecisionState.MANUAL_REVIEW: "left for review",
    DecisionState.INSUFFICIENT_EVIDENCE: "undecided",
    DecisionState.PASS: "passed",
}


def view_of(result: Result) -> View:
    blocks: list[Table | Notes] = [
        _decisions(result),
        _metrics(result),
        _errors(result),
        Notes("Notes", list(_notes(result))),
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


def _summary(result: Result) -> Iterator[str]:
    system = " ".join(filter(None, [result.system, result.system_version]))
    times = f" x {result.replicates}" if result.replicates > 1 else ""
    yield f"{system} on {counted(result.n_cases, 'case')}{times} of {result.project}"
    started = f"{result.started_at:%Y-%m-%d %H:%M} UTC"
    yield f"{result.run_id}, {started}, {result.status}/{result.completeness}"
    if result.stop:
        yield from filter(None, [result.stop.message, result.stop.detail])


def _decisions(result: Result) -> Table:
    rows = [
        (
            each.rule_id,
            Toned(each.state, TONES[each.state]),
            f"{each.metric} {each.requirement}",
            _evidence(each, result.metric(each.metric)),
            ", ".join(each.reasons),
        )
        for each in result.decisions
    ]
    return Table("Decisions", ("Rule", "Decision", "Needs", "Found", "Reason"), rows)


def _evidence(decision: Decision, metric: Metric) -> str:
    if decision.method == "observed_count":
        unknown = f", {metric.n_missing:,} missing" if metric.n_missing else ""
        return counted(metric.n_failures or 0, "failure") + unknown
    return span(decision.interval, metric.is_rate) if decision.interval else "no interval"


def _metrics(result: Result) -> Table:
    rows = [
        (m.id, number(m.estimate, m.is_rate), span(m.interval, m.is_rate), _denominators(m))
        for m in result.metrics
    ]
    interval = f"{result.confidence_level * 100:g}% interval"
    return Table("Metrics", ("Metric", "Estimate", interval, "Cases"), rows)


def _denominators(metric: Metric) -> str:
    parts = [f"{metric.n_observed:,} observed of {metric.n_eligible:,}"]
    if metric.n_missing:
        parts.append(f"{metric.n_missing:,} missing")
    parts += [f"{count:,} excluded ({reason})" for reason, count in metric.exclusions.items()]
    return ", ".join(parts)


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


def _notes(result: Result) -> Iterator[str]:
    cache = result.cache
    probes = counted(cache.verification_calls, "case")
    if cache.system_changed:
        yield (
            f"The system changed under the same version: on {probes} asked again, the verdicts "
            "differed. Stored answers were set aside and the suite executed afresh."
        )
    usage = f"{counted(cache.executed, 'call')} executed; {counted(cache.reused, 'answer')} reused"
    if cache.oldest_reused_at:
        age = duration((result.started_at - cache.oldest_reused_at).total_seconds())
        checked = f"after asking {probes} again" if cache.verification_calls else "unchecked"
        usage += f" {checked}; the oldest is {age} old"
    yield f"{usage}."
    if result.repeated_inputs:
        yield (
            f"Inputs repeat: {result.repeated_inputs:,} of the cases have the input of another. "
            "Each counts as independent evidence; if they are not, give them one `group_id`."
        )
