"""How many verdicts could change ("turn") without changing a rule's decision."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import Literal

import numpy as np

from oloproof_core.config.policy import Rule
from oloproof_core.gate.rules import decide_rule
from oloproof_core.metrics.analysis import Analysis
from oloproof_core.metrics.estimates import estimate_difference, estimate_metric
from oloproof_core.metrics.values import Values, ends_of
from oloproof_core.results import CacheReport
from oloproof_core.stats.methods import PREDICTED_RATE
from oloproof_core.stats.numerics import Flags, Ints
from oloproof_core.vocabulary import DecisionState

Way = Literal["down", "up", "missing"]


def turns(analysis: Analysis, rule: Rule) -> Iterator[Turn]:
    """Each way in which cases could turn against a rule, with and without the duplicates."""
    metric = analysis.by_rule[rule.id].metric
    if metric.unpaired or (metric.no_method and rule.kind != "observed_count"):
        return
    ways: list[Way] = ["down", "up"]
    ways += ["missing"] if rule.max_missing_fraction is not None or rule.min_support else []
    for number, cases in enumerate(analysis.samples_for(rule)):
        yield from (Turn(analysis, rule, cases, way, is_distinct=bool(number)) for way in ways)


class Turn:
    """One way for verdicts to change: to the bottom of their range, to the top, or to missing.

    The cases of a group change together.
    """

    def __init__(
        self, analysis: Analysis, rule: Rule, cases: Ints, way: Way, is_distinct: bool
    ) -> None:
        self._analysis, self._rule, self._way = analysis, rule, way
        spec = self._spec = analysis.run.specs[rule.metric]
        # Which cases a ranking can least afford to lose depends on their class, and a quantile
        # that is compared has no bar for a case to cross.
        self._has_no_slack = spec.statistic in ("roc_auc", "average_precision") or (
            spec.statistic == "quantile" and rule.compares
        )
        # With predictions, the order of the cases matters too, so none are the worst to lose.
        self._has_no_slack |= analysis.by_rule[rule.id].metric.method == PREDICTED_RATE
        bar = f" past {rule.max if rule.min is None else rule.min}" * (spec.statistic == "quantile")
        self._name_in_suite = f"{rule.metric} {way}{bar}"
        self.name = " ".join(filter(None, [self._name_in_suite, rule.scope, "once" * is_distinct]))
        self._baseline: Values | None = None
        self._values = analysis.frame.values(spec).take(cases)
        self._unpaired, self._is_distinct = analysis.unpaired_for(rule), is_distinct
        if rule.compares and analysis.pairing and not self._unpaired:
            cases, self._values, self._baseline = analysis.pairing.sides(spec, cases)
        self._group = analysis.frame.group[cases]
        self.groups = np.unique(self._group[self._could_turn()])
        self._worst_first = self._by_effect()

    def slack(self, limit: int) -> int:
        """The most groups, up to `limit`, that could turn."""
        if self._analysis.by_rule[
            self._rule.id
        ].metric.n_labels:  # labels do not follow new answers
            return 0
        if self.bears(limit):
            return limit
        return bisect_left(range(1, limit), True, key=lambda count: not self.bears(count))

    def bears(self, count: int) -> bool:
        if self._has_no_slack:
            return not count
        return self._states(count) == self._states(0)

    def unseen(self, cache: CacheReport) -> int:
        """The most that the run's check could have missed: all, if it did not look this way."""
        bounds = cache.unseen_at_most
        return min(bounds.get(name, cache.reused) for name in (self.name, self._name_in_suite))

    def _could_turn(self) -> Flags:
        values, (low, high) = self._values, ends_of(self._spec)
        if self._spec.selective or self._has_no_slack:  # any new answer could matter
            return np.ones(len(values.low), bool)
        room = {"down": values.high > low, "up": values.low < high, "missing": values.complete}
        return np.asarray(room[self._way] & (values.exclusion == 0))

    def _by_effect(self) -> Ints:
        values = self._values.minus(self._baseline) if self._baseline else self._values
        counts = values.exclusion == 0
        # A bound is lowered most by losing its highest values, and raised most by its lowest.
        effect = {
            "down": values.low + 1e-9 * np.arctan(values.high),
            "up": -values.high - 1e-9 * np.arctan(values.low),
            "missing": values.complete * 1.0,
        }[self._way]
        groups, members = np.unique(self._group[counts], return_inverse=True)
        means = np.bincount(members, effect[counts]) / np.bincount(members)
        ordered: Ints = groups[np.argsort(-means, kind="stable")]
        return ordered

    def _states(self, count: int) -> list[DecisionState]:
        """Under each split of the error budget that its family could make."""
        analysis, rule, (low, high) = self._analysis, self._rule, ends_of(self._spec)
        turned = np.isin(self._group, self._worst_first[:count])
        near, far = (high, low) if self._way == "up" else (low, high)
        values = self._values.with_value(
            turned, None if self._way == "missing" else near, self._spec
        )
        if self._unpaired:
            estimate = self._unpaired.estimate(self._spec, values, rule.scope, self._is_distinct)
        elif self._baseline and analysis.pairing:
            baseline = self._baseline.with_value(turned, far, self._spec)
            estimate = estimate_difference(
                self._spec, values, baseline, analysis.pairing.design, rule.scope
            )
        else:
            estimate = estimate_metric(self._spec, values, analysis.frame.design, rule.scope)
        policy, support = analysis.run.policy, analysis.run.row.min_slice_support
        splits = range(2, policy.family_size(rule) + 1)
        metrics = [estimate.metric, *(estimate.at(tests=tests) for tests in splits)]
        return [decide_rule(rule, metric, policy, support).state for metric in metrics]
