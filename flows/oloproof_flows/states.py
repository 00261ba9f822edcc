"""A gate's result as the state of a flow run."""

from typing import Any

from prefect.states import Cancelled, Completed, Failed, State

from oloproof_core.errors import OloproofError
from oloproof_core.reports.view import in_one_line
from oloproof_core.results import Result
from oloproof_core.vocabulary import ReleaseAction, StopReason

_NAMES = {
    1: "GateFailed",
    2: "Misconfigured",
    3: "InsufficientEvidence",
    4: "ManualReview",
    5: "Partial",
}


class Blocked(OloproofError):
    """What calling a flow raises when its gate blocks the release."""

    def __init__(self, message: str, result: Result | None = None) -> None:
        super().__init__(message)
        self.result = result


def final_state(result: Result) -> State[Any]:
    """For a flow to return, so that a blocked release is a failed flow run."""
    message = in_one_line(result)
    if result.stop and result.stop.reason is StopReason.CANCELLED:
        return Cancelled(message=message, data=Blocked(message, result))
    if not result.allowed:
        return Failed(name=_NAMES[result.exit_code], message=message, data=Blocked(message, result))
    name = "Warned" if result.release_action is ReleaseAction.WARN else "Allowed"
    return Completed(name=name, message=message, data=result)


DECIDED_NAMES = ["Allowed", "Warned", _NAMES[1], _NAMES[3], _NAMES[4]]


def error_state(error: OloproofError) -> State[Any]:
    """For a flow run that could not start its run. The detail stays out of the message."""
    name = _NAMES[2] if error.exit_code == 2 else "Failed"
    return Failed(name=name, message=error.message, data=error.withholding_detail(True))
