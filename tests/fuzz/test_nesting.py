"""Python's JSON decoder goes tens of thousands of levels deep, past what other code can walk."""

import json

import pytest

from oloproof_core import ConfigError, evaluate
from oloproof_core.config.git import checkout_of
from oloproof_core.push.bundle import write_bundle
from oloproof_core.push.client import Connection
from oloproof_core.store.lookup import stored_run
from tests.fuzz import DEEP, nested
from tests.support.chat import SSE, Said, sse
from tests.support.project import cases
from tests.support.system import Raw

BUILD = """
    def deep(depth):
        value = 1
        for _ in range(depth):
            value = [value]
        return value
"""
DEPTHS = [300, 1500, 20_000, 49_000, 200_000]
SIZE = 2 * len(DEEP)  # half are sound, or the run would stop as an outage


def causes(result):
    assert result.stop is None and not result.allowed, result.stop
    return {each.cause for each in result.errors}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("cases.jsonl", '{"input": %s}'),
        ("cases.json", '[{"input": %s}]'),
        ("cases.yaml", "- input: %s"),
        ("oloproof.yaml", "version: %s"),
        ("schema.json", '{"const": %s}'),
        ("answers.jsonl", '{"case_id": "c0", "output": %s}'),
    ],
)
def test_in_a_file(project, name, text):
    if name.startswith("cases"):
        project.configure(dataset=name)
    elif name.startswith("schema"):
        project.evaluator(type="json_schema", schema=name)
    elif name.startswith("answers"):
        project.configure(system={"recorded": name})
    for deep in DEEP:
        project.write(name, text % deep)
        assert name in (said := project.refusal()) and ("nest" in said or "larger" in said), said


def test_in_a_table_or_a_list_of_cases(project):
    project.configure(dataset={"path": "cases.csv", "json_columns": ["input"]})
    for deep in DEEP[::2]:
        project.write("cases.csv", f"input\n{deep}\n")
        assert "nested" in project.refusal()
    exec(BUILD.strip(), scope := {})
    for depth in DEPTHS:
        settings = project.settings | {"dataset": [{"input": scope["deep"](depth)}]}
        with pytest.raises(ConfigError, match=r"nested|not JSON data"):
            evaluate(settings, project.folder / "release.yaml")


@pytest.mark.parametrize("stream", [None, {"delta_path": "answer"}], ids=["whole", "streamed"])
def test_in_a_systems_reply(project, system, stream):
    project.cases(cases(SIZE, expected="yes"))
    project.evaluator(type="exact_match")
    if stream:
        project.http(output_path=None, stream=stream)
    replies = [f'{{"answer": "yes", "more": {each}}}' for each in DEEP + ["1"] * len(DEEP)]
    system.respond = lambda call: (
        Raw(sse(replies[call.n], "[DONE]"), headers=SSE)
        if stream
        else Raw(replies[call.n].encode())
    )
    assert causes(project.evaluate()) == {"response_too_deep"}


@pytest.mark.parametrize(
    "body",
    ["return deep(depth)", "record_artifact('notes', deep(depth)); return 1"],
    ids=["output", "artifact"],
)
def test_in_what_a_function_gives(project, body):
    project.cases(cases(2 * len(DEPTHS)))
    project.function(f"""{BUILD}
    from oloproof_core import record_artifact
    def answer(case):
        depth = {DEPTHS + [1] * len(DEPTHS)}[case["n"]]
        {body}
    """)
    assert "response_too_deep" in causes(project.evaluate())


def test_in_the_text_of_an_answer(project):
    checks = [
        {"type": "json_schema", "schema": {"type": "array", "items": {"type": "string"}}},
        {"type": "exact_match", "extract": "json"},
        {"type": "exact_match", "field": "a"},
        {"type": "tool_calls"},
        {"type": "numeric", "value": 2},
    ]
    project.configure(evaluators=[each | {"criterion": f"c{n}"} for n, each in enumerate(checks)])
    project.rules({"metric": "c0", "min": 0.5})
    expected = {"a": 2, "name": "find", "arguments": {}}
    found = project.replay(DEEP, [expected] * len(DEEP))
    assert not any("raised" in each for each in causes(found))
    assert not any(each.estimate for each in found.metrics[: len(checks)])


def test_in_a_tool_call(project, chat):
    project.cases([c | {"input": str(n)} for n, c in enumerate(cases(len(DEEP), expected="yes"))])
    chat.reply = lambda messages: Said("no", [("find", DEEP[int(messages[0]["content"])])])
    assert causes(project.evaluate()) == set()


@pytest.mark.parametrize("reply", ['{"passed": %s}', '{"rationale": %s, "passed": true}'])
def test_in_a_judges_reply(project, judge, system, reply):
    deep = [*DEEP, nested(24_000, '{"a":', "}"), nested(45_000, '{"a":', "}"), nested(49_000)]
    replies = iter([reply % each for each in deep])
    project.cases(cases(2 * len(deep)))
    system.vary()
    judge.verdict = lambda prompt: next(replies, {"rationale": "So.", "passed": False})
    found = project.evaluate()
    assert causes(found) == {"judge_no_verdict"}
    assert found.metric("right").n_missing == len(deep)


def test_in_a_workspaces_reply_or_a_ci_event(project, system, monkeypatch):
    for name in "GITHUB_SHA", "GITHUB_ACTIONS":
        monkeypatch.setenv(name, "a" * 40)
    monkeypatch.setenv("GITHUB_EVENT_PATH", str(project.write("event.json", DEEP[-1])))
    assert checkout_of(project.folder).commit == "a" * 40
    for status in 200, 400:
        system.respond = lambda call, status=status: Raw(DEEP[-1].encode(), status)
        with pytest.raises(ConfigError, match="workspace"):
            Connection(system.url, "token").ask("GET", "/")


@pytest.mark.slow
def test_the_deepest_that_is_allowed_can_be_judged_shown_and_bundled(project, system):
    deep = json.loads(nested(248, '{"a":', "}"))
    project.configure(limits={"nesting": 250}, egress=["raw_inputs", "raw_outputs"])
    project.cases(cases(2, input=deep, expected=deep, metadata=deep))
    project.evaluator(type="exact_match")
    system.respond = lambda call: {"answer": deep}
    assert project.evaluate().metric("right").estimate == 1
    with stored_run("latest", project.config_path) as run:
        write_bundle(run, project.folder / "main.olo")
    for command in ["report"], ["inspect", "--case", "c0"], ["export"]:
        assert (done := project.cli(command[0], "latest", *command[1:])).code == 0, done.err
