"""`oloproof job`, and the `--cloud` option of `oloproof run`."""

from collections.abc import Callable
from contextlib import closing, suppress
from typing import Annotated

import typer

from oloproof_core.errors import ConfigError, OloproofError
from oloproof_flows.cli import options
from oloproof_flows.cli.options import Flag
from oloproof_flows.cli.output import Outputs, print_json, print_text, reporting_errors, say
lazy from oloproof_core.config.source import Source
lazy from oloproof_core.engine.options import RunOptions
lazy from oloproof_core.engine.settings import ProjectSettings
lazy from oloproof_core.push.client import Connection
lazy from oloproof_core.push.setup import sealing_key
lazy from oloproof_core.reports.blocks import printable
lazy from oloproof_core.results import Result
lazy from oloproof_core.store.lookup import open_store
lazy from oloproof_flows.cloud import client
lazy from oloproof_flows.cloud.client import status_of, submit
lazy from oloproof_flows.cloud.job_request import JobStatus


def run_in_cloud(read_options: Callable[[], RunOptions], follow: bool, outputs: Outputs) -> None:
    """Queue the run as a managed job. Wait for its decision if the options need one."""

    def queue(workspace: Connection) -> JobStatus:
        run_options = read_options()
        if run_options.baseline or run_options.allow_adversarial or run_options.push:
            raise ConfigError("--baseline, --push and --allow-adversarial are for local runs only.")
        status = submit(workspace, run_options)
        if status.policy_is_pinned:
            _unseal_setup(workspace, run_options, status)
        return status

    def queue_and_follow() -> Result:
        with signed_in() as workspace:
            status = queue(workspace)
            say(f"Queued {status.job_id}. Watch it at {status.url}")
            return _outcome(workspace, status, follow=True, outputs=outputs)

    if follow or outputs.junit or outputs.summary:
        outputs.conclude(queue_and_follow)
    with reporting_errors(outputs.as_json), signed_in() as workspace:
        status = queue(workspace)
        if outputs.as_json:
            print_json(status.model_dump(mode="json", include={"job_id", "url", "state"}))
        else:
            print_text(f"Queued {status.job_id}. Watch it at {status.url}")
        say(f"Nothing is decided yet. To gate on it: oloproof job {status.job_id} --follow")


def _unseal_setup(workspace: Connection, run_options: RunOptions, status: JobStatus) -> None:
    """Send the key that lets the workspace compare this job with the encrypted pinned setup."""
    source = Source.read(run_options.config, "config")
    # The job is already queued. Without the key its decision is withheld, with the reason.
    with suppress(OloproofError), open_store(source) as store:
        key = sealing_key(store, source.validate(ProjectSettings).project)
        workspace.ask("POST", f"/api/jobs/{status.job_id}/unseal-setup", {"key": key})


def job(
    job_id: Annotated[str, typer.Argument(metavar="ID")],
    follow: options.Follow = False,
    cancel: Annotated[
        bool, Flag("--cancel", help="Stop it, keeping the cases that have finished.")
    ] = False,
    as_json: options.AsJson = False,
    summary: options.Summary = None,
    junit: options.Junit = None,
) -> None:
    """Report on a managed job, and exit on its gate. Exits 2 while it is still going."""
    outputs = Outputs(as_json, summary, junit)

    def report() -> Result:
        with signed_in() as workspace:
            status = status_of(workspace, job_id, cancel)
            if cancel and status.state != "ENDED":
                say(f"Cancelled {job_id}. Waiting for it to store the cases that have finished.")
            return _outcome(workspace, status, follow or cancel, outputs)

    outputs.conclude(report)


def _outcome(workspace: Connection, status: JobStatus, follow: bool, outputs: Outputs) -> Result:
    outputs.also["job_id"] = status.job_id
    if status.policy_is_pinned:
        say("It is decided under the policy that is pinned in the workspace.")
    try:
        status = client.follow(workspace, status, say) if follow else status
    except KeyboardInterrupt:
        say(f"The job goes on. To stop it: oloproof job {status.job_id} --cancel")
        raise
    outputs.also["job_state"] = status.state
    result = client.outcome(status)
    if result.push and result.push.is_pinned and result.push.changes:
        say(printable(f"It differs from what is pinned in: {', '.join(result.push.changes)}."))
        say(f"An Owner or Admin can accept that: oloproof accept {result.run_id}")
    return result


def signed_in() -> closing[Connection]:
    """A connection to the user's workspace, for a `with` block."""
    return closing(Connection.signed_in())
