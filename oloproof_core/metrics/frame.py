"""A run's verdicts and slices, read from the store into arrays."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial

import numpy as np

from oloproof_core.config.metrics import MetricSpec
from oloproof_core.config.policy import values_at
from oloproof_core.config.pricing import cost_usd
from oloproof_core.config.recorded_slices import is_recorded
from oloproof_core.jsondata import Json, first_key
from oloproof_core.metrics import recorded
from oloproof_core.metrics.estimates import Design, Looks
from oloproof_core.metrics.values import Cells, Values, all_pass, code_of
from oloproof_core.records import Usage
from oloproof_core.stats.numerics import Floats, Ints
from oloproof_core.stats.predicted import unpacked
from oloproof_core.store import executions, judgments, suites
from oloproof_core.store.run import Run
from oloproof_core.vocabulary import EXCLUSIONS, NOT_RUN

_CODES = {reason: code_of(reason) for reason in EXCLUSIONS}
_CONTENTS_HELD = 2000  # so that memory does not grow with metadata that is each case's own


class Frame:
    """The values of the first `cases` in the run's order; by default, of all that it needs."""

    def __init__(self, run: Run, cases: int | None = None, pending: Sequence[int] = ()) -> None:
        self.run, self._pending = run, pending
        self.cases = cases or run.cases_needed
        self.share = run.schedule.share(self.cases)
        self.group = np.array(run.groups) if run.groups else np.arange(run.suite.size)
        self._values: dict[str, Values] = {}
        self._cells: dict[str, Cells] = {}
        self._slices: dict[str, dict[str, Ints]] = {}

    @property
    def design(self) -> Design:
        policy, suite = self.run.policy, self.run.suite
        return Design(
            tail=policy.tail * self.share,
            replicated=self.run.row.replicates > 1,
            grouped=suite.grouped,
            time_ordered=suite.time_ordered,
            allow_approximate=policy.allow_approximate_methods,
            looks=self._looks,
        )

    @cached_property
    def _looks(self) -> Looks | None:
        plan, schedule = self.run.early_stopping, self.run.schedule
        if not (plan and plan.spends_exactly and self.cases in schedule.interim_analyses):
            return None
        ends = [end for end in schedule.interim_analyses if end <= self.cases]
        size = self.run.suite.size
        predictions = {name: unpacked(each, size) for name, each in plan.predictions.items()}
        return Looks(np.argsort(schedule.order), ends, self.run.policy.tail, predictions)

    def values(self, spec: MetricSpec) -> Values:
        if spec.id not in self._values:
            values = Values.of(self.cells(spec), spec, self.group)
            not_run = [*self._pending, *self.run.schedule.order[self.cases :]]
            values.exclusion[not_run] = code_of(NOT_RUN)
            self._values[spec.id] = values
        return self._values[spec.id]

    def with_errors_as(self, spec: MetricSpec, value: float) -> Floats:
        """Each case's mean, if an error had this value. NaN for a case that does not count."""
        cells = self.cells(spec)
        filled = np.where(cells.errors & np.isnan(cells.values), value, cells.values)
        means = Values.of(cells._replace(values=filled), spec, self.group).seen
        return np.where(self.values(spec).exclusion == 0, means, np.nan)

    def first_replicate(self, spec: MetricSpec) -> Floats:
        return self.cells(spec).values[:, 0]

    def slices(self, path: str) -> dict[str, Ints]:
        """The positions of the cases with each value at `path`."""
        if path not in self._slices and is_recorded(path):
            self._keep(path, recorded.members(self.run, path, self.positions))
        elif path not in self._slices:
            field = first_key(path)
            self.slice_by(field, [path, *(p for p in self.run.row.slices if first_key(p) == field)])
        return self._slices[path]

    def slice_by(self, field: str, paths: Iterable[str]) -> None:
        """Find the slices at several paths into one field of the cases, in one reading of it."""
        members: dict[str, dict[str, list[int]]] = {
            path: defaultdict(list) for path in paths if path not in self._slices
        }
        for content, positions in self.contents(field) if members else ():
            for path, found in members.items():
                for value in values_at({field: content}, path):
                    found[value] += positions
        for path, found in members.items():
            self._keep(path, found)

    def _keep(self, path: str, members: dict[str, list[int]]) -> None:
        self._slices[path] = {value: np.array(members[value]) for value in sorted(members)}

    @property
    def positions(self) -> list[int]:
        """Of the cases that it covers. After an early stop, others may have answers too."""
        return list(self.run.schedule.order[: self.cases])

    def without_duplicates(self, spec: MetricSpec, cases: Ints) -> Ints:
        """The cases that count, keeping only the first case or group with each input."""
        counted = cases[self.values(spec).exclusion[cases] == 0]
        if self._looks:  # exact spending needs each analysis to keep the cases of the last
            counted = counted[np.argsort(self._looks.places[counted])]
        _, firsts = np.unique(self._originals[counted], return_index=True)
        return np.extract(np.isin(self.group[counted], self.group[counted[firsts]]), counted)

    @cached_property
    def _originals(self) -> Ints:
        """For each case, a number that its duplicates share. Groups match only in full."""
        numbers = np.arange(self.run.suite.size)
        positions, firsts = np.array(self.run.suite.duplicates).T
        numbers[positions] = firsts
        if not self.run.suite.grouped:
            return numbers
        inputs: dict[int, set[int]] = defaultdict(set)
        for group, number in zip(self.group.tolist(), numbers.tolist(), strict=True):
            inputs[group].add(number)
        known: dict[frozenset[int], int] = {}
        original = {
            group: known.setdefault(frozenset(each), group) for group, each in inputs.items()
        }
        return np.array([original[group] for group in self.group.tolist()])

    def names(self, positions: Ints) -> tuple[str, ...]:
        return suites.case_ids(self.run.store, self.run.row.suite, positions.tolist())

    def contents(self, field: str) -> Iterator[tuple[Json, list[int]]]:
        """Each content of a field, with cases that have it. If there are many, one may recur."""
        positions: dict[str, list[int]] = defaultdict(list)
        for position, text in enumerate(suites.column(self.run.store, self.run.row.suite, field)):
            positions[text].append(position)
            if len(positions) == _CONTENTS_HELD or position == self.run.suite.size - 1:
                yield from ((json.loads(text), cases) for text, cases in positions.items())
                positions.clear()

    def cells(self, spec: MetricSpec) -> Cells:
        if spec.statistic == "quantile":
            return self._measured(spec)
        parts = [self._verdicts(name) for name in spec.sources or [spec.id]]
        return all_pass(parts) if len(parts) > 1 else parts[0]

    def _verdicts(self, criterion: str) -> Cells:
        if criterion not in self._cells:
            run = self.run
            cells = self._cells[criterion] = Cells.blank(run.suite.size, run.row.replicates)
            for rows in judgments.of_criterion(run.store, run.row, criterion, run.n_calls):
                positions, replicates, values, reasons, positive = zip(*rows, strict=True)
                at = np.array(positions), np.array(replicates)
                cells.values[at] = np.array(values, dtype=float)
                if any(reasons):
                    cells.exclusions[at] = [_CODES.get(reason, 0) for reason in reasons]
                    cells.errors[at] = [bool(each) and each not in _CODES for each in reasons]
                if any(positive):
                    cells.positive[at[0][np.array(positive, dtype=bool)]] = True
        return self._cells[criterion]

    def _measured(self, spec: MetricSpec) -> Cells:
        # A case's replicates are not independent, and the first has the same distribution as any.
        run, source = self.run, spec.sources[0]
        cells = Cells.blank(run.suite.size, 1)
        if spec.content_read == "artifacts":
            for each in recorded.answers_to(run, range(run.suite.size)):
                if not each.replicate:
                    cells.values[each.position, 0] = recorded.number_in(source, each)
            return cells
        read: Callable[..., float | None]
        if spec.content_read:
            pages = executions.first_outputs(run.store, run.row)
            read = partial(recorded.number_at, source)
        elif source == "cost_usd":
            pages, read = (
                executions.first_replicates(run.store, run.row, *Usage._fields),
                self._cost,
            )
        else:
            pages, read = executions.first_replicates(run.store, run.row, source), lambda each: each
        for rows in pages:
            values = [read(*row[1:]) for row in rows]
            cells.values[[row[0] for row in rows], 0] = np.array(values, dtype=float)
        return cells

    def _cost(
        self, tokens_in: int | None, tokens_out: int | None, model: str | None
    ) -> float | None:
        return cost_usd(self.run.prices.rates(model, tokens_in=tokens_in), tokens_in, tokens_out)
