"""From the rules' decisions to the release action and the exit code."""

from collections.abc import Collection

from oloproof_core.config.policy import Policy
from oloproof_core.results import Decision, Stop
from oloproof_core.vocabulary import (
    NO_BASELINE,
    NOT_COMPARABLE,
    DecisionState,
    ReleaseAction,
    RunStatus,
    StopReason,
)


def release(
    decisions: Collection[Decision], stop: Stop | None, policy: Policy
) -> tuple[ReleaseAction, int]:
    states = {decision.state for decision in decisions}
    blocking = states & set(policy.block_on)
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
    # A comparison that could not be made is never passed over in silence.
    unpaired = any({NO_BASELINE, NOT_COMPARABLE} & set(each.reasons) for each in decisions)
    warns = stop or unpaired or states & set(policy.warn_on)
    return ReleaseAction.WARN if warns else ReleaseAction.ALLOW, 0
