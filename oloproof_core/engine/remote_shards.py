"""Working on a shard of a run that another process has open."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

from oloproof_core.calls.access import Access, Lookup
from oloproof_core.calls.threads import every
from oloproof_core.config.source import Source
from oloproof_core.engine.concurrency import Share
from oloproof_core.engine.context import RunContext, Shard
from oloproof_core.engine.hooks import Hooks
from oloproof_core.engine.project import Project
from oloproof_core.errors import ConfigError
from oloproof_core.store import runs
from oloproof_core.store.lookup import open_store
from oloproof_core.store.run import Run

_POLL_S = 0.2


@dataclass(frozen=True)
class ShardRef:
    """References only: the other process brings its own files, store address and secrets."""

    config: str
    run_id: str
    declared_version: str | None
    egress: tuple[str, ...]
    number: int
    positions: Sequence[int]
    share: Share
    overrides: Mapping[str, Any] = field(repr=False)

    @classmethod
    def of(cls, shard: Shard, share: Share) -> Self:
        run = shard.run
        config, version = str(run.project.source.path), run.row.declared_version
        part = shard.number, shard.positions, share
        return cls(config, run.id, version, run.egress, *part, run.project.source.overrides)


@contextmanager
def join(ref: ShardRef, secrets: Lookup | None = None) -> Iterator[Shard]:
    source = Source.read(ref.config, "config").with_overrides(ref.overrides)
    project = Project(source, ref.declared_version, partial(Access, secrets))
    with open_store(project.source) as store:
        row = runs.find(store, project.settings.project, ref.run_id, running=True, experiments=True)
        stored = Run(store, row, egress=project.settings.egress)
        run = RunContext(stored, project, Hooks(), share=ref.share)
        with closing(run.workers):
            if (project.system_version, project.criteria) != (
                row.system_version,
                run.stored.criteria,
            ):
                raise ConfigError("A worker's copy of the project differs from the run's.")
            _follow(run)
            with every(_POLL_S, lambda: _follow(run)):
                yield Shard(run, ref.number, ref.positions)


def _follow(run: RunContext) -> None:
    """Stop when the run has, or when the process that opened it has died."""
    runs.mark_dead_runs(run.store)
    if run.notice_stop():
        run.workers.end_calls()
        run.workers.end_judging()
