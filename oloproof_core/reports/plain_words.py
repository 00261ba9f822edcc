"""A result in plain words: the verdict, and what each unmet rule found, on which cases."""

from collections.abc import Iterator

from oloproof_core.reports.blocks import Link, Linked, Tone
from oloproof_core.reports.links import listed, to_case, to_cases, to_slice
from oloproof_core.reports.reasons import in_words
from oloproof_core.reports.wording import TONES, counted, number, slice_name, span
from oloproof_core.results import Decision, Metric, Result
from oloproof_core.vocabulary import (
    BELOW_BAR,
    NO_BASELINE,
    NOT_COMPARABLE,
    NOT_VALIDATED,
    RECALIBRATE,
    UNTESTED,
    DecisionState,
    ReleaseAction,
)

_MOST_NAMED = 4
_BLOCKED = {
    1: "Do not ship: it falls short",
    3: "Not ready to ship: the evidence is not enough",
    4: "Not ready to ship: a person must decide",
}
_STATES = {
    DecisionState.FAIL: "It fails {}.",
    DecisionState.MANUAL_REVIEW: "A person must decide {}.",
    DecisionState.INSUFFICIENT_EVIDENCE: "The evidence cannot settle {}.",
}
# Undecided rules that more cases would not help: a title, and why.
_HELD_UP = {
    "change_not_accepted": ("a change awaits acceptance", "an Owner or Admin accepts the change"),
    "execution_not_verified": ("the run is not signed", "a registered runner signs a run"),
    "workspace_cannot_decide": (
        "the workspace cannot decide",
        "a policy is pinned that the workspace can apply to this run",
    ),
    "ppi_not_verified": ("its labels are not verified", "the workspace draws its own sample"),
    NO_BASELINE: ("it has no baseline", "there is a run to compare with"),
    NOT_COMPARABLE: ("its baseline measured something else", "there is a run to compare with"),
    **dict.fromkeys(
        (NOT_VALIDATED, RECALIBRATE, BELOW_BAR, UNTESTED),
        ("an evaluator is not validated", "the evaluator is validated"),
    ),
}
_OUTCOMES = {
    DecisionState.FAIL: "failed",
    DecisionState.MANUAL_REVIEW: "is left for review",
    DecisionState.INSUFFICIENT_EVIDENCE: "is undecided",
}


def unmet(result: Result) -> list[Decision]:
    """The rules that did not pass, the failed ones first."""
    return [each for state in _OUTCOMES for each in result.decisions if each.state is state]


def is_blocked_by_workspace(result: Result) -> bool:
    push = result.push
    return bool(not result.allowed and push and push.is_pinned and push.exit_code)


def tone_of(result: Result) -> Tone:
    """A release that the policy lets through is not green unless every rule passed."""
    rules = unmet(result)
    return TONES[rules[0].state if rules and result.allowed else result.release_action]


def needs(decision: Decision) -> str:
    scope = f" on {slice_name(decision.scope)}" if decision.scope else ""
    return f"{decision.metric} {decision.requirement}{scope}"


def in_plain_words(result: Result) -> Iterator[str]:
    """A title, and then sentences."""
    yield _title(result)
    system = " ".join(filter(None, [result.system, result.system_version]))
    passed = sum(each.state is DecisionState.PASS for each in result.decisions)
    sentences = [f"{system} is shown to meet {passed} of {counted(len(result.decisions), 'rule')}."]
    rules_by_sentence: dict[str, list[str]] = {sentence: [] for sentence in _STATES.values()}
    for each in result.decisions:
        reason = _held_up_by(each)
        waiting = reason and f"There is no decision on {{}} until {_HELD_UP[reason][1]}."
        if sentence := waiting or _STATES.get(each.state):
            rules_by_sentence.setdefault(sentence, []).append(f"“{each.rule_id}”")
    for sentence, names in rules_by_sentence.items():
        if names:
            named = ", ".join(names) if len(names) <= _MOST_NAMED else f"{len(names)} of them"
            sentences.append(sentence.format(named))
    if is_blocked_by_workspace(result):
        sentences.append("The workspace's pinned policy blocks it.")
    if result.allowed and unmet(result):
        sentences.append("The policy does not block a release for that.")
    if result.stop:
        sentences.append("Some cases have no result, because the run stopped.")
    if result.weak_slices:
        sentences.append("It does clearly worse on some kinds of case; see Weak slices.")
    yield " ".join(sentences)


def _title(result: Result) -> str:
    held_up = [_HELD_UP[reason][0] for reason in map(_held_up_by, result.decisions) if reason]
    if result.exit_code == 3 and held_up:
        return f"Not ready to ship: {held_up[0]}"
    if result.release_action is ReleaseAction.BLOCK:
        return _BLOCKED.get(result.exit_code, "Not ready to ship: the evaluation did not finish")
    if rules := unmet(result):
        failed = rules[0].state is DecisionState.FAIL
        return "Allowed, but it " + ("falls short" if failed else "is not shown to meet every rule")
    return "Good to ship" + ", with warnings" * (result.release_action is ReleaseAction.WARN)


def _held_up_by(decision: Decision) -> str | None:
    return next((reason for reason in decision.reasons if reason in _HELD_UP), None)


def finding(decision: Decision, result: Result) -> Linked:
    """What an unmet rule needs, what it found, and on which cases."""
    said = (
        f"“{decision.rule_id}” {_OUTCOMES[decision.state]}: {in_words(decision.reasons)}. "
        f"It needs {needs(decision)}"
    )
    if not decision.method:  # nothing was measured, and a workspace may not have the metric
        return Linked([f"{said}."])
    metric = result.metric(decision.metric, decision.scope)
    cases = _worse_cases if decision.compares else _failing_cases
    found = f"{said}{_found(decision, metric)}."
    return Linked([found, *cases(decision, metric, result), *_unjudged_cases(metric, result)])


def failures_against(decision: Decision, result: Result) -> int:
    """How many failed cases count against a rule. None do if it caps the rate of passes."""
    is_ceiling = decision.passing and decision.passing.lower is None
    if is_ceiling or not decision.method:
        return 0
    return result.metric(decision.metric, decision.scope).n_failures or 0


def _found(decision: Decision, metric: Metric) -> str:
    if decision.kind == "observed_count" or decision.estimate is None:
        return ""
    style = metric.is_rate or decision.is_relative, decision.compares
    interval = f" ({span(decision.interval, *style)})" if decision.interval else ""
    return f", and found {number(decision.estimate, *style)}{interval}"


def _failing_cases(decision: Decision, metric: Metric, result: Result) -> Iterator[str | Link]:
    if failures := failures_against(decision, result):
        text = f"{counted(failures, 'case')} failed"
        # Errors that are not missing were counted as failures. The explorer lists both first.
        only = "" if result.errors and not metric.n_missing else "Failed"
        yield from (" ", to_cases(text, metric, result=only), ".")
    else:
        yield from (" See ", to_cases("its cases", metric), ".")
    weak = [each.scope for each in result.weak_slices if each.metric == metric.id]
    if weak and not decision.scope:
        yield from (" It is weakest on ", *listed(map(to_slice, weak), len(weak), _MOST_NAMED), ".")


def _worse_cases(decision: Decision, metric: Metric, result: Result) -> Iterator[str | Link]:
    for each in result.comparison.differences if result.comparison else ():
        if each.id != metric.id or not each.n_regressed:
            continue
        if decision.scope:  # the difference counts and names those of the whole suite
            yield from (" See ", to_cases("the cases that got worse", metric, change="worse"), ".")
        else:
            text = f"{counted(each.n_regressed, 'case')} got worse"
            named = listed(map(to_case, each.regressed), each.n_regressed, _MOST_NAMED)
            yield from (" ", to_cases(text, metric, change="worse"), ": ", *named, ".")


def _unjudged_cases(metric: Metric, result: Result) -> Iterator[str | Link]:
    if metric.n_missing and (result.errors or result.stop):
        text = f"{counted(metric.n_missing, 'case')} had no verdict"
        yield from (
            " ",
            to_cases(text, metric, result="Not finished" if result.stop else "Error"),
            ".",
        )
