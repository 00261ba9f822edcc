"""Which of a project's callers find their own concurrency, and which keep to a set number."""

import sys
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from oloproof_core.calls.concurrency import Bounds
from oloproof_core.calls.probing import Learned
from oloproof_core.config.metrics import MetricSpec
from oloproof_core.engine.project import Project
from oloproof_core.evaluators.base import Judge
from oloproof_core.store.run import Run
from oloproof_core.vocabulary import ADAPTIVE, Experiment

_START, _CEILING = 8, 256
# The system, its simulated user and the judges may each hold as many connections as the ceiling.
_FILES_PER_CALL = 4

type Levels = Mapping[str | None, Learned]  # by criterion, and under None for the system


class Share(NamedTuple):
    """One process's part of a run's concurrency and rate limits."""

    fraction: float = 1
    levels: Levels = {}  # noqa: RUF012 - never changed; those that its last shard found

    def of_rate(self, per_second: float | None) -> float | None:
        return per_second and per_second * self.fraction


def adaptive_bounds(project: Project, experiment: str | None) -> dict[str | None, Bounds]:
    """By criterion, and under None for the system. The judges divide one allowance.

    Nothing adapts where latency is measured, since it depends on the load. That goes for the judges
    too, which share our event loop with the system, and may share its server.
    """
    settings = project.settings
    if is_timed(project) or (experiment == Experiment.SWEEP and project.system.is_live):
        return {}
    given, whole = settings.concurrency.model_fields_set, Bounds(_START, _ceiling())
    bounds: dict[str | None, Bounds] = {}
    if "system" not in given and (timeout_s := settings.system.request_timeout_s):
        bounds[None] = whole._replace(timeout_s=timeout_s)
    judges = [each for each in project.evaluators if isinstance(each, Judge)]
    remote = [each for each in judges if each.model_name and not each.runs_user_code]
    for judge in remote if "judge" not in given else ():
        bounds[judge.criterion] = whole._replace(timeout_s=judge.timeout_s).part(1 / len(remote))
    return bounds


def is_timed(project: Project) -> bool:
    return project.system.is_live and reads_times(project.specs)


def reads_times(specs: Iterable[MetricSpec]) -> bool:
    return any(each.may_be_a_time for each in specs)


def had_varying_load(run: Run) -> bool:
    """Whether its latencies may have been taken while concurrency moved. A bundle may not say."""
    is_marked = (run.row.config or {}).get(ADAPTIVE) or "system_config" in run.row.withheld
    return bool(is_marked) and not reads_times(run.specs.values())


def _ceiling() -> int:
    if sys.platform == "win32":
        return _CEILING
    import resource

    open_files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return min(_CEILING, open_files // _FILES_PER_CALL)
