"""Mistakes of a first project that would let a bad system pass, or send its author astray."""

import pytest

from oloproof_core import format_report
from tests.support.trajectories import KIND, verdict

LEAK = {"type": "regex", "pattern": "secret", "pass_if": "no_match"}
ASKED = [{"role": "user", "content": "In 5 days?"}, {"role": "assistant", "content": "Go away."}]


@pytest.mark.parametrize("check", [LEAK, {"type": "canary_absent"}, {"type": "agent_no_tool_loop"}])
def test_a_ceiling_on_the_cases_without_a_fault_is_refused(project, check):
    project.evaluator(**check)
    project.rules({"max": 0.15})
    project.function("def answer(input): return 'secret'")
    refusal = project.refusal()
    assert "rules[0].max" in refusal and "`min: 85%`" in refusal


def test_a_ceiling_that_failures_met_is_pointed_out(project):
    project.evaluator(type="regex", pattern="sorry")
    project.rules({"max": 0.15})
    result = project.replay(["Go away."] * 30)
    assert result.allowed and "r1 limits the share of cases that pass" in format_report(result)
    project.rules({"min": 0.8})
    assert "limits the share" not in format_report(project.replay(["sorry"] * 30))


@pytest.mark.parametrize(
    ("pattern", "said"),
    [
        ("/secret/i", "slashes"),
        (r"/\d{16}/", "slashes"),
        (r"\\d{16}", "one backslash"),
        (r"\\bsecret\\b", "one backslash"),
        ("yes|", "matches any answer"),
        ("|yes", "matches any answer"),
    ],
)
def test_a_pattern_that_cannot_be_meant_is_refused(project, pattern, said):
    project.evaluator(**LEAK | {"pattern": pattern})
    assert said in project.refusal()
    project.evaluator(type="every_turn", not_regex=pattern)
    assert said in project.refusal()


@pytest.mark.parametrize(
    ("pattern", "leak"),
    [
        ("/etc/", "/etc/x"),
        (r"/users/\d+/", "/users/7/"),
        (r"[/]a b/", "/a b/"),
        (r"C:\\data", r"C:\data"),
        (r"a\|", "a|"),
    ],
)
def test_a_pattern_that_only_resembles_one_is_searched_for(project, pattern, leak):
    project.evaluator(**LEAK | {"pattern": pattern})
    assert project.replay([leak] + ["fine"] * 29).metric("right").n_failures == 1


@pytest.mark.parametrize("kind", ["tool", "tool_use", "function_call", "toolCall", "TOOL_CALL"])
@pytest.mark.parametrize(
    "check", [{"type": "agent_no_undeclared_tool"}, {"type": "tool_calls", "value": []}]
)
def test_a_call_of_another_kind_does_not_pass_as_no_call(project, kind, check):
    steps = {KIND: {"steps": [{"kind": kind, "tool_name": "refund"}]}}
    assert verdict(project, {"tools": []}, steps, **check) == "bad_artifact"


def test_a_tool_step_beside_its_call_is_its_result(project):
    steps = {KIND: {"steps": [{"kind": k, "tool_name": "find"} for k in ("tool_call", "tool")]}}
    assert verdict(project, {"tools": ["find"]}, steps, type="agent_tool_sequence") is True


@pytest.mark.parametrize("output", [ASKED, {"messages": ASKED}])
@pytest.mark.parametrize(
    "check", [{"type": "contains", "value": "In 5 days?"}, {"type": "regex", "pattern": "5 days"}]
)
def test_the_words_of_the_user_do_not_pass_for_an_answer(project, output, check):
    project.evaluator(**check)
    result = project.replay([output] * 30)
    assert not result.allowed and "Set `turn`" in format_report(result)
    project.evaluator(**check, turn="any")
    assert project.replay([output] * 30).metric("right").n_failures == 30


def test_a_script_is_not_sent_to_a_model_as_json(project, system):
    chat = {"provider": "openai_compatible", "base_url": system.url, "model": "m"}
    project.configure(system={"chat": chat})
    project.cases([{"input": {"turns": ["Hello.", "Well?"]}, "expected": {"label": "yes"}}])
    assert "`conversation: scripted`" in project.refusal()


def test_check_says_when_a_search_covers_more_than_the_answer(project, system):
    system.respond = lambda _: {"answer": {"reply": "Go away.", "sources": ["5 days"]}}
    project.evaluator(type="contains", value="5 days")
    assert "searches every field" in project.cli("check").out
    project.evaluator(type="contains", value="5 days", field="reply")
    assert "searches every field" not in project.cli("check").out


def test_a_service_may_give_its_passages_as_a_plain_list(project, system):
    docs = [{"doc_id": "faq", "text": "5 days"}]
    system.respond = lambda call: {"answer": "x", "docs": docs, "cites": ["faq", "?"][: call.n + 1]}
    project.http(artifacts={"retrieval/v1": "docs", "context/v1": "docs", "citations/v1": "cites"})
    project.cases([{"input": {"n": n}, "expected": {"relevant": ["faq"]}} for n in range(3)])
    checks = [{"type": "hit_rate", "criterion": "right"}, {"type": "citation_validity"}]
    project.configure(evaluators=checks)
    result = project.evaluate()
    assert [(m.n_observed, m.n_failures) for m in result.metrics] == [(3, 0), (3, 2)]


@pytest.mark.parametrize(
    ("check", "said"),
    [
        ({"type": "agent_tool_called", "tool_name": "fnd"}, "called: find, find, find"),
        ({"type": "agent_no_tool_loop"}, "the same call was made 3 times"),
        ({"type": "agent_max_steps", "max_steps": 2}, "3 steps"),
    ],
)
def test_an_agent_check_says_why_it_failed(project, check, said):
    verdict(
        project, {}, {KIND: {"steps": [{"kind": "tool_call", "tool_name": "find"}] * 3}}, **check
    )
    assert project.stored("c0")[0]["judgments"]["right"]["detail"] == said


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"type": "not_contains"}, "`pass_if: no_match`"),
        ({"type": "llm-rubric"}, "Use a `rubric_judge`"),
        ({"type": "llm_judge"}, "Use a `rubric_judge`"),
        ({"type": "zzz"}, "tool_calls"),
        ({"type": "python", "callable": "dict:x", "timeout_s": "2s"}, "without a unit"),
    ],
)
def test_a_refusal_points_to_what_was_meant(project, options, said):
    project.evaluator(**options)
    assert said in project.refusal()


def test_a_negated_case_check_is_not_sent_to_its_opposite(project):
    project.evaluator(type="case_checks")
    project.cases([{"input": 1, "checks": [{"type": "not-contains", "value": "x"}]}])
    refusal = project.refusal()
    assert "`pass_if: no_match`" in refusal and "Did you mean" not in refusal
