"""What a look at the logs came to, and its report."""

from collections.abc import Collection
from typing import Literal, Self

from oloproof_core.reports.advice import to_the_failures
from oloproof_core.reports.blocks import Notes, Tone, Toned, View, filled
from oloproof_core.reports.notes import MONITORED, drift_warnings, notes
from oloproof_core.reports.view import decisions, description, measurements, rules_in_words
from oloproof_core.reports.wording import counted, duration
from oloproof_core.results import Document, Result
from oloproof_core.vocabulary import DecisionState

Status = Literal["OK", "DRIFT", "FAILED", "UNDECIDED", "PARTIAL", "NO_NEW_LOGS", "LOGS_STOPPED"]
_MOST_MISSING = 0.1


class Monitored(Document):
    """What one run of the monitor found. It is true only if new logs were judged, and passed.

    Attributes:
        status: OK, DRIFT, FAILED, UNDECIDED, PARTIAL, NO_NEW_LOGS or LOGS_STOPPED.
        exit_code: The code with which the command exits. It is 0 only for OK.
        summary: One line that says what was found.
        project: The project's name.
        n_new: How many records were new.
        alarms: A sentence for each rule whose drift alarm sounded.
        remarks: What was left out, or left for the next run.
        result: The metrics and decisions on the sample, or None if no record was new.
    """

    status: Status
    exit_code: int
    summary: str
    project: str
    n_new: int = 0
    alarms: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()
    result: Result | None = None

    def __bool__(self) -> bool:
        return self.exit_code == 0

    def for_egress(self, egress: Collection[str]) -> Self:
        """A copy that may leave the machine, given the categories that `egress:` lists."""
        result = None if self.result is None else self.result.for_egress(egress)
        return self.model_copy(update={"result": result})


def judged(result: Result, n_new: int, remarks: Collection[str]) -> Monitored:
    alarms = tuple(drift_warnings(result, MONITORED))
    status, exit_code = ("DRIFT", 1) if alarms else _status(result)
    sample = f"On {result.n_cases:,} of {counted(n_new, 'new record')}, {rules_in_words(result)}."
    stopped = (
        [result.stop.message, "The next run takes these records again."] if result.stop else []
    )
    return Monitored(
        status=status,
        exit_code=exit_code,
        summary=" ".join([f"{status} (exit {exit_code}):", sample, *_gaps(result), *stopped]),
        project=result.project,
        n_new=n_new,
        alarms=alarms,
        remarks=tuple(remarks),
        result=result,
    )


def nothing_new(
    project: str, quiet_s: float | None, max_quiet_h: float, remarks: Collection[str]
) -> Monitored:
    """`quiet_s` is the time since a run last found records, if any has."""
    has_stopped = quiet_s is None or quiet_s >= max_quiet_h * 3600
    status: Status = "LOGS_STOPPED" if has_stopped else "NO_NEW_LOGS"
    since = "yet" if quiet_s is None else f"for {duration(quiet_s)}"
    summary = f"{status} (exit 3): No new record has been found {since}, so nothing was judged."
    return Monitored(
        status=status, exit_code=3, summary=summary, project=project, remarks=tuple(remarks)
    )


def _status(result: Result) -> tuple[Status, int]:
    """Whatever `block_on` lets through, a failed rule or a sample short of verdicts is not OK."""
    if result.stop:
        return "PARTIAL", result.exit_code
    if any(each.state is DecisionState.FAIL for each in result.decisions):
        return "FAILED", 1
    has_estimate = any(each.estimate is not None for each in result.decisions)
    if result.exit_code or _gaps(result) or not has_estimate:
        return "UNDECIDED", result.exit_code or 3
    return "OK", 0


def _gaps(result: Result) -> list[str]:
    """An outage leaves a rule undecided, as a small sample does, but must not read the same."""
    undecided = {
        (each.metric, each.scope)
        for each in result.decisions
        if each.state is not DecisionState.PASS
    }
    return [
        f"{each.n_missing:,} of {each.n_eligible:,} have no verdict on {each.id}."
        for each in result.metrics + result.slices
        if (each.id, each.scope) in undecided and each.n_missing > _MOST_MISSING * each.n_eligible
    ]


def view_of_monitored(found: Monitored) -> View:
    tone: Tone = "good" if found else "bad" if found.exit_code == 1 else "unsure"
    headline, result = Toned(found.summary, tone), found.result
    if result is None:
        return View(headline, found.remarks, [])
    remarks = Notes("Notes", [*found.remarks, *notes(result)])
    steps = Notes("Next", list(to_the_failures(result)))
    blocks = filled([decisions(result), *measurements(result), remarks, steps])
    return View(headline, [*description(result), *found.alarms], blocks)
