from dataclasses import replace
from functools import cached_property

import numpy as np

from oloproof_core.config.metrics import MetricSpec
from oloproof_core.config.policy import Rule
from oloproof_core.config.slices import scope_of, split_scope
from oloproof_core.errors import ConfigError, suggest
from oloproof_core.metrics.frame import Frame
from oloproof_core.metrics.pairing import Pairing
from oloproof_core.metrics.readings import Reading, corrected, read
from oloproof_core.metrics.sampling import Draw
from oloproof_core.metrics.trust import doubts
from oloproof_core.metrics.values import ends_of
from oloproof_core.metrics.weak_slices import weak_slices
from oloproof_core.results import MAX_NAMED_CASES, Metric
from oloproof_core.runs.stored import Run
from oloproof_core.stats.arrays import Ints
from oloproof_core.stats.correction import Corrected
from oloproof_core.store import labels
from oloproof_core.vocabulary import NO_BASELINE, NOT_COMPARABLE

_MOST_SLICES = 100  # of one path: the largest are measured


class Look:
    """What each rule reads after the first `cases` of a run. A case with no verdict is missing."""

    def __init__(self, run: Run, cases: int | None = None) -> None:
        self.run, self.frame = run, Frame(run, cases)
        self._readings: dict[tuple[str, str | None], Reading] = {}
        self._doubts: dict[tuple[str, str, bool], dict[str, str]] = {}
        self.by_rule = {rule.id: self._for_rule(rule) for rule in run.policy.rules}

    def cases_in(self, scope: str | None) -> Ints | None:
        if scope is None:
            return None
        path, value = split_scope(scope)
        if value not in (slices := self.frame.slices(path)):
            raise ConfigError(
                f"No case of {self.run.id} has {path}={value}.", suggest(value, slices)
            )
        return slices[value]

    @cached_property
    def _pairing(self) -> Pairing | None:
        return Pairing(self.frame, baseline) if (baseline := self.run.baseline) else None

    def _reading(self, spec: MetricSpec, scope: str | None = None) -> Reading:
        if (spec.id, scope) not in self._readings:
            values, cases = self.frame.values(spec), self.cases_in(scope)
            values = values if cases is None else values.take(cases)
            reading = read(spec, values, self.frame.design, scope)
            reading = reading if scope else self._with_labels(spec, reading)
            self._readings[spec.id, scope] = self._doubted(spec, reading, self.run)
        return self._readings[spec.id, scope]

    def _with_labels(self, spec: MetricSpec, reading: Reading) -> Reading:
        run, design = self.run, self.frame.design
        if design.replicated or design.grouped or reading.bounder is None or spec.deterministic:
            return reading
        sample = labels.sample_of(run.store, run.row, spec.id)
        draw = Draw(self.frame, spec, sample) if sample else None
        if not (sample and draw and len(draw.labels)):
            return reading
        # An evaluator that was changed after the labels were seen may have been fitted to them.
        weight = sample.weight if sample.version == spec.version else 0
        correction = Corrected(draw.labels, draw.verdicts, weight, ends_of(spec))
        return corrected(reading, correction, int((~np.isnan(draw.labels)).sum()))

    def _doubted(self, spec: MetricSpec, reading: Reading, *runs: Run) -> Reading:
        found: dict[str, str] = {}
        for run in runs:
            if (key := (run.id, spec.id, bool(reading.metric.n_labels))) not in self._doubts:
                self._doubts[key] = doubts(run, spec, self.run.policy, corrected=key[2])
            found |= self._doubts[key]
        return replace(reading, metric=reading.metric.model_copy(update={"doubts": found}))

    def _for_rule(self, rule: Rule) -> Reading:
        spec = self.run.specs[rule.metric]
        if not rule.compares:
            return self._reading(spec, rule.scope)
        if self._pairing and self._pairing.can_compare(spec):
            difference = self._pairing.reading(spec, rule.scope, self.cases_in(rule.scope))
            return self._doubted(spec, difference, self.run, self._pairing.baseline)
        gap = NOT_COMPARABLE if self._pairing else NO_BASELINE
        unread = {"estimate": None, "interval": None, "method": None, "unpaired": gap}
        return Reading(self._reading(spec, rule.scope).metric.model_copy(update=unread), 0)


class Measurement(Look):
    """The look at the end, with everything else that a result reports."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.metrics = [self._with_flaky_cases(spec) for spec in run.specs.values()]
        scopes = [scope for path in run.row.slices for scope in self._supported(path)]
        wanted = [(spec.id, scope) for spec in run.specs.values() for scope in scopes]
        wanted += [(rule.metric, rule.scope) for rule in run.policy.rules if rule.scope]
        self.slices = [self._reading(run.specs[id], at).metric for id, at in dict.fromkeys(wanted)]
        self.weak_slices = weak_slices(self.frame)
        self.comparison = self._pairing.comparison() if self._pairing else None

    def _supported(self, path: str) -> list[str]:
        sizes = {value: len(cases) for value, cases in self.frame.slices(path).items()}
        largest = sorted(sorted(sizes, key=lambda value: -sizes[value])[:_MOST_SLICES])
        return [
            scope_of(path, each)
            for each in largest
            if sizes[each] >= self.run.row.min_slice_support
        ]

    def _with_flaky_cases(self, spec: MetricSpec) -> Metric:
        metric, values = self._reading(spec).metric, self.frame.values(spec)
        if not (spec.is_rate and self.run.row.replicates > 1):
            return metric
        [flaky] = np.nonzero((values.exclusion == 0) & (values.low > 0) & (values.high < 1))
        names = self.frame.names(flaky[:MAX_NAMED_CASES])
        return metric.model_copy(update={"n_flaky": len(flaky), "flaky_cases": names})


def measure(run: Run) -> Measurement:
    return Measurement(run)
