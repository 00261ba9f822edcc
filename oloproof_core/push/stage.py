from collections.abc import Callable
from contextlib import closing
from urllib.parse import urlencode

from oloproof_core.calls.access import Lookup
from oloproof_core.jsondata import Json
from oloproof_core.results import Pushed
from oloproof_core.runs.stored import Run
from oloproof_core.store import runs

Destination = Callable[[Run], Pushed]


def push(run: Run, to: Destination | None = None) -> Pushed:
    """Send a run that has ended. Repeating it sends only what is lacking, and makes one run."""
    return (to or to_workspace)(run)


def to_workspace(run: Run, secrets: Lookup | None = None) -> Pushed:
    # Most runs push nothing, and should not wait for these.
    from oloproof_core.push.bundle import Bundle
    from oloproof_core.push.connection import Connection
    from oloproof_core.push.signing import signature

    with closing(Connection.signed_in(secrets)) as workspace, closing(Bundle(run)) as bundle:
        signed = signature(run, bundle.manifest)
        for name in workspace.ask("POST", "/api/pushes", bundle.manifest, signed)["missing_parts"]:
            workspace.ask("PUT", f"/api/pushes/{run.id}/parts/{name}", bundle.parts[name])
        runs.update(run.store, run.id, pushed=True)
        receipt = workspace.ask("POST", f"/api/pushes/{run.id}/commit", bundle.closing)
    return Pushed.model_validate(receipt)


def reviewed_samples(project: str, secrets: Lookup | None = None) -> list[Json]:
    """Each sample that the workspace drew, with its labels once it is done."""
    from oloproof_core.push.connection import Connection

    with closing(Connection.signed_in(secrets)) as workspace:
        return list(workspace.ask("GET", f"/api/labels?{urlencode({'project': project})}"))
