"""Calling and judging a few cases outside any run's evidence."""

from collections.abc import Sequence

from oloproof_core.calls.retrying import Outcome
from oloproof_core.errors import CallFailed
from oloproof_core.judge.panel import Panel
from oloproof_core.records import Answer, Call, Evidence, Sample, Verdict
from oloproof_core.runs.harness import Harness


def ask(harness: Harness, cases: Sequence[Evidence]) -> list[tuple[Evidence, Outcome[Answer]]]:
    """Each case with a new answer in place of its own. Fewer, if the calls were halted."""
    outcomes: dict[Call, Outcome[Answer]] = {}
    calls = [Call(c.position, c.replicate, c.case_id, c.key, c.input) for c in cases]
    harness.thread.run(harness.system.run(calls, outcomes.__setitem__))
    return [
        (_answered(case, outcomes[call].result), outcomes[call])
        for case, call in zip(cases, calls, strict=True)
        if call in outcomes
    ]


def verdicts(panel: Panel, evidence: Evidence) -> dict[str, Verdict]:
    batches = panel.judge([Sample(evidence)])
    return {judgment.criterion: judgment.verdict for batch in batches for judgment in batch}


def _answered(case: Evidence, result: Answer | CallFailed) -> Evidence:
    if isinstance(result, CallFailed):
        return case._replace(cause=result.cause, output=None, artifacts=None)
    return case._replace(cause=None, output=result.output, artifacts=result.artifacts)
