"""A run compared with its baseline, case by case."""

from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

import numpy as np

from oloproof_core.config.metrics import MetricSpec
from oloproof_core.config.policy import Policy
from oloproof_core.metrics.estimates import Estimate, estimate_difference, observed_value
from oloproof_core.metrics.frame import Frame
from oloproof_core.metrics.values import Values, code_of, ends_of
from oloproof_core.results import MAX_NAMED_CASES, Comparison, Difference, Stop
from oloproof_core.stats.numerics import Bounds, Ints
from oloproof_core.store import suites
from oloproof_core.store.run import Run
from oloproof_core.vocabulary import FROM_BUNDLE, NOT_SELECTED


class Flips(NamedTuple):
    """Positions in the candidate. A case counts once, however many replicates it has."""

    better: Ints
    worse: Ints


_NO_FLIPS = Flips(np.array([], int), np.array([], int))


class Pairing:
    def __init__(self, candidate: Frame, old: Frame) -> None:
        self.baseline, self.new, self.old = old.run, candidate, old
        run, baseline = candidate.run, old.run
        self._is_blank = "raw_inputs" in (*run.row.withheld, *baseline.row.withheld)
        if run.row.suite == baseline.row.suite:
            everything = np.arange(run.suite.size)
            pairs = np.stack([everything, everything, np.ones_like(everything)], axis=1)
        else:
            reads_metadata = any(
                spec.reads_metadata or spec.type in ("python", "custom") for spec in run.criteria
            )
            whole_case = reads_metadata or self._is_blank
            rows = suites.pair(run.store, run.row.suite, baseline.row.suite, whole_case)
            pairs = np.array(rows, dtype=int).reshape(-1, 3)
        self._same_ids_in_new: Ints = pairs[:, 0]
        self.same_ids_in_old: Ints = pairs[:, 1]  # whether or not the case was edited
        self._in_new, self._in_old, _ = pairs[pairs[:, 2] == 1].T
        own = candidate.design
        # Either run may have stopped at any interim analysis, so their error shares multiply.
        self.design = own._replace(
            tail=own.tail * self.old.share,
            grouped=own.grouped or baseline.suite.grouped,
            time_ordered=own.time_ordered or baseline.suite.time_ordered,
            looks=None,
        )

    def can_compare(self, spec: MetricSpec) -> bool:
        return spec.measures_as(self.old.run.specs.get(spec.id))

    def estimate(
        self,
        spec: MetricSpec,
        scope: str | None = None,
        cases: Ints | None = None,
        relative: bool = False,
    ) -> Estimate:
        _, new, old = self.sides(spec, cases)
        return estimate_difference(spec, new, old, self.design, scope, relative)

    def sides(self, spec: MetricSpec, cases: Ints | None) -> tuple[Ints, Values, Values]:
        """Those of the candidate's `cases` that are paired, and each run's values on them."""
        new, old = self._sides(spec)
        if cases is None:
            return self._in_new, new, old
        inside = np.isin(self._in_new, cases)
        return self._in_new[inside], new.take(inside), old.take(inside)

    @property
    def covers_the_suite(self) -> bool:
        """Whether at least half of the candidate's cases are in the baseline, unchanged."""
        return 2 * len(self._in_new) >= self.new.run.suite.size

    def covers(self, spec: MetricSpec) -> bool:
        """The same, of the cases that a metric's `where` selects."""
        new, old = (
            side.cells(spec).exclusions[:, 0] != code_of(NOT_SELECTED)
            for side in (self.new, self.old)
        )
        return bool(2 * (new[self._in_new] & old[self._in_old]).sum() >= new.sum())

    def comparison(self) -> Comparison:
        run, baseline = self.new.run, self.old.run
        specs, same_ids = run.specs.values(), len(self.same_ids_in_old)
        bundle = (baseline.row.config or {}).get(FROM_BUNDLE)
        return Comparison(
            baseline_run_id=baseline.original.id,
            baseline_version=baseline.row.declared_version,
            baseline_stop=baseline.row.stop and Stop(**baseline.row.stop | {"detail": None}),
            bundle=bundle,
            changed_rules=_changed_rules(run, baseline) if bundle else (),
            baseline_started_at=datetime.fromtimestamp(baseline.row.started_at, UTC),
            same_system=run.row.system_version == baseline.row.system_version,
            n_shared=len(self._in_new),
            n_changed=same_ids - len(self._in_new),
            n_only_candidate=run.suite.size - same_ids,
            n_only_baseline=baseline.suite.size - same_ids,
            differences=tuple(self._difference(spec) for spec in specs if self.can_compare(spec)),
            not_comparable=tuple(spec.id for spec in specs if not self.can_compare(spec)),
            rejudged=tuple(baseline.rejudged_criteria),
            baseline_choice=run.baseline_choice,
        )

    @cached_property
    def baseline_positions(self) -> dict[int, int]:
        """For the position of each paired case in the candidate, its position in the baseline."""
        return dict(zip(self._in_new.tolist(), self._in_old.tolist(), strict=True))

    @cached_property
    def flips(self) -> dict[str, Flips]:
        """The cases that changed, by metric.

        Only a mean moves case by case; a latency or a ranking score always differs a little.
        """
        means = (spec for spec in self.new.run.specs.values() if spec.statistic == "mean")
        return {spec.id: self._flips(spec) for spec in means if self.can_compare(spec)}

    def flipped(self) -> tuple[set[int], set[int]]:
        """The positions of the cases that got better on any metric, and of those that got worse."""
        flips = self.flips.values()
        better = {position for each in flips for position in each.better.tolist()}
        return better, {position for each in flips for position in each.worse.tolist()}

    def _flips(self, spec: MetricSpec) -> Flips:
        """An error counts as the worst verdict, so a pass that turns into one is worse."""
        worst, best = self._worst_and_best(spec)
        new = self.new.with_errors_as(spec, worst)[self._in_new]
        old = self.old.with_errors_as(spec, worst)[self._in_old]
        rose, fell = self._in_new[new > old], self._in_new[new < old]
        return Flips(rose, fell) if best > worst else Flips(fell, rose)

    def hidden_loss(self, spec: MetricSpec) -> float:
        """How far the candidate is below where the baseline was, if an edit has since halved that.

        After a change of format, say, every old answer fails and anything would be no worse.
        """
        parts = self.new.run.parts_of(spec)
        return max((self._hidden_losses.get(part.id, 0) for part in parts), default=0)

    def loss_with_edited_cases(self, spec: MetricSpec) -> float:
        """How far the mean fell, if edited cases are paired too.

        Without the cases' content, a new tag cannot be told from a new question. So a change that
        breaks some cases and retags them would otherwise go unseen.
        """
        is_edited = len(self._in_new) < len(self.same_ids_in_old)
        if not (self._is_blank and is_edited and _has_a_scale(spec)):
            return 0
        low, high = ends_of(spec)
        was = self._merit(self.old, spec, self.same_ids_in_old)
        return (was - self._merit(self.new, spec, self._same_ids_in_new)) * (high - low)

    @cached_property
    def _hidden_losses(self) -> dict[str, float]:
        run, original, losses = self.new.run, self.baseline.original, {}
        before = Frame(original)
        for spec in (run.specs[name] for name in self.baseline.rejudged_criteria):
            # A new criterion may be one that has been renamed.
            gone = [each for each in original.criteria if each.id not in run.specs]
            former = [each for each in original.criteria if each.id == spec.id] or gone
            was = max((self._merit(before, each, self._in_old) for each in former), default=0)
            if _has_a_scale(spec) and 2 * self._merit(self.old, spec, self._in_old) < was:
                low, high = ends_of(spec)
                losses[spec.id] = (was - self._merit(self.new, spec, self._in_new)) * (high - low)
        return losses

    def _merit(self, side: Frame, spec: MetricSpec, cases: Ints) -> float:
        """The mean verdict, from 0 for the worst or an error to 1 for the best."""
        if not _has_a_scale(spec):
            return 0
        worst, best = self._worst_and_best(spec)
        merits = (side.with_errors_as(spec, worst)[cases] - worst) / (best - worst)
        return float(np.nansum(merits) / max(1, int((~np.isnan(merits)).sum())))

    def _worst_and_best(self, spec: MetricSpec) -> Bounds:
        low, high = ends_of(spec)
        return (high, low) if self.new.run.policy.wants_less(spec) else (low, high)

    def _sides(self, spec: MetricSpec) -> tuple[Values, Values]:
        new = self.new.values(spec).take(self._in_new)
        old = self.old.values(spec).take(self._in_old)
        return new._replace(group=new.group if self.new.run.groups else old.group), old

    def _difference(self, spec: MetricSpec) -> Difference:
        new, old = self._sides(spec)
        change = new.minus(old)
        improved, regressed = self.flips.get(spec.id, _NO_FLIPS)
        if not spec.selective:
            new, old = (side._replace(exclusion=change.exclusion) for side in (new, old))
        return Difference(
            **self.estimate(spec).metric.model_dump(),
            candidate=observed_value(spec, new),
            baseline=observed_value(spec, old),
            counts_flips=spec.id in self.flips,
            n_improved=len(improved),
            n_regressed=len(regressed),
            improved=self.new.names(improved[:MAX_NAMED_CASES]),
            regressed=self.new.names(regressed[:MAX_NAMED_CASES]),
        )


def _changed_rules(run: Run, baseline: Run) -> tuple[str, ...]:
    """The baseline's rules that are gone or different, and the other settings of its policy."""
    now, was = run.policy, Policy.model_validate(baseline.row.policy)
    settings = (name for name in Policy.model_fields if name != "rules")
    edited = [name for name in settings if getattr(now, name) != getattr(was, name)]
    return *(rule.id for rule in was.rules if rule not in now.rules), *edited


def _has_a_scale(spec: MetricSpec) -> bool:
    return spec.statistic == "mean" and None not in spec.range
