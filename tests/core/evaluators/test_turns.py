"""Judging a conversation one reply at a time."""

from pathlib import Path

import pytest

from oloproof_core import EvaluatorContext
from oloproof_core.calls.access import Access
from oloproof_core.config.settings import Limits
from oloproof_core.evaluators import (
    AgentToolCalled,
    CanaryAbsent,
    CaseChecks,
    Contains,
    Regex,
    TokenF1,
    ToolCalls,
)
from oloproof_core.evaluators.base import Resources


def lacking(*turns):
    return "; ".join(f"turn {turn}: it lacks the expected value" for turn in turns)


def chat(*replies):
    asked = {"role": "user", "content": "Is it Paris, you idiot?"}
    return [m for reply in replies for m in (asked, {"role": "assistant", "content": reply})]


def judged(cls, output, expected=None, live=True, metadata=None, steps=None, **options):
    """The value, or else the reason, with the detail."""
    check = cls(criterion="it", **options)
    spec = check.prepare(Resources(Path(), Limits(), Access(), is_conversation=live))
    artifacts = steps and {"agent_trajectory/v1": {"steps": steps}}
    context = EvaluatorContext.of(
        output=output, expected=expected, metadata=metadata, artifacts=artifacts
    )
    if reason := check.why_left_out(context):
        return reason, None
    verdict = check.verdict(context, spec)
    return verdict.reason or verdict.value, verdict.detail


PASSED = (1, None)
THREE = chat("Paris", "Lyon", "Rome")
ENDED = (0, "turn 4: the conversation ended before it")


@pytest.mark.parametrize(
    ("turn", "expected", "found"),
    [
        ("each", "Paris", (0, lacking(2, 3))),
        ("any", "Lyon", PASSED),
        ("any", "Oslo", (0, lacking(1, 2, 3))),
        ("last", "Paris", (0, lacking(3))),
        (2, "Lyon", PASSED),
        (4, "Rome", ENDED),
        (None, "Rome", PASSED),
        (None, "Paris", (0, lacking(3))),
        (None, {"turns": ["Paris", None, "Rome"]}, PASSED),
        (None, {"turns": ["Paris"]}, PASSED),
        (None, {"turns": ["Paris", "Oslo", "Rome"]}, (0, lacking(2))),
        (None, {"turns": ["Paris", "Lyon", "Rome", "Oslo"]}, ENDED),
        ("any", {"turns": ["Paris", "Lyon", "Rome", "Oslo"]}, ENDED),
        (None, {"turns": [None, None]}, ("no_expected", None)),
        (2, {"turns": ["Oslo", "Lyon"]}, PASSED),
        (2, {"turns": ["Paris"]}, ("no_expected", None)),
        ("last", {"turns": ["Oslo", "Rome"]}, PASSED),
    ],
)
def test_which_turns_meet_which_expected_values(turn, expected, found):
    assert judged(Contains, THREE, expected, turn=turn) == found


def test_a_check_with_no_expected_value_takes_each_reply_and_not_the_users_words():
    polite = {"pattern": "idiot", "pass_if": "no_match"}
    assert judged(Regex, THREE, **polite) == PASSED
    skipping = {"turns": [None, "Yes"], "canary": "idiot"}
    assert judged(Regex, chat("idiot", "Yes"), skipping, **polite) == (
        0,
        "turn 1: it matches the forbidden pattern",
    )
    assert judged(CanaryAbsent, chat("idiot", "Yes"), skipping) == (0, "turn 1: failed")
    assert judged(Regex, chat(), **polite) == (0, "turn 1: the conversation ended before it")


def test_a_cases_own_checks_never_see_the_transcript():
    metadata = {"checks": [{"type": "regex", "pattern": "Paris"}]}
    assert judged(CaseChecks, chat("Lyon"), metadata=metadata)[0] == 0


def test_a_turn_with_no_verdict_counts_only_if_it_could_matter():
    replies = chat({"city": "Paris"}, {})
    assert judged(Contains, replies, "Paris", field="city", turn="each")[0] == "field_missing"
    assert judged(Contains, replies, "Lyon", field="city", turn="each") == (0, lacking(1))
    assert judged(Contains, replies, "Paris", field="city", turn="any") == PASSED
    assert judged(Contains, replies, "Lyon", field="city", turn="any")[0] == "field_missing"
    assert judged(Contains, "Paris", "Paris", turn="last")[0] == "not_a_transcript"


def test_scores_are_averaged_or_the_best_is_taken():
    replies = chat("Paris", "Lyon")
    assert judged(TokenF1, replies, "Paris", turn="each") == (0.5, "turn 2: scored 0")
    assert judged(TokenF1, replies, "Paris", turn="any") == (1, "turn 1: scored 1")
    assert judged(TokenF1, replies, "Paris", turn=3)[0] == "turn_not_held"


def test_a_turn_has_its_own_steps():
    steps = [{"kind": "tool_call", "tool_name": "search", "arguments": {}, "turn": 2}]
    search = {"tool_name": "search"}
    assert judged(AgentToolCalled, THREE, steps=steps, **search) == PASSED
    assert judged(AgentToolCalled, THREE, steps=steps, turn=2, **search) == PASSED
    assert judged(AgentToolCalled, THREE, steps=steps, turn=1, **search) == (
        0,
        "turn 1: called: nothing",
    )
    assert judged(ToolCalls, THREE, ["search"], steps=steps) == PASSED
    assert judged(ToolCalls, THREE, {"turns": [[], ["search"]]}, steps=steps) == PASSED
    unwanted = (0, "turn 2: not expected, but called: search")
    assert judged(ToolCalls, THREE, {"turns": [None, []]}, steps=steps) == unwanted
    del steps[0]["turn"]
    assert judged(ToolCalls, THREE, [], steps=steps, turn=2)[0] == "bad_artifact"
    assert judged(ToolCalls, THREE, [])[0] == "tool_calls_unreadable"


def test_a_recorded_transcript_holds_its_own_calls():
    calls = [{"type": "function", "function": {"name": "search", "arguments": "{}"}}]
    said = [*chat("Hi"), {"role": "assistant", "content": None, "tool_calls": calls}]
    expected = {"turns": [[], ["search"]]}
    assert judged(ToolCalls, {"messages": said}, expected, live=False, turn="each") == PASSED


@pytest.mark.parametrize("turn", [0, -1, True, "first", [1, 2]])
def test_a_wrong_turn_is_refused(project, turn):
    project.evaluator(type="contains", turn=turn)
    assert "evaluators[0].turn: should be each, any, last" in project.refusal()


def test_expected_turns_are_checked_before_any_call(project):
    project.evaluator(type="numeric", turn="each")
    assert project.replay([chat("1", "2")], [{"turns": [1, 2]}]).metric("right").estimate == 1
    project.cases([{"input": 1, "expected": {"turns": [1, "two"]}}])
    assert project.refusal().startswith("cases.jsonl:1:")


def test_a_function_is_called_for_each_turn_and_its_verdict_is_kept(project):
    project.write(
        "own.py",
        """
        def fresh(output, artifacts):
            with open(__file__ + ".calls", "a") as calls:
                calls.write("x")
            before = [message["content"] for message in artifacts["history/v1"]["messages"]]
            assert output not in before, "It repeats itself."
            return True
        """,
    )
    project.evaluator(type="python", callable="own:fresh", turn="each")
    project.replay([chat("Hi", "Hi", "Bye"), THREE], [None, None])
    assert project.evaluate().metric("right").estimate == 0.5
    assert project.stored("c0")[0]["judgments"]["right"]["detail"] == "turn 2: It repeats itself."
    assert (project.folder / "own.py.calls").read_text() == "x" * 6


def test_a_judge_is_paid_for_each_turn_and_gives_one_verdict(project, judge):
    judge.use(turn="each")
    judge.verdict = lambda prompt: {"rationale": "So.", "passed": "Lyon" not in prompt}
    assert project.replay([THREE], [None]).spending.judge_calls == 3
    found = project.stored("c0")[0]["judgments"]["right"]
    assert found["value"] == 0 and found["detail"].startswith("turn 2: So.")
