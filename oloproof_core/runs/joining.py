"""Working on a shard of a run that another process is conducting."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Self

from oloproof_core.calls.access import Access, Lookup
from oloproof_core.config.policy import Policy
from oloproof_core.config.source import Source
from oloproof_core.errors import ConfigError
from oloproof_core.project import Project
from oloproof_core.runs.live import LiveRun, Shard
from oloproof_core.runs.stored import open_store
from oloproof_core.store import runs
from oloproof_core.threads import every

_POLL_S = 0.2


@dataclass(frozen=True)
class Ticket:
    """References only: the other process brings its own files, store address and secrets."""

    config: str
    run_id: str
    declared_version: str | None
    egress: tuple[str, ...]
    number: int
    positions: Sequence[int]
    slots: int  # this shard's part of the run's concurrency

    @classmethod
    def of(cls, shard: Shard, slots: int) -> Self:
        run = shard.run
        config, version = str(run.project.source.path), run.row.declared_version
        return cls(config, run.id, version, run.egress, shard.number, shard.positions, slots)


@contextmanager
def join(ticket: Ticket, secrets: Lookup | None = None) -> Iterator[Shard]:
    project = Project(
        Source.read(ticket.config, "config"), ticket.declared_version, partial(Access, secrets)
    )
    _limit_to(project, ticket.slots)
    with open_store(project.source) as store:
        row = runs.find(store, project.settings.project, ticket.run_id, running=True)
        run = LiveRun(store, row, project, Policy.model_validate(row.policy))
        with closing(run.harness):
            if (project.system_version, project.criteria) != (row.system_version, run.criteria):
                raise ConfigError("A worker's copy of the project differs from the run's.")
            _follow(run)
            with every(_POLL_S, lambda: _follow(run)):
                yield Shard(run, ticket.number, ticket.positions)


def _limit_to(project: Project, slots: int) -> None:
    settings = project.settings
    rates = settings.rate_limit.model_dump(exclude_none=True).items()
    share = {name: rate * slots / getattr(settings.concurrency, name) for name, rate in rates}
    limits = {
        "concurrency": settings.concurrency.model_copy(update={"system": slots, "judge": slots}),
        "rate_limit": settings.rate_limit.model_copy(update=share),
    }
    project.settings = settings.model_copy(update=limits)


def _follow(run: LiveRun) -> None:
    """Stop when the run has, or when its conductor has died."""
    runs.mark_the_dead(run.store)
    if run.notice_stop():
        run.harness.end_calls()
        run.harness.end_judging()
