"""Each run's one current decision: keeping it up to date, and reading it.

A change marks the decisions that rest on it as outdated. They are then worked out in the
background, or by a push or a job that needs one. Reading decides nothing, and never gives an
outdated decision.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from sqlalchemy import ColumnElement, and_, select

from oloproof_core.config.policy import Policy
from oloproof_core.reports.plain_words import needs, unmet
from oloproof_core.reports.view import headline
from oloproof_core.results import Pushed, Result
from oloproof_core.store import runs
from oloproof_core.store.database import AnySelect
from oloproof_core.store.tables import RUNS, EvaluatorStateRow, SuiteRow, ValidationRow
from oloproof_core.vocabulary import Completeness, DecisionState, ReleaseAction, RunStatus
from oloproof_workspace import history, projects, review, sign_offs
from oloproof_workspace.decisions import Baselines, HostedRun
from oloproof_workspace.errors import NotFound, Unavailable
from oloproof_workspace.models import Acceptance, Project, RunUpload
from oloproof_workspace.workspace import Workspace, table_of

BEING_DECIDED = "The project's runs are being decided again. Try again in a moment."

_UPLOADS, _PROJECTS = table_of(RunUpload), table_of(Project)
_JOINED = RUNS.join(_UPLOADS, _UPLOADS.c.run_id == RUNS.c.id).join(
    _PROJECTS, _PROJECTS.c.name == _UPLOADS.c.project
)
_IS_CURRENT = and_(
    _UPLOADS.c.decided_at_revision.is_not_distinct_from(_PROJECTS.c.revision),
    _UPLOADS.c.result_digest.is_not_distinct_from(RUNS.c.digest),
)
_IS_OUTDATED = ~_IS_CURRENT & (RUNS.c.status != RunStatus.RUNNING)

_LOOK_EVERY_S = 2  # for changes that another process made
_COMMAND_WAITS_S = 20  # under a proxy's usual timeout; the client then asks again

logger = logging.getLogger(__name__)


class Listed(NamedTuple):
    """A run in a list. `action` is None while it is running or its decision is outdated."""

    id: str
    version: str | None
    system_version: str
    started_at: float
    status: str
    completeness: str
    is_baseline: bool
    git: dict[str, object] | None
    action: str | None

    @property
    def name(self) -> str:
        return history.name_of_run(self.version, self.started_at)

    @property
    def build(self) -> str:
        """By name if it has one, since that is what people ship."""
        return self.version or self.system_version

    @property
    def is_outdated(self) -> bool:
        return self.action is None and self.status != RunStatus.RUNNING

    @property
    def is_unmerged(self) -> bool:
        return runs.is_unmerged(self.git)


def listed(
    workspace: Workspace, project: Project, limit: int | None = None, since: float = 0
) -> list[Listed]:
    """Newest first."""
    run = RUNS.c
    about = run.id, run.declared_version, run.system_version, run.started_at, run.status
    found = select(*about, run.completeness, run.pinned, run.git, _UPLOADS.c.release_action)
    found = found.add_columns(_IS_CURRENT).select_from(_JOINED).where(run.project == project.name)
    found = found.where(run.started_at >= since)
    rows = workspace.store.rows(found.order_by(run.started_at.desc()).limit(limit))
    return [Listed._make([*row[:-2], row[-2] if row[-1] else None]) for row in rows]


def safe_to_ship(newest_first: list[Listed]) -> Listed | None:
    """The newest allowed run of the default branch, of a version that no later run has blocked."""
    blocked = set()
    for each in newest_first:
        if each.completeness != Completeness.COMPLETE:
            continue
        if each.action in (None, ReleaseAction.BLOCK):
            blocked.add(each.build)
        elif each.build not in blocked and not each.is_unmerged:
            return each
    return None


def cautions(hosted: HostedRun, result: Result) -> tuple[str, ...]:
    """What is no part of a run's verdict, but should be read with it."""
    workspace, found = hosted.workspace, []
    standing = sign_offs.of(hosted, result)
    if standing.approvals and not standing.completed:
        found.append("Its sign-off still needs a second Owner or Admin.")
    if not result.allowed:
        return tuple(found)
    later = listed(workspace, hosted.project, since=hosted.run.row.started_at)
    build = next((each.build for each in later if each.id == hosted.run.id), None)
    same = (e for e in later if e.build == build and e.completeness == Completeness.COMPLETE)
    if blocked := next((each for each in same if each.action == ReleaseAction.BLOCK), None):
        found.append(f"A later run of this version, {blocked.id}, is blocked.")
    if hosted.is_pinned and hosted.changes_from_the_pin():
        found.append("It passed on a suite or evaluators that have since been replaced.")
    for drawn, _, done in review.progress_on(workspace, hosted.run):
        if drawn.state == review.State.OPEN or (drawn.state == review.State.WITHDRAWN and done):
            found.append(f"Its sample for {drawn.criterion} is {drawn.state}, and does not count.")
    return tuple(found)


def outdated(workspace: Workspace, project: Project, before: float | None = None) -> list[str]:
    """The ids of the runs that are waiting for a decision, oldest first."""
    found = _outdated(RUNS.c.id).where(RUNS.c.project == project.name).order_by(RUNS.c.started_at)
    found = found if before is None else found.where(RUNS.c.started_at < before)
    return [run_id for (run_id,) in workspace.store.rows(found)]


def is_current(workspace: Workspace, project: Project, wait_s: float = _COMMAND_WAITS_S) -> bool:
    """Whether all its runs have their decisions, for which this waits a while."""
    return _within(wait_s, lambda: not outdated(workspace, project))


def awaited(workspace: Workspace, run_id: str) -> tuple[HostedRun, Result]:
    """A run and its current decision, for which this waits a while."""

    def read() -> tuple[HostedRun, Result] | None:
        hosted = HostedRun(workspace, run_id)
        return None if hosted.result is None else (hosted, hosted.result)

    if found := _within(_COMMAND_WAITS_S, read):
        return found
    raise Unavailable(BEING_DECIDED)


def _within[T](seconds: float, read: Callable[[], T]) -> T:
    """The first true value of `read()`, or its last."""
    deadline = time.monotonic() + seconds
    while not (value := read()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return value


def receipt(hosted: HostedRun, result: Result) -> Pushed:
    """The decision in brief, for a command to exit on."""
    unpassed = (each for each in result.decisions if each.state is not DecisionState.PASS)
    sign_off = sign_offs.of(hosted, result).completed
    return Pushed(
        url=f"{hosted.workspace.options.url}/runs/{hosted.run.id}",
        headline=headline(result),
        release_action=result.release_action,
        exit_code=0 if sign_off else result.exit_code,
        is_pinned=hosted.is_pinned,
        reasons=tuple(dict.fromkeys(reason for each in unpassed for reason in each.reasons)),
        signed_by=hosted.runner.name if hosted.runner else None,
        changes=hosted.changes(),
        sign_off=sign_off,
        cautions=(*_unmet_rules(hosted, result), *cautions(hosted, result)),
    )


def _unmet_rules(hosted: HostedRun, result: Result) -> Iterator[str]:
    """The sender's own policy may lack these rules, so its report would not show them."""
    measured = [each for each in unmet(result) if each.method]
    if measured and hosted.is_pinned and not result.allowed:
        first, others = measured[0], ", among others" * (len(measured) > 1)
        yield f"There it does not meet “{first.rule_id}”, which needs {needs(first)}{others}."


def decided(workspace: Workspace, run_id: str) -> tuple[HostedRun, Result]:
    """A run and its current decision, worked out now if it has to be."""
    while (hosted := HostedRun(workspace, run_id)).result is None:
        with projects.deciding(workspace, hosted.project):
            project = projects.named(workspace, hosted.project.name)
            needs_earlier = _chooses_baselines(project)
            earlier = outdated(workspace, project, hosted.run.row.started_at) * needs_earlier
            _decide(workspace, project, [*earlier, run_id])
    return hosted, hosted.result


def bring_up_to_date(
    workspace: Workspace, name: str, stop: Callable[[], bool] = lambda: False
) -> None:
    with projects.deciding(workspace, projects.named(workspace, name)):
        project = projects.named(workspace, name)
        waiting = outdated(workspace, project)
        # People look at the newest first, but an automatic baseline rests on all earlier runs.
        order = 1 if _chooses_baselines(project) else -1
        _decide(workspace, project, waiting[::order], stop)


@contextmanager
def kept_current(workspace: Workspace) -> Iterator[None]:
    """Decide outdated runs in the background while the block runs."""
    ended = threading.Event()

    def work() -> None:
        while not ended.is_set():
            workspace.revised.clear()
            try:
                for (name,) in workspace.store.rows(_outdated(RUNS.c.project).distinct()):
                    bring_up_to_date(workspace, name, ended.is_set)
            except Exception as error:  # such as an outage of the database, which may pass
                logger.error("Runs could not be decided: %s", type(error).__name__)
            workspace.revised.wait(0 if ended.is_set() else _LOOK_EVERY_S)

    (thread := threading.Thread(target=work, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        workspace.revised.set()
        thread.join(_LOOK_EVERY_S)


def _outdated(column: ColumnElement[str]) -> AnySelect:
    return select(column).select_from(_JOINED).where(_IS_OUTDATED)


def _chooses_baselines(project: Project) -> bool:
    """Whether a run's decision may rest on earlier runs' decisions."""
    return not project.policy or any(r.compares for r in Policy(**project.policy).rules)


def _decide(
    workspace: Workspace,
    project: Project,
    run_ids: list[str],
    stop: Callable[[], bool] = lambda: False,
) -> None:
    """Gives up if the project is revised meanwhile, since everything is then outdated again."""
    # Whatever changes these also revises the project.
    view = workspace.remembering(SuiteRow, ValidationRow, EvaluatorStateRow, Acceptance)
    baselines = Baselines(view)
    signed = sign_offs.signed_runs(workspace, project)
    for run_id in run_ids:
        try:
            hosted = HostedRun(view, run_id)
        except NotFound:  # it has just been removed
            continue
        if stop() or hosted.project.revision != project.revision:
            return
        if hosted.result is not None:
            continue
        if hosted.upload.release_action is None:  # it has just arrived
            sign_offs.void(workspace, project, f"{run_id} arrived")
            if review.measure_judges(workspace, project.name, run_id):
                projects.revise(workspace, project)
                return
        result = hosted.decide(baselines)
        if run_id in signed:
            sign_offs.void_if_outdated(hosted, result)
        _store(hosted, result)


def _store(hosted: HostedRun, result: Result) -> None:
    """In one transaction, so that no decision is ever marked as current in another's place."""
    run_id, comparison = hosted.run.id, result.comparison
    columns = runs.columns_of(result) | {"baseline_id": comparison and comparison.baseline_run_id}
    mark = {"decided_at_revision": hosted.project.revision, "release_action": result.release_action}
    mark["result_digest"] = columns["digest"]
    with hosted.workspace.store.writing() as connection:
        connection.execute(RUNS.update().where(RUNS.c.id == run_id), columns)
        connection.execute(_UPLOADS.update().where(_UPLOADS.c.run_id == run_id), mark)
