"""The verdict in plain words, for a reader who knows none of the terms."""

from collections.abc import Iterator

from oloproof_core.reports.wording import counted
from oloproof_core.results import Result
from oloproof_core.vocabulary import DecisionState, ReleaseAction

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


def in_plain_words(result: Result) -> Iterator[str]:
    """A title, and then sentences."""
    if result.release_action is ReleaseAction.BLOCK:
        yield _BLOCKED.get(result.exit_code, "Not ready to ship: the evaluation did not finish")
    else:
        yield "Good to ship" + ", with warnings" * (result.release_action is ReleaseAction.WARN)
    system = " ".join(filter(None, [result.system, result.system_version]))
    passed = sum(each.state is DecisionState.PASS for each in result.decisions)
    sentences = [f"{system} is shown to meet {passed} of {counted(len(result.decisions), 'rule')}."]
    for state, sentence in _STATES.items():
        if names := [f"“{each.rule_id}”" for each in result.decisions if each.state is state]:
            named = ", ".join(names) if len(names) <= _MOST_NAMED else f"{len(names)} of them"
            sentences.append(sentence.format(named))
    if result.stop:
        sentences.append("Some cases have no result, because the run stopped.")
    if result.weak_slices:
        sentences.append("It does clearly worse on some kinds of case; see Weak slices.")
    yield " ".join(sentences)
