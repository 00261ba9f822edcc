"""What a rule can come to, found by putting imagined results through the real metrics and gate."""

import json
from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oloproof_core.config.metrics import MetricSpec
from oloproof_core.config.policy import Rule
from oloproof_core.config.slices import split_scope, values_at
from oloproof_core.gate.rules import FAIL, PASS, decide
from oloproof_core.metrics.readings import Design, Reading, read, read_difference
from oloproof_core.metrics.values import Cells, Values
from oloproof_core.pipeline.request import Checked
from oloproof_core.reports.advice import advice_for
from oloproof_core.reports.wording import counted
from oloproof_core.results import Decision, Metric
from oloproof_core.stats import sequential
from oloproof_core.stats.arrays import Flags, Ints

_LARGEST_SUITE = 1_000_000


class Outlook(NamedTuple):
    words: str
    can_pass: bool


def outlooks(checked: Checked) -> list[Outlook]:
    return [_Imagined(checked, rule).outlook() for rule in checked.policy.rules]


class _Imagined:
    def __init__(self, checked: Checked, rule: Rule) -> None:
        project, policy, suite = checked.project, checked.policy, checked.suite
        self._checked, self._rule = checked, rule
        self._spec: MetricSpec = next(spec for spec in project.specs if spec.id == rule.metric)
        self._groups, self._positive, units = self._eligible_cases()
        self._size = len(self._groups)
        looks = sequential.looks(policy.early_stopping_batch_size, units * policy.early_stopping)
        tail = policy.tail * sequential.share(len(looks), early=False)
        structure = project.settings.replicates > 1, suite.grouped, suite.time_ordered
        self._design = Design(tail, *structure, policy.allow_approximate_methods)

    def outlook(self) -> Outlook:
        best = self._reading(adverse=0)
        decision = self._decide(best.metric)
        start = f"{decision.rule_id} ({decision.metric} {decision.requirement})"
        if decision.state is PASS:
            return Outlook(f"{start}: {self._room()}.", True)
        needed = _first(_LARGEST_SUITE, lambda n: n > self._size > 0 and self._passes(best, n))
        if needed < _LARGEST_SUITE:
            words = f"cannot PASS on {self._size:,} cases, even at best; it needs {needed:,}."
        elif decision.reasons[0].startswith("interval_overlaps"):
            words = "no suite can prove this. Use `kind: observed_count` for 'never'."
        else:
            words = f"always {decision.state}: {advice_for(decision.reasons[0])}"
        return Outlook(f"{start}: {words}", False)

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

    def _passes(self, best: Reading, cases: int) -> bool:
        return self._decide(best.at(scale=cases / self._size)).state is PASS

    def _decide(self, metric: Metric) -> Decision:
        support = self._checked.project.settings.min_slice_support
        return decide(self._rule, metric, self._checked.policy, support)

    def _reading(self, adverse: int) -> Reading:
        """With so many cases at their worst, and the rest at their best."""
        rule, spec = self._rule, self._spec
        low, high = spec.range[0] or 0, 1e12 if spec.range[1] is None else spec.range[1]
        best, worst = (low, high) if rule.wants_less(spec.lower_is_better) else (high, low)
        values = self._values(best, worst, adverse)
        if not rule.compares:
            return read(spec, values, self._design)
        baseline = self._values(best, worst, self._size if rule.kind == "superiority" else 0)
        return read_difference(spec, values, baseline, self._design)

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
            content = {"expected": json.loads(case.expected), "metadata": json.loads(case.meta)}
            excluded = evaluators and all(e.exclusion(content["expected"]) for e in evaluators)
            if not excluded and (not path or value in values_at(content, path)):
                groups.append(number)
                positive.append(all(each.is_served_by(content["expected"]) for each in evaluators))
        return np.array(groups, dtype=int), np.array(positive, dtype=bool), len(numbers)


def _first(limit: int, holds: Callable[[int], bool]) -> int:
    return bisect_left(range(limit), True, key=holds)
