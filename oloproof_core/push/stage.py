from collections.abc import Callable
from contextlib import closing

from oloproof_core.calls.access import Lookup
from oloproof_core.results import Pushed
from oloproof_core.runs.stored import Run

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
        receipt = workspace.ask("POST", f"/api/pushes/{run.id}/commit", bundle.closing)
    return Pushed.model_validate(receipt)
