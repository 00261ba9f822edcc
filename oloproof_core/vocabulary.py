"""The words for a run, a rule and a release. The three sets are never mixed."""

from enum import StrEnum
from typing import Literal, get_args

# The kinds of content that `egress:` can let leave the machine.
Category = Literal[
    "raw_inputs",
    "raw_outputs",
    "judge_rationales",
    "artifacts",
    "error_detail",
    "system_config",
    "label_notes",
    "span_names",
]
CATEGORIES: tuple[Category, ...] = get_args(Category)


class RunStatus(StrEnum):
    RUNNING = "RUNNING"
    DECIDED = "DECIDED"
    DECIDED_EARLY = "DECIDED_EARLY"
    CANCELLED = "CANCELLED"
    RUN_ERROR = "RUN_ERROR"


class Completeness(StrEnum):
    COMPLETE = "COMPLETE"
    PARTIAL = "PARTIAL"


class ExecutionStatus(StrEnum):
    OK = "OK"
    ERROR = "ERROR"
    TIMEOUT = "TIMEOUT"


class DecisionState(StrEnum):
    PASS = "PASS"
    FAIL = "FAIL"
    INSUFFICIENT_EVIDENCE = "INSUFFICIENT_EVIDENCE"
    MANUAL_REVIEW = "MANUAL_REVIEW"


class ReleaseAction(StrEnum):
    ALLOW = "ALLOW"
    WARN = "WARN"
    BLOCK = "BLOCK"


class CacheMode(StrEnum):
    VERIFY = "verify"
    TRUST = "trust"
    REFRESH = "refresh"


class Experiment(StrEnum):
    """A run that decides no release. It is never a baseline, in a trend, gated or pushed."""

    TRY = "try"
    SWEEP = "sweep"
    PREFER = "prefer"  # its answers are pairs of two other runs' answers
    MONITOR = "monitor"  # a sample of production logs; these have a trend of their own


class CacheCheck(StrEnum):
    """How `verify` checked stored answers."""

    SPOT = "spot"  # a build version, or a run that was resumed promptly
    DECISION = "decision"  # until a fresh run would hardly decide otherwise
    EVERY_CASE = "every_case"  # a rule needs them all afresh, so none could be reused


class BaselineChoice(StrEnum):
    """How a run came by its baseline. That says whether a rule may be decided unpaired."""

    AUTOMATIC = "automatic"  # `auto`, a pin, `latest` for a new run, a bundle or a workspace's
    BY_ID = "by_id"  # for a new run
    COMPARED = "compared"  # the user named two stored runs


class StopReason(StrEnum):
    CANCELLED = "cancelled"
    DEADLINE = "deadline"
    BUDGET = "budget"
    UNFINISHED = "unfinished"
    OUTAGE = "outage"
    MISCONFIGURED = "misconfigured"
    HARNESS_ERROR = "harness_error"
    PROCESS_DIED = "process_died"

    @property
    def status(self) -> RunStatus:
        chosen = self in (StopReason.CANCELLED, StopReason.DEADLINE, StopReason.BUDGET)
        return RunStatus.CANCELLED if chosen else RunStatus.RUN_ERROR


WITHHELD = "<withheld>"  # in place of the value of an override
BUNDLE_SUFFIX = ".olo"
FROM_BUNDLE = "from_bundle"  # in the `config` of a run that came from one: the file's name
ADAPTIVE = "adaptive_concurrency"  # in the `config` of a run whose answers came at varying loads
IMPORTED = "imported"  # the type of a criterion that another tool scored
AUTO = "auto"  # the baseline that is chosen for a run

EXECUTION_FAILED = "execution_failed"
MISSING_DROPPED = "missing_cases_dropped"
NO_BASELINE = "no_baseline"
NOT_COMPARABLE = "baseline_not_comparable"
MOSTLY_NO_EXPECTED = "most_cases_lack_expected"
DUPLICATE_CASES = "rests_on_duplicate_cases"
ANSWERS_NOT_CHECKED = "reused_answers_not_checked"
SECRET_IN_ANSWER = "secret_in_answer"

PREFERENCE = "preference"  # the criterion of `oloproof prefer`, and its type
IDENTICAL = "identical_answers"

RETIRED = "evaluator_retired"
NOT_VALIDATED = "evaluator_not_validated"
RECALIBRATE = "evaluator_recalibration_required"
BELOW_BAR = "evaluator_below_policy_bar"
UNTESTED = "evaluator_not_tested_on_failures"

RETRIEVAL = "retrieval/v1"
CONTEXT = "context/v1"
CITATIONS = "citations/v1"
TRAJECTORY = "agent_trajectory/v1"
HISTORY = "history/v1"  # never recorded: what was said before the turn that is being judged
CONVERSATION = "conversation/v1"
# The scopes whose names hold those of tools or agents.
SCOPES_WITH_SPAN_NAMES = ("slice/first_tool=", "slice/route=")

NO_EXPECTED = "no_expected"
NOT_SELECTED = "not_selected"  # by `where`
SKIPPED = "skipped"  # by the user's evaluator, before it read the answer
NOT_POSITIVE = "not_positive"
NOT_PREDICTED_POSITIVE = "not_predicted_positive"
NOT_RUN = "not_run_early_stop"
EXCLUSIONS = (NO_EXPECTED, SKIPPED, NOT_POSITIVE, NOT_PREDICTED_POSITIVE, NOT_SELECTED, NOT_RUN)
