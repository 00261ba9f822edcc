"""`check`: try one case, and put simulated results through the real metrics and gate."""

from bisect import bisect_left
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

import numpy as np

from oloproof_core.config.metrics import MetricSpec
from oloproof_core.config.policy import Rule, split_scope, values_at
from oloproof_core.engine import probe
from oloproof_core.engine.options import Checked, RunOptions, checked_files
from oloproof_core.engine.workers import Workers
from oloproof_core.errors import CallFailed
from oloproof_core.gate.rules import FAIL, PASS, decide_rule
from oloproof_core.jsondata import Json, pick, readable
from oloproof_core.metrics.estimates import Design, Estimate, estimate_difference, estimate_metric
from oloproof_core.metrics.values import Cells, Values, ends_of
from oloproof_core.records import Case, CaseContent, EvaluatorContext
from oloproof_core.reports.advice import advice_for
from oloproof_core.reports.blocks import Notes, Toned, View
from oloproof_core.reports.wording import counted, latency, remedy, verdict_in_words
from oloproof_core.results import Decision, Metric
from oloproof_core.stats import sequential
from oloproof_core.stats.numerics import Flags, Ints
from oloproof_core.vocabulary import EXCLUSIONS

_LARGEST_SUITE = 1_000_000


class CheckReport(NamedTuple):
    view: View
    exit_code: int


def check_project(options: RunOptions) -> CheckReport:
    """Makes one call and stores nothing."""
    with checked_files(options) as checked:
        tried, works = _try_one_case(checked)
        prospects = rule_prospects(checked)
    if not works:
        headline = Toned("The files are sound, but the trial case did not get its verdicts", "bad")
    elif all(each.can_pass for each in prospects):
        headline = Toned("Ready: run `oloproof run`", "good")
    else:
        headline = Toned("It runs, but some rules cannot pass on this suite", "unsure")
    size = counted(checked.suite.size, "case"), counted(len(checked.project.criteria), "evaluator")
    unproven = (spec.id for spec in checked.project.criteria if not spec.deterministic)
    caveats = [f"{name} can gate only once it is validated against labels." for name in unproven]
    if (
        repeats := checked.suite.repeated_inputs
    ) and checked.project.settings.dataset.duplicates != "keep":
        caveats.append(f"{repeats:,} of the cases repeat an input. A PASS must hold without them.")
    reach = Notes("What this suite can decide", [*(each.words for each in prospects), *caveats])
    return CheckReport(View(headline, [", ".join(size)], [tried, reach]), 0 if works else 2)


def _try_one_case(checked: Checked) -> tuple[Notes, bool]:
    case = _most_judged_case(checked)
    content = case.meta, case.expected, case.input
    blank = EvaluatorContext(
        0, 0, case.case_id, case.key, case.digest, "", None, *content, None, None
    )
    with closing(Workers(checked.project)) as workers:
        [(evidence, outcome)] = probe.ask(workers, [blank])
        verdicts = probe.verdicts(workers, [evidence])
    title = f"Tried {case.case_id}"
    if isinstance(answer := outcome.result, CallFailed):
        advice = remedy(answer.cause)
        return Notes(title, [f"{answer.cause}: {answer.detail}", *filter(None, [advice])]), False
    took = latency(outcome.latency_ms, answer.ttft_ms)
    lines = [f"output, in {took}: {readable(evidence.output)[:300]}"]
    for criterion in checked.project.criteria:
        value, reason, detail = verdicts[criterion.id, 0, 0][:3]
        value = bool(value) if criterion.is_rate and value is not None else value
        lines.append(f"{criterion.id}: {verdict_in_words(value, reason, detail)}")
    lines += _on_wide_searches(checked, evidence.output)
    return Notes(title, lines), all(
        each.reason in (None, *EXCLUSIONS) for each in verdicts.values()
    )


def _on_wide_searches(checked: Checked, output: Json) -> list[str]:
    """A response often holds its sources or the question too, and either may have the text."""
    if checked.project.settings.system.conversation and isinstance(output, list):
        output = pick(output, "-1.content")
    if not (isinstance(output, dict) and len(output) > 1):
        return []
    return [
        f"{each.criterion} searches every field of this output, so it can pass on text that is "
        "not in the answer. Give it a `field`."
        for each in checked.project.evaluators
        if each.searches_every_field
    ]


def _most_judged_case(checked: Checked) -> Case:
    """The first of the cases that try the most evaluators."""

    def evaluators_tried(case: Case) -> int:
        content = CaseContent.of(case)
        return sum(not each.why_left_out(content) for each in checked.project.evaluators)

    return max(checked.suite, key=evaluators_tried)


class Prospect(NamedTuple):
    words: str
    can_pass: bool


def rule_prospects(checked: Checked) -> list[Prospect]:
    return [_Simulation(checked, rule).prospect() for rule in checked.policy.rules]


class _Simulation:
    def __init__(self, checked: Checked, rule: Rule) -> None:
        project, policy, suite = checked.project, checked.policy, checked.suite
        self._checked, self._rule = checked, rule
        self._spec: MetricSpec = next(spec for spec in project.specs if spec.id == rule.metric)
        self._groups, self._positive, units = self._eligible_cases()
        self._size = len(self._groups)
        interim_analyses = sequential.interim_analyses(
            policy.early_stopping_batch_size, units * policy.early_stopping
        )
        tail = policy.tail * sequential.share(len(interim_analyses), early=False)
        structure = project.settings.replicates > 1, suite.grouped, suite.time_ordered
        self._design = Design(tail, *structure, policy.allow_approximate_methods)

    def prospect(self) -> Prospect:
        best = self._reading(adverse=0)
        decision = self._decide(best.metric)
        start = f"{decision.rule_id} ({decision.metric} {decision.requirement})"
        if decision.state is PASS:
            return Prospect(f"{start}: {self._room()}.", True)
        needed = _first(_LARGEST_SUITE, lambda n: n > self._size > 0 and self._passes(best, n))
        if needed < _LARGEST_SUITE:
            words = f"cannot PASS on {self._size:,} cases, even at best; it needs {needed:,}."
        elif decision.reasons[0].startswith("interval_overlaps"):
            words = "no suite can prove this. Use `kind: observed_count` for 'never'."
        else:
            words = f"always {decision.state}: {advice_for(decision.reasons[0])}"
        return Prospect(f"{start}: {words}", False)

    def _room(self) -> str:
        size = self._size
        if not self._spec.is_rate or self._rule.compares or self._design.grouped:
            return f"can PASS on {counted(size, 'case')}"

        def state(adverse: int) -> str:
            return self._decide(self._reading(adverse).metric).state

        most = _first(size + 1, lambda n: state(n) is not PASS) - 1
        fails = _first(size + 1, lambda n: state(n) is FAIL)
        against = "passes" if self._rule.max is not None else "failures"
        failing = f"FAIL from {fails:,}" if fails <= size else "it can never FAIL"
        return f"{against} among {counted(size, 'case')}: PASS up to {most:,}; {failing}"

    def _passes(self, best: Estimate, cases: int) -> bool:
        return self._decide(best.at(scale=cases / self._size)).state is PASS

    def _decide(self, metric: Metric) -> Decision:
        support = self._checked.project.settings.min_slice_support
        return decide_rule(self._rule, metric, self._checked.policy, support)

    def _reading(self, adverse: int) -> Estimate:
        """Simulate a run in which this many cases are at their worst and the rest at their best."""
        rule, spec = self._rule, self._spec
        low, high = (min(max(end, -1e12), 1e12) for end in ends_of(spec))
        best, worst = (low, high) if rule.wants_less(spec.lower_is_better) else (high, low)
        values = self._values(best, worst, adverse)
        if not rule.compares:
            return estimate_metric(spec, values, self._design)
        baseline = self._values(best, worst, self._size if rule.kind == "superiority" else 0)
        return estimate_difference(spec, values, baseline, self._design)

    def _values(self, best: float, worst: float, adverse: int) -> Values:
        cells = Cells.blank(self._size, 1)._replace(positive=self._positive)
        cells.values[:adverse], cells.values[adverse:] = worst, best
        if self._spec.statistic in ("roc_auc", "average_precision"):
            cells.values[~self._positive] = worst
        return Values.of(cells, self._spec, self._groups)

    def _eligible_cases(self) -> tuple[Ints, Flags, int]:
        """The group and class of each case that the rule counts, and how many groups there are."""
        names = self._spec.sources or [self._spec.id]
        evaluators = [each for each in self._checked.project.evaluators if each.criterion in names]
        path, value = split_scope(self._rule.scope or "")
        numbers: dict[str, int] = {}
        groups, positive = [], []
        for case in self._checked.suite:
            number = numbers.setdefault(case.group_id or case.case_id, len(numbers))
            content = CaseContent.of(case)
            excluded = evaluators and all(e.why_left_out(content) for e in evaluators)
            if not excluded and (not path or value in values_at(content._asdict(), path)):
                groups.append(number)
                positive.append(all(each.applies_to(content.expected) for each in evaluators))
        return np.array(groups, dtype=int), np.array(positive, dtype=bool), len(numbers)


def _first(limit: int, holds: Callable[[int], bool]) -> int:
    return bisect_left(range(limit), True, key=holds)
