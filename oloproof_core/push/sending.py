"""Sending a run to the workspace, and what its answer means for the release."""

from collections.abc import Callable
from contextlib import closing
from urllib.parse import urlencode

from oloproof_core.calls.access import Lookup
from oloproof_core.jsondata import Json
from oloproof_core.results import Pushed, Result
from oloproof_core.store import runs
from oloproof_core.store.run import Run
from oloproof_core.vocabulary import ReleaseAction
lazy from oloproof_core.push.client import Connection
lazy from oloproof_core.push.documents import PushDocuments
lazy from oloproof_core.push.setup import key_header
lazy from oloproof_core.push.signing import signature

Destination = Callable[[Run], Pushed]


def to_workspace(run: Run, secrets: Lookup | None = None) -> Pushed:
    """Send a run that has ended. Repeating it sends only what is lacking, and makes one run."""
    # Most runs push nothing, and should not wait for these.
    with closing(Connection.signed_in(secrets)) as workspace, closing(PushDocuments(run)) as sent:
        about = signature(run, sent.manifest) | key_header(run.store, run.row.project)
        for name in workspace.ask("POST", "/api/pushes", sent.manifest, about)["missing_parts"]:
            workspace.ask("PUT", f"/api/pushes/{run.id}/parts/{name}", sent.parts[name])
        runs.update(run.store, run.id, pushed=True)
        receipt = workspace.ask("POST", f"/api/pushes/{run.id}/commit", sent.closing)
    runs.update(run.store, run.id, receipt=receipt)
    return Pushed.model_validate(receipt)


def with_receipt(run: Run, result: Result, pushed: Pushed) -> Result:
    """Add the push to the result. Under a pinned policy, the workspace must allow it too."""
    exit_code = pushed.exit_code if pushed.is_pinned else 0
    last = runs.last_receipt(run.store, run.row.project) if pushed.error else None
    if pushed.error and (pushed.is_pinned or (last and last.is_pinned)):
        exit_code = result.exit_code or 5
    blocked = {"release_action": ReleaseAction.BLOCK, "exit_code": exit_code}
    return result.model_copy(update={"push": pushed, **(blocked if exit_code else {})})


def reviewed_samples(project: str, secrets: Lookup | None = None) -> list[Json]:
    """Each sample that the workspace drew, with its labels once it is done."""
    with closing(Connection.signed_in(secrets)) as workspace:
        return list(workspace.ask("GET", f"/api/labels?{urlencode({'project': project})}"))
