"""A run in the store, with the policy to read it under."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property

from pydantic import BaseModel

from oloproof_core.config.metrics import MetricSpec
from oloproof_core.config.model import Name
from oloproof_core.config.policy import Policy, load_policy
from oloproof_core.config.source import Given, Source
from oloproof_core.config.spending import Price
from oloproof_core.errors import ConfigError
from oloproof_core.runs.baseline import AUTO, resolve
from oloproof_core.runs.schedule import EarlyStopping, Schedule
from oloproof_core.store import runs, suites
from oloproof_core.store.backends import STORE_URL
from oloproof_core.store.database import Store, home_of
from oloproof_core.store.tables import RunRow
from oloproof_core.vocabulary import Category, Completeness

CONFIG_FILE = "oloproof.yaml"
POLICY_FILE = "release.yaml"


class Run:
    is_ours = False  # whether this process is conducting it, and so stores its result

    def __init__(
        self, store: Store, row: RunRow, policy: Policy | None = None, egress: tuple[str, ...] = ()
    ) -> None:
        self.store, self.row, self.id, self.egress = store, row, row.id, egress
        self.policy = policy or Policy.model_validate(row.policy)
        self.criteria = [MetricSpec.model_validate(each) for each in row.criteria]
        declared = [MetricSpec.model_validate(each) for each in row.declared_metrics]
        self.specs = {spec.id: spec for spec in (*self.criteria, *declared)}
        self.suite = suites.get(store, row.suite)
        self.pricing = [Price.model_validate(each) for each in row.pricing]
        self.baseline_id = row.baseline_id
        self.early_stopping = EarlyStopping(**row.early_stopping) if row.early_stopping else None

    @staticmethod
    def load(store: Store, run_id: str) -> "Run":
        return Run(store, runs.get(store, run_id))

    @property
    def n_calls(self) -> int:
        return self.suite.size * self.row.replicates

    @property
    def cases_needed(self) -> int:
        return (self.early_stopping and self.early_stopping.stopped_after) or self.suite.size

    @property
    def baseline(self) -> "Run | None":
        return Run.load(self.store, self.baseline_id) if self.baseline_id else None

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


class _Header(BaseModel):
    """Stored runs can be read while the rest of oloproof.yaml is being edited."""

    project: Name
    egress: tuple[Category, ...] = ()


def policy_source(config: Source, policy: Given | None) -> Source:
    return Source.read(config.near(POLICY_FILE) if policy is None else policy, "policy")


@contextmanager
def open_store(config: Source) -> Iterator[Store]:
    with closing(Store(home_of(config.folder), os.environ.get(STORE_URL))) as store:
        runs.mark_the_dead(store)
        yield store


def project_name(config: Given) -> str:
    return Source.read(config, "config").validate(_Header).project


def recent_runs(config: Given, limit: int) -> list[RunRow]:
    source = Source.read(config, "config")
    project = source.validate(_Header).project
    with open_store(source) as store:
        return runs.recent(store, project, limit)


@contextmanager
def stored_run(name: str, config: Given = CONFIG_FILE) -> Iterator[Run]:
    """A finished run, under the policy that it was made with."""
    source = Source.read(config, "config")
    header = source.validate(_Header)
    with open_store(source) as store:
        yield Run(store, runs.find(store, header.project, name), egress=header.egress)


@contextmanager
def run_to_gate(
    name: str, config: Given = CONFIG_FILE, policy: Given | None = None, baseline: str | None = None
) -> Iterator[Run]:
    """A finished run, under today's policy. It keeps its own baseline unless given another."""
    with stored_run(name, config) as run:
        rules = policy_source(Source.read(config, "config"), policy)
        run.policy = load_policy(rules, list(run.specs.values()))
        if baseline is not None:
            found = resolve(run.store, run.row.project, baseline, candidate=run.row)
            run.baseline_id = found.id if found else None
        yield run


def pin_baseline(name: str | None, config: Given) -> RunRow | None:
    """Pin a run as the project's baseline, or unpin with None. Returns what `auto` now means."""
    project = project_name(config)
    with open_store(Source.read(config, "config")) as store:
        row = None if name is None else resolve(store, project, name)
        if row and row.completeness != Completeness.COMPLETE:
            raise ConfigError(f"{row.id} is partial, so it cannot be a baseline.")
        runs.pin(store, project, row.id if row else None)
        return resolve(store, project, AUTO)
