"""Past runs."""

from collections.abc import Sequence
from datetime import UTC, datetime

from oloproof_core.jsondata import Json
from oloproof_core.reports.blocks import Table, Toned, View
from oloproof_core.reports.wording import TONES, counted
from oloproof_core.results import Result
from oloproof_core.runs.stored import Run
from oloproof_core.store.tables import RunRow


def as_decided(run: Run) -> Result:
    if run.row.result:
        return Result.model_validate(run.row.result)
    # Its process died first. SciPy is slow to import, so only this path does.
    from oloproof_core.gate.stage import gate
    from oloproof_core.metrics import measure

    return gate(run, measure(run))


def run_document(row: RunRow) -> dict[str, Json]:
    result = row.result or {}
    return {
        "run_id": row.id,
        "started_at": datetime.fromtimestamp(row.started_at, UTC).isoformat(timespec="seconds"),
        "system": row.system,
        "system_version": row.declared_version,
        "status": row.status,
        "completeness": row.completeness,
        "release_action": result.get("release_action"),
        "exit_code": result.get("exit_code"),
        "flow_run_id": row.flow_run_id,
    }


def history_view(runs: Sequence[dict[str, Json]]) -> View:
    if not runs:
        return View(Toned("No runs yet. `oloproof run` makes one.", "plain"), [], [])
    rows = [
        (
            run["run_id"],
            Toned(run["release_action"] or "none", TONES.get(run["release_action"], "plain")),
            run["started_at"][:16].replace("T", " "),
            run["system_version"] or "",
            f"{run['status']}/{run['completeness']}",
        )
        for run in runs
    ]
    table = Table("Runs", ("Run", "Gate", "Started (UTC)", "Version", "Status"), rows)
    return View(Toned(f"{counted(len(runs), 'run')}, newest first", "plain"), [], [table])
