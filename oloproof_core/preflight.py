"""`check`: try one case, and work out what a suite of this size can decide."""

from bisect import bisect_left
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

import numpy as np

from oloproof_core.config.policy import Criterion, Policy, Rule
from oloproof_core.datasets.suite import Suite
from oloproof_core.errors import CallFailed
from oloproof_core.gate.rules import decide
from oloproof_core.jsondata import readable
from oloproof_core.judge import trial
from oloproof_core.judge.panel import Panel
from oloproof_core.metrics.summary import Design, Observations, summarize
from oloproof_core.pipeline.request import Request
from oloproof_core.project import Project
from oloproof_core.records import Evidence, Sample
from oloproof_core.reports.advice import advice_for
from oloproof_core.reports.blocks import Notes, Toned, View
from oloproof_core.reports.cases import verdict_in_words
from oloproof_core.reports.wording import counted, remedy
from oloproof_core.results import Decision
from oloproof_core.runs.harness import Harness
from oloproof_core.vocabulary import NO_EXPECTED, DecisionState

_LARGEST_SUITE = 1_000_000


class Preflight(NamedTuple):
    view: View
    exit_code: int


def check(request: Request) -> Preflight:
    """Makes one call and stores nothing."""
    project, policy = request.load()
    with closing(project.read_suite()) as suite:
        tried, works = _try_one_case(project, suite)
    outlooks = [_Outlook(rule, policy, project, suite) for rule in policy.rules]
    reach = Notes("What this suite can decide", [outlook.in_words() for outlook in outlooks])
    if not works:
        headline = Toned("The files are sound, but the trial case did not get its verdicts", "bad")
    elif all(outlook.can_pass() for outlook in outlooks):
        headline = Toned("Ready: run `oloproof run`", "good")
    else:
        headline = Toned("It runs, but some rules cannot pass on this suite", "unsure")
    size = f"{counted(suite.size, 'case')}, {counted(len(project.criteria), 'evaluator')}"
    return Preflight(View(headline, [size], [tried, reach]), 0 if works else 2)


def _try_one_case(project: Project, suite: Suite) -> tuple[Notes, bool]:
    case = next(iter(suite))
    content = case.meta, case.expected, case.input
    blank = Evidence(0, 0, case.case_id, case.key, case.digest, "", None, *content, None, None)
    with closing(Harness(project)) as harness:
        [(evidence, outcome)] = trial.ask(harness, [blank])
        verdicts = trial.verdicts(Panel(harness), evidence)
    title = f"Tried {case.case_id}"
    if isinstance(failure := outcome.result, CallFailed):
        lines = [f"{failure.cause}: {failure.detail}", remedy(failure.cause)]
        return Notes(title, list(filter(None, lines))), False
    lines = [f"output, in {outcome.latency_ms:,.0f} ms: {readable(Sample(evidence).output)[:300]}"]
    for criterion in project.criteria:
        value, reason, detail = verdicts[criterion.id]
        value = bool(value) if criterion.is_rate and value is not None else value
        lines.append(f"{criterion.id}: {verdict_in_words(value, reason, detail)}")
    works = all(verdict.reason in (None, NO_EXPECTED) for verdict in verdicts.values())
    return Notes(title, list(filter(None, lines))), works


class _Outlook:
    """Puts imagined results through the real metrics and gate."""

    def __init__(self, rule: Rule, policy: Policy, project: Project, suite: Suite) -> None:
        self._rule, self._policy = rule, policy
        self._criterion: Criterion = next(c for c in project.criteria if c.id == rule.metric)
        self._size, self._replicates = project.eligible[rule.metric], project.settings.replicates
        self._design = Design(policy.confidence_level, suite.grouped or suite.time_ordered)

    def can_pass(self) -> bool:
        return self._decide(self._size, 0).state is DecisionState.PASS

    def in_words(self) -> str:
        size, best = self._size, self._decide(self._size, 0)
        start = f"{best.rule_id} ({best.metric} {best.requirement})"
        against = "passes" if self._rule.max is not None else "failures"
        if best.state is DecisionState.PASS:
            most = _first(size + 1, lambda n: self._state(size, n) is not DecisionState.PASS) - 1
            fails = _first(size + 1, lambda n: self._state(size, n) is DecisionState.FAIL)
            failing = f"FAIL from {fails:,}" if fails <= size else "it can never FAIL"
            tally = f"{against} among {counted(size, 'case')}"
            return f"{start}: {tally}: PASS up to {most:,}; {failing}."
        if best.reasons != ("interval_overlaps_threshold",):
            return f"{start}: always {best.state}: {advice_for(best.reasons[0])}"
        needed = _first(_LARGEST_SUITE, lambda n: self._state(n, 0) is DecisionState.PASS)
        if needed == _LARGEST_SUITE:
            return f"{start}: no suite can prove this. Use `kind: observed_count` for 'never'."
        return (
            f"{start}: cannot PASS on {size:,} cases, even with no {against}; it needs {needed:,}."
        )

    def _state(self, size: int, adverse: int) -> DecisionState:
        return self._decide(size, adverse).state

    def _decide(self, size: int, adverse: int) -> Decision:
        good = 0.0 if self._rule.max is not None else 1.0
        values = np.full((size, self._replicates), good)
        values[:adverse] = 1 - good
        observations = Observations(values, np.zeros(size, dtype=bool))
        metric = summarize(self._criterion, observations, self._design)
        return decide(self._rule, metric, self._policy)


def _first(limit: int, holds: Callable[[int], bool]) -> int:
    return bisect_left(range(limit), True, key=holds)
