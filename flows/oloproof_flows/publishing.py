"""What a flow run tells Prefect of its outcome: a report, a verdict and events."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar

from prefect.artifacts import Artifact, create_markdown_artifact
from prefect.events import emit_event
from prefect.runtime import flow_run

from oloproof_core.errors import OloproofError
from oloproof_core.reports.blocks import View
from oloproof_core.reports.markdown import as_markdown
from oloproof_core.reports.notes import drift_warnings
from oloproof_core.reports.view import in_one_line, view_of, view_of_failure
from oloproof_core.results import Result
from oloproof_core.threads import in_background
from oloproof_flows.names import (
    DRIFT,
    GATE_ALLOWED,
    GATE_BLOCKED,
    PUSH_FAILED,
    RUN_PARTIAL,
    VERDICT,
    slug,
)

T = TypeVar("T")

_PATIENCE_S = 10

logger = logging.getLogger(__name__)


def publish(result: Result) -> None:
    """`result` must be fit to leave the machine."""
    summary = in_one_line(result)
    events = [GATE_ALLOWED if result.allowed else GATE_BLOCKED]
    events += [RUN_PARTIAL] if result.stop else []
    payload = {"summary": summary, "exit_code": result.exit_code, "run_id": result.run_id}
    _emit(events, result.project, payload)
    for warning in drift_warnings(result):
        _emit([DRIFT], result.project, payload | {"summary": warning})
    publish_push(result)


def publish_push(result: Result) -> None:
    """The gate does not wait for the push, so its report is stored again when that has ended."""
    if result.push and result.push.error:
        payload = {"summary": in_one_line(result), "run_id": result.run_id}
        _emit([PUSH_FAILED], result.project, payload)
    _store(view_of(result), result.project, {"result": result.model_dump(mode="json")})


def publish_error(error: OloproofError, project: str) -> None:
    """For a flow run with no result. Nobody is watching, so it counts as a blocked gate."""
    payload = {"summary": error.message, "exit_code": error.exit_code}
    _emit([GATE_BLOCKED], project, payload)
    _store(view_of_failure(error.message), project, {"error": payload})


def try_briefly(call: Callable[[], T]) -> T | None:
    """The outcome is in the store already; a server that is slow or gone must not change it."""
    try:
        return in_background(call).result(_PATIENCE_S)
    except Exception as error:
        logger.warning("Prefect's server did not take an update: %s", type(error).__name__)
        return None


def _emit(events: list[str], project: str, payload: dict[str, Any]) -> None:
    resource = {
        "prefect.resource.id": f"oloproof.evaluation.{flow_run.id}",
        "prefect.resource.name": project,
        "oloproof.project": slug(project),
    }
    for event in events:
        emit_event(event, resource, payload=payload | {"url": flow_run.ui_url})


def _store(view: View, project: str, verdict: dict[str, Any]) -> None:
    def create() -> None:
        # A state cannot carry the exit code: runners rewrite states and their names.
        data = verdict | {"attempt": flow_run.run_count}
        Artifact(type="result", description=VERDICT, data=data).create()
        key = f"{slug(project)}-gate"
        create_markdown_artifact(as_markdown(view), key, description=view.headline.text)

    try_briefly(create)
