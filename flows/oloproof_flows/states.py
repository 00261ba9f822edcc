"""A gate's result as the state of a flow run."""

import logging
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from prefect.runtime import deployment
from prefect.states import Cancelled, Completed, Failed, State

from oloproof_core.config.source import Given, Source
from oloproof_core.errors import ConfigError, OloproofError, as_known_error
from oloproof_core.reports.view import in_one_line
from oloproof_core.results import Result
from oloproof_core.store.lookup import project_name
from oloproof_core.vocabulary import ReleaseAction, StopReason
from oloproof_flows.artifacts import publish_error

_NAMES = {
    1: "GateFailed",
    2: "Misconfigured",
    3: "InsufficientEvidence",
    4: "ManualReview",
    5: "Partial",
}


class Blocked(OloproofError):
    """What calling a flow raises when its gate blocks the release. `result` says why."""

    def __init__(self, message: str, result: Result | None = None) -> None:
        super().__init__(message)
        self.result = result


def final_state(result: Result) -> State[Any]:
    """The state for a flow to return, so that a blocked release is a failed flow run.

    Args:
        result: What the `gate` or `push` task returned.

    Returns:
        Completed if the release is allowed. Otherwise Failed or Cancelled, so that calling the
        flow raises `Blocked`.
    """
    if not isinstance(result, Result):
        raise ConfigError("`final_state` takes a result: call `gate`, not `gate.submit`.")
    message = in_one_line(result)
    if result.stop and result.stop.reason is StopReason.CANCELLED:
        return Cancelled(message=message, data=Blocked(message, result))
    if not result.allowed:
        return Failed(name=_NAMES[result.exit_code], message=message, data=Blocked(message, result))
    name = "Warned" if result.release_action is ReleaseAction.WARN else "Allowed"
    return Completed(name=name, message=message, data=result)


DECIDED_NAMES = ["Allowed", "Warned", _NAMES[1], _NAMES[3], _NAMES[4]]


def failed_state(
    error: Exception,
    config: Given | Source,
    publish: Callable[[OloproofError, str], None] = publish_error,
) -> State[Any]:
    """For a flow run with no result. No exception leaves a flow: Prefect would store its text."""
    known = as_known_error(error)
    if deployment.id:
        print(known.withholding_detail(False), file=sys.stderr)  # for the worker's own log
    project = "unknown"
    with suppress(OloproofError):
        project = project_name(config)
    publish(known, project)
    name = _NAMES[2] if known.exit_code == 2 else "Failed"
    return Failed(name=name, message=known.message, data=known.withholding_detail(True))


def _is_not_our_outcome(record: logging.LogRecord) -> bool:
    """A worker logs any failed state as an unexpected exception, with a traceback."""
    is_ours = record.exc_info and isinstance(record.exc_info[1], OloproofError)
    return not (is_ours and str(record.msg).startswith("Engine execution exited"))


logging.getLogger("prefect.flow_runs").addFilter(_is_not_our_outcome)
