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
    # A run that stopped early has fewer cases to pair, so it comes second.
    for status in (RunStatus.DECIDED, RunStatus.DECIDED_EARLY):
        for row in runs.ended_as(
            store, project, status, candidate.started_at if candidate else None
        ):
            if _is_fit(Result.model_validate(row.result)):
                return row
    return None


def _is_fit(result: Result) -> bool:
    # A first run has no baseline. If that alone disqualified it, no run would ever qualify.
    return result.allowed or all(
        each.state is DecisionState.PASS or each.reasons == (NO_BASELINE,)
        for each in result.decisions
    )
