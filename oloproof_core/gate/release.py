"""From the rules' decisions to the release action and the exit code."""

from collections.abc import Collection

from oloproof_core.config.policy import Policy
from oloproof_core.results import Stop
from oloproof_core.vocabulary import DecisionState, ReleaseAction, RunStatus, StopReason


def release(
    states: Collection[DecisionState], stop: Stop | None, policy: Policy
) -> tuple[ReleaseAction, int]:
    blocking = set(states) & set(policy.block_on)
    # A policy can accept a run that was stopped on purpose, but never one that broke.
    partial = stop and (policy.block_on_partial_run or stop.reason.status is RunStatus.RUN_ERROR)
    in_order_of_precedence = {
        2: stop and stop.reason is StopReason.MISCONFIGURED,
        1: DecisionState.FAIL in blocking,
        5: partial,
        4: DecisionState.MANUAL_REVIEW in blocking,
        3: DecisionState.INSUFFICIENT_EVIDENCE in blocking,
    }
    for code, applies in in_order_of_precedence.items():
        if applies:
            return ReleaseAction.BLOCK, code
    warns = stop or set(states) & set(policy.warn_on)
    return ReleaseAction.WARN if warns else ReleaseAction.ALLOW, 0
