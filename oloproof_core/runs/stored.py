"""A run in the store, with the policy to read it under."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from pydantic import BaseModel

from oloproof_core.config.model import Name
from oloproof_core.config.policy import Criterion, Policy, load_policy
from oloproof_core.config.source import Given, Source
from oloproof_core.errors import ConfigError
from oloproof_core.store import runs, suites
from oloproof_core.store.database import Store
from oloproof_core.store.tables import RunRow
from oloproof_core.vocabulary import RunStatus

CONFIG_FILE = "oloproof.yaml"
POLICY_FILE = "release.yaml"


class Run:
    is_ours = False  # whether this process is conducting it, and so stores its result

    def __init__(
        self, store: Store, row: RunRow, policy: Policy | None = None, egress: tuple[str, ...] = ()
    ) -> None:
        self.store, self.row, self.id, self.egress = store, row, row.id, egress
        self.policy = policy or Policy.model_validate(row.policy)
        self.criteria = [Criterion.model_validate(each) for each in row.criteria]
        self.suite = suites.get(store, row.suite)

    @property
    def n_calls(self) -> int:
        return self.suite.size * self.row.replicates


class _Header(BaseModel):
    """Stored runs can be read while the rest of oloproof.yaml is being edited."""

    project: Name
    egress: tuple[str, ...] = ()


def policy_source(config: Source, policy: Given | None) -> Source:
    return Source.read(config.near(POLICY_FILE) if policy is None else policy, "policy")


@contextmanager
def open_store(config: Source) -> Iterator[Store]:
    with closing(Store(config.folder)) as store:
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
        row = runs.find(store, header.project, name)
        if row.status == RunStatus.RUNNING:
            raise ConfigError(f"The run {row.id} is still running. Try again when it has ended.")
        yield Run(store, row, egress=header.egress)


@contextmanager
def run_to_gate(
    name: str, config: Given = CONFIG_FILE, policy: Given | None = None
) -> Iterator[Run]:
    """A finished run, under today's policy."""
    with stored_run(name, config) as run:
        run.policy = load_policy(policy_source(Source.read(config, "config"), policy), run.criteria)
        yield run
