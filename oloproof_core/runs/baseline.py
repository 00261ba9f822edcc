"""Which run another is compared with."""

from oloproof_core.errors import ConfigError
from oloproof_core.results import Result
from oloproof_core.store import runs
from oloproof_core.store.database import Store
from oloproof_core.store.tables import RunRow
from oloproof_core.vocabulary import NO_BASELINE, DecisionState, RunStatus

AUTO = "auto"


def resolve(
    store: Store, project: str, name: str, candidate: RunRow | None = None
) -> RunRow | None:
    """`auto` is the pinned run, or else the last complete allowed one. There may be neither."""
    if name != AUTO:
        baseline = runs.find(store, project, name)
        if candidate and baseline.id == candidate.id:
            raise ConfigError(f"{baseline.id} cannot be its own baseline.")
        return baseline
    if (pinned := runs.pinned(store, project)) and not (candidate and candidate.id == pinned.id):
        return pinned
    first = None
    # A run that stopped early has fewer cases to pair, so it comes second.
    for status in (RunStatus.DECIDED, RunStatus.DECIDED_EARLY):
        for row in runs.ended_as(
            store, project, status, candidate.started_at if candidate else None
        ):
            result = Result.model_validate(row.result)
            uncompared = any(each.reasons == (NO_BASELINE,) for each in result.decisions)
            if result.allowed and not uncompared:
                return row
            # Some run has to start the chain. Any later one with no baseline may be a regression.
            if (
                uncompared
                and _would_pass(result)
                and not (first and first.started_at < row.started_at)
            ):
                first = row
    return first


def _would_pass(result: Result) -> bool:
    return result.allowed or all(
        each.state is DecisionState.PASS or each.reasons == (NO_BASELINE,)
        for each in result.decisions
    )
