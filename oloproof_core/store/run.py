"""A run as the store holds it, and the order in which it takes its cases."""

import random
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, chain
from typing import Annotated, Any, Final, Self

from pydantic import Field

from oloproof_core.config.metrics import MetricSpec
from oloproof_core.config.policy import Policy, experiment_policy
from oloproof_core.config.pricing import DefaultPrice, Price, Prices
from oloproof_core.results import CacheReport, Document
from oloproof_core.stats import sequential
from oloproof_core.store import rejudged, runs, suites
from oloproof_core.store.database import Store
from oloproof_core.store.tables import RunRow, SuiteRow
from oloproof_core.vocabulary import BaselineChoice


class EarlyStopping(Document):
    """A run's plan. The defaults are the plan of the runs that were stored without these fields."""

    seed: int
    first_look: Annotated[int, Field(ge=1, lt=2**63)]
    stopped_after: int | None = None  # cases
    growth: Annotated[float, Field(ge=1.1, le=10)] = 1.5
    least_step: int = 1  # between two interim analyses
    spends_exactly: bool = False
    # By metric, the packed verdicts of the baseline. No dump has them, so a run that is received
    # never brings any: they could have been chosen once its own verdicts were known.
    predictions: dict[str, str] = Field({}, exclude=True)

    @classmethod
    def new(cls, seed: int, first_look: int) -> Self:
        return cls(seed=seed, first_look=first_look, growth=sequential.GROWTH, spends_exactly=True)

    @property
    def is_standard(self) -> bool:
        """Whether a policy gives this plan, or gave it in release 0.1.0."""
        given: dict[str, Any] = {"seed": self.seed, "first_look": self.first_look}
        plan = self.model_copy(update={"stopped_after": None})
        return plan in (self.new(**given), EarlyStopping(**given))


class Schedule:
    """The order of the cases, and after how many of them each interim analysis is made.

    An interim analysis reads a whole prefix of the order, and never splits a group.
    """

    def __init__(self, size: int, groups: Sequence[int] | None, plan: EarlyStopping | None) -> None:
        self.order: Sequence[int] = range(size)
        self.interim_analyses: list[int] = []
        if plan is None:
            return
        units: dict[int, list[int]] = {}
        for position, group in enumerate(groups or self.order):
            units.setdefault(group, []).append(position)
        # Python keeps random() the same for a seed in every version, but not shuffle().
        draw = random.Random(plan.seed).random
        shuffled = sorted(units.values(), key=lambda _: draw())
        ends = list(accumulate(map(len, shuffled)))
        self.order = list(chain.from_iterable(shuffled))
        sizes = sequential.interim_analyses(
            plan.first_look, len(shuffled), plan.growth, plan.least_step
        )
        self.interim_analyses = [ends[size - 1] for size in sizes]

    def share(self, cases: int) -> float:
        """The part of the error budget that an interval on the first `cases` may spend."""
        return sequential.share(len(self.interim_analyses), early=cases < len(self.order))


def _policy_of(row: RunRow) -> Policy:
    if row.experiment and not row.policy["rules"]:
        return experiment_policy(confidence_level=row.policy["confidence_level"])
    return Policy.model_validate(row.policy)


def _choice_of(row: RunRow) -> BaselineChoice:
    comparison = (row.result or {}).get("comparison") or {}
    return BaselineChoice(comparison.get("baseline_choice", BaselineChoice.AUTOMATIC))


class Run:
    """A run's row with its documents parsed, under a policy. It never changes once made.

    Args:
        policy: The policy to decide it under; by default the one that it was made with.
        egress: The categories of case content that may leave the machine.
        prices: Those of a run in progress, whose row does not have its default prices yet.
        baseline_choice: How it came by its baseline; by default as its stored result says.
        suite: Its suite's row, if that has been read already.
    """

    def __init__(
        self,
        store: Store,
        row: RunRow,
        policy: Policy | None = None,
        egress: tuple[str, ...] = (),
        prices: Prices | None = None,
        baseline_choice: BaselineChoice | None = None,
        suite: SuiteRow | None = None,
    ) -> None:
        self.store: Final = store
        self.row: Final = row
        self.id: Final = row.id
        self.egress: Final = egress
        self.policy: Final = policy or _policy_of(row)
        self.criteria: Final = [MetricSpec.model_validate(each) for each in row.criteria]
        declared = [MetricSpec.model_validate(each) for each in row.declared_metrics]
        self.specs: Final = {spec.id: spec for spec in (*self.criteria, *declared)}
        self.suite: Final = suite or suites.get(store, row.suite)
        listed = [Price.model_validate(each) for each in row.pricing]
        defaults = map(DefaultPrice.model_validate, row.default_prices or ())
        self.prices: Final = prices or Prices(listed, row.system, defaults)
        self.cache_report: Final = CacheReport.model_validate(row.cache)
        self.baseline_id: Final = row.baseline_id
        self.baseline_choice: Final = baseline_choice or _choice_of(row)
        plan = row.early_stopping
        self.early_stopping: Final = EarlyStopping(**plan) if plan else None

    @staticmethod
    def load(store: Store, run_id: str) -> Run:
        return Run(store, runs.get(store, run_id))

    def with_policy(self, policy: Policy) -> Run:
        return self._with(self.row, policy, self.baseline_choice)

    def with_choice(self, choice: BaselineChoice) -> Run:
        return self._with(self.row, self.policy, choice)

    def with_baseline(
        self, baseline_id: str | None, choice: BaselineChoice = BaselineChoice.AUTOMATIC
    ) -> Run:
        """If this run's evaluators have judged that one's answers, it is compared on those."""
        if baseline_id == self.baseline_id and self.row.rejudged_id:
            return self.with_choice(choice)
        copy_id = baseline_id and rejudged.newest(self.store, self.row, baseline_id)
        return self.with_columns(baseline_id=baseline_id, rejudged_id=copy_id).with_choice(choice)

    def with_columns(self, **columns: Any) -> Run:
        """A copy whose row has these values. The store is not written."""
        row = RunRow(**self.row.model_dump() | columns)
        return self._with(row, self.policy, self.baseline_choice)

    def _with(self, row: RunRow, policy: Policy, choice: BaselineChoice) -> Run:
        suite = self.suite if row.suite == self.row.suite else None
        return Run(self.store, row, policy, self.egress, self.prices, choice, suite)

    def parts_of(self, spec: MetricSpec) -> list[MetricSpec]:
        """The criteria whose verdicts a metric reads."""
        return [each for each in self.criteria if each.id in (spec.sources or [spec.id])]

    def unlike(self, other: Run) -> list[str]:
        """The metrics that the other run lacks, or measures in another way."""
        return [id for id, spec in self.specs.items() if not spec.measures_as(other.specs.get(id))]

    @property
    def n_calls(self) -> int:
        return self.suite.size * self.row.replicates

    @property
    def cases_needed(self) -> int:
        return (self.early_stopping and self.early_stopping.stopped_after) or self.suite.size

    @property
    def baseline(self) -> Run | None:
        """With the verdicts that this run is compared on, which may be those of a copy."""
        run_id = self.row.rejudged_id or self.baseline_id
        return Run.load(self.store, run_id) if run_id else None

    @cached_property
    def original(self) -> Run:
        """The run itself or, if it is a baseline that was judged again, the run that it copies."""
        return Run.load(self.store, self.row.rejudged_from) if self.row.rejudged_from else self

    @property
    def rejudged_criteria(self) -> list[str]:
        changed = self.unlike(self.original)
        return [spec.id for spec in self.criteria if spec.id in changed]

    @cached_property
    def groups(self) -> list[int] | None:
        """For each case, the number of its group."""
        if not self.suite.grouped:
            return None
        numbers: dict[str, int] = {}
        names = suites.column(self.store, self.row.suite, "group_id")
        return [numbers.setdefault(name, len(numbers)) for name in names]

    @cached_property
    def schedule(self) -> Schedule:
        return Schedule(self.suite.size, self.groups, self.early_stopping)
