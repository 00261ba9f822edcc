"""Every metric of a run, at an interim point or at its end."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from oloproof_core.config.metrics import MetricSpec
from oloproof_core.config.policy import Rule, scope_of, split_scope
from oloproof_core.errors import ConfigError, suggest
from oloproof_core.metrics.comparison import Pairing
from oloproof_core.metrics.estimates import Estimate, corrected, estimate_metric
from oloproof_core.metrics.frame import Frame
from oloproof_core.metrics.labels import SampleOrder
from oloproof_core.metrics.unpaired import Unpaired
from oloproof_core.metrics.validation import validation_issues
from oloproof_core.metrics.values import code_of, ends_of
from oloproof_core.metrics.weak_slices import weak_slices
from oloproof_core.results import MAX_NAMED_CASES, Metric
from oloproof_core.stats.correction import Corrected
from oloproof_core.stats.numerics import Ints
from oloproof_core.store import labels
from oloproof_core.store.run import Run
from oloproof_core.vocabulary import (
    MOSTLY_NO_EXPECTED,
    NO_BASELINE,
    NO_EXPECTED,
    NOT_COMPARABLE,
    NOT_RUN,
    NOT_SELECTED,
    SKIPPED,
    Experiment,
)

_MOST_SLICES = 100  # of one path: the largest are measured


class Analysis:
    """What each rule reads after the first `cases` of a run. A case with no verdict is missing."""

    def __init__(
        self,
        run: Run,
        cases: int | None = None,
        baseline: Frame | None = None,
        pending: Sequence[int] = (),
    ) -> None:
        """`baseline` is the frame of the run's baseline, if that has been read already.

        Leaving out `pending` cases favours the quick ones, so it serves only for a forecast.
        """
        self.run, self.frame, self._baseline = run, Frame(run, cases, pending), baseline
        self._estimates: dict[tuple[str, str | None], Estimate] = {}
        self._sample_orders: dict[str, SampleOrder | None] = {}
        self._issues: dict[tuple[str, str, bool], dict[str, str]] = {}
        self.by_rule = {rule.id: self._for_rule(rule) for rule in run.policy.rules}

    def cases_in(self, scope: str | None) -> Ints:
        if scope is None:
            return np.arange(self.run.suite.size)
        path, value = split_scope(scope)
        if value not in (slices := self.frame.slices(path)):
            if self.run.row.experiment == Experiment.MONITOR:  # a day's sample may lack a slice
                return np.arange(0)
            raise ConfigError(
                f"No case of {self.run.id} has {path}={value}.", suggest(value, slices)
            )
        return slices[value]

    def samples(self, spec: MetricSpec, scope: str | None) -> list[Ints]:
        """The cases in scope and, if some repeat, those left when each is counted once."""
        cases = self.cases_in(scope)
        if spec.keeps_duplicates or not self.run.suite.duplicates:
            return [cases]
        distinct = self.frame.without_duplicates(spec, cases)
        repeats = len(distinct) < (self.frame.values(spec).exclusion[cases] == 0).sum()
        return [cases, distinct] if repeats else [cases]

    def samples_for(self, rule: Rule) -> list[Ints]:
        """The same for a rule. There are also two if only its unpaired baseline has repeats."""
        spec, unpaired = self.run.specs[rule.metric], self.unpaired_for(rule)
        samples = self.samples(spec, rule.scope)
        return (
            [samples[0], samples[-1]] if unpaired and unpaired.baseline_repeats(spec) else samples
        )

    @cached_property
    def pairing(self) -> Pairing | None:
        if self._baseline:
            return Pairing(self.frame, self._baseline)
        return Pairing(self.frame, Frame(old)) if (old := self.run.baseline) else None

    @cached_property
    def _unpaired(self) -> Unpaired | None:
        return Unpaired(self.pairing) if self.pairing else None

    def unpaired_for(self, rule: Rule) -> Unpaired | None:
        """The comparison that decides this rule, if that is an unpaired one."""
        found = self._unpaired if rule.compares else None
        return (
            found
            if found and found.decides and found.measures(self.run.specs[rule.metric])
            else None
        )

    def _estimate(self, spec: MetricSpec, scope: str | None = None) -> Estimate:
        if (spec.id, scope) not in self._estimates:
            estimate = _with_distinct(
                [self._estimate_over(spec, scope, at) for at in self.samples(spec, scope)]
            )
            is_corrected = bool(estimate.metric.n_labels)
            self._estimates[spec.id, scope] = self._with_issues(
                spec, estimate, [self.run], is_corrected
            )
        return self._estimates[spec.id, scope]

    def _estimate_over(self, spec: MetricSpec, scope: str | None, cases: Ints) -> Estimate:
        design = self.frame.design
        if scope and all(rule.scope != scope for rule in self.run.policy.rules):
            # Exact spending is too slow for hundreds of slices that are only shown.
            design = design._replace(looks=None)
        values = self.frame.values(spec)
        estimate = estimate_metric(spec, values.take(cases), design, scope)
        if spec.is_rate and len(overruled := self._failed_by_labels(spec, cases)):
            failed = np.isin(np.arange(len(values.low)), overruled)
            counted = estimate_metric(
                spec, values.with_value(failed, 0, spec).take(cases), design
            ).metric
            counts = counted.model_dump(include={"n_failures", "n_possible_failures"})
            estimate.metric = estimate.metric.model_copy(update=counts)
        can_correct = not (scope or design.replicated or design.grouped or estimate.bounder is None)
        if can_correct and (draw := self._sample_order(spec)):
            labels, verdicts = draw.among(cases)
            if n_labels := int((~np.isnan(labels)).sum()):
                correction = Corrected(labels, verdicts, draw.weight, ends_of(spec))
                return corrected(estimate, correction, n_labels)
        return estimate

    def _failed_by_labels(self, spec: MetricSpec, cases: Ints) -> Ints:
        """The cases that a person has failed, which are failures whatever a judge said."""
        draws = filter(None, map(self._sample_order, self.run.parts_of(spec)))
        return np.intersect1d(cases, [at for draw in draws for at in draw.failures.tolist()])

    def _sample_order(self, spec: MetricSpec) -> SampleOrder | None:
        if spec.id not in self._sample_orders:
            run = self.run
            sample = None if spec.deterministic else labels.sample_of(run.store, run.row, spec.id)
            self._sample_orders[spec.id] = SampleOrder(self.frame, spec, sample) if sample else None
        return self._sample_orders[spec.id]

    def _with_issues(
        self, spec: MetricSpec, estimate: Estimate, runs: list[Run], is_corrected: bool = False
    ) -> Estimate:
        found = self._mostly_without_expected(spec, estimate.metric.scope)
        for run in runs:
            if (key := (run.id, spec.id, is_corrected)) not in self._issues:
                self._issues[key] = validation_issues(run, spec, self.run.policy, is_corrected)
            found |= self._issues[key]
        return replace(estimate, metric=estimate.metric.model_copy(update={"doubts": found}))

    def _mostly_without_expected(self, spec: MetricSpec, scope: str | None) -> dict[str, str]:
        for part in self.run.parts_of(spec):
            exclusions = self.frame.values(part).exclusion[self.cases_in(scope)]
            lacking = np.isin(exclusions, [code_of(NO_EXPECTED), code_of(SKIPPED)]).sum()
            meant = ~np.isin(exclusions, [code_of(NOT_RUN), code_of(NOT_SELECTED)])
            if 2 * lacking > meant.sum() and not part.optional:
                return {MOSTLY_NO_EXPECTED: part.id}
        return {}

    def _for_rule(self, rule: Rule) -> Estimate:
        spec, pairing = self.run.specs[rule.metric], self.pairing if rule.compares else None
        if rule.kind == "observed_count":  # labels correct a rate, but not a count
            return self._with_issues(spec, self._estimate(spec, rule.scope), [self.run])
        if not rule.compares:
            return self._estimate(spec, rule.scope)
        if pairing and pairing.can_compare(spec) and pairing.covers(spec):
            samples = self.samples(spec, rule.scope)
            difference = _with_distinct(
                [pairing.estimate(spec, rule.scope, at, rule.is_relative) for at in samples]
            )
            return self._with_issues(spec, difference, [self.run, pairing.baseline])
        if pairing and (unpaired := self.unpaired_for(rule)):
            sides = (self.frame.values(spec).take(at) for at in self.samples_for(rule))
            difference = _with_distinct(
                [
                    unpaired.estimate(spec, values, rule.scope, bool(number), rule.is_relative)
                    for number, values in enumerate(sides)
                ]
            )
            return self._with_issues(spec, difference, [self.run, pairing.baseline])
        gap = NOT_COMPARABLE if pairing else NO_BASELINE
        unread = {"estimate": None, "interval": None, "method": None, "unpaired": gap}
        return Estimate(self._estimate(spec, rule.scope).metric.model_copy(update=unread), 0)


def _with_distinct(estimates: list[Estimate]) -> Estimate:
    """The estimate on all cases, with the estimate on distinct cases attached if some repeat."""
    estimate, *distinct = estimates
    for each in distinct:
        metric = estimate.metric.model_copy(update={"without_duplicates": each.metric})
        return replace(estimate, metric=metric, without_duplicates=each)
    return estimate


class Measurement(Analysis):
    """The final analysis, with everything else that a result reports."""

    def __init__(self, run: Run, baseline: Frame | None = None) -> None:
        super().__init__(run, baseline=baseline)
        self.metrics = [self._with_flaky_cases(spec) for spec in run.specs.values()]
        scopes = [scope for path in run.row.slices for scope in self._supported(path)]
        wanted = [(spec.id, scope) for spec in run.specs.values() for scope in scopes]
        wanted += [(rule.metric, rule.scope) for rule in run.policy.rules if rule.scope]
        self.slices = [self._estimate(run.specs[id], at).metric for id, at in dict.fromkeys(wanted)]
        self.weak_slices = weak_slices(self.frame)
        self.comparison = self._unpaired.comparison() if self._unpaired else None

    def _supported(self, path: str) -> list[str]:
        sizes = {value: len(cases) for value, cases in self.frame.slices(path).items()}
        largest = sorted(sorted(sizes, key=lambda value: -sizes[value])[:_MOST_SLICES])
        return [
            scope_of(path, each)
            for each in largest
            if sizes[each] >= self.run.row.min_slice_support
        ]

    def _with_flaky_cases(self, spec: MetricSpec) -> Metric:
        metric, values = self._estimate(spec).metric, self.frame.values(spec)
        if not (spec.is_rate and self.run.row.replicates > 1):
            return metric
        [flaky] = np.nonzero((values.exclusion == 0) & (values.low > 0) & (values.high < 1))
        names = self.frame.names(flaky[:MAX_NAMED_CASES])
        return metric.model_copy(update={"n_flaky": len(flaky), "flaky_cases": names})


def measure(run: Run) -> Measurement:
    return Measurement(run)
