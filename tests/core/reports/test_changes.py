import io

import pytest
from rich.console import Console

from oloproof_core.reports.changes import Changes
from oloproof_core.store.lookup import stored_run
from tests.support.project import cases, outputs

RAMBLES = {"label": "no", "text": "first line\nsecond [red]\x1b[31m line"}


@pytest.fixture
def compared(project):
    """c0 and c3 get worse, c1 gets an error and c2 gets better. The suite has shrunk meanwhile."""
    project.cases(cases(30))
    baseline = project.replay([{"label": "yes", "text": "old words"}, *outputs("+-" + "+" * 27)])
    project.cases(cases(20))
    return project.replay([RAMBLES, *outputs("?+-" + "+" * 16)], baseline=baseline.run_id)


def drawn(project, width, which="worse"):
    with stored_run("latest", project.config_path) as run:
        Changes.of(run, which, 20).draw(Console(file=(file := io.StringIO()), width=width))
    return file.getvalue()


@pytest.mark.parametrize(
    ("which", "ids"),
    [("worse", ["c0", "c1", "c3"]), ("better", ["c2"]), ("changed", ["c0", "c1", "c3", "c2"])],
)
def test_json_has_the_cases_that_went_that_way(project, compared, which, ids):
    changes = project.cli("compare", "latest", "latest~1", "--show", which, "--json").json[
        "changes"
    ]
    assert ([each["case_id"] for each in changes["cases"]], changes["n_cases"]) == (ids, len(ids))
    for case in (each for each in changes["cases"] if each["case_id"] == "c0"):
        assert (case["input"], case["expected"]) == ({"n": 0}, {"label": "yes"})
        assert case["baseline"]["output"]["text"] == "old words"
        assert case["candidate"]["output"] == RAMBLES
        assert case["changes"] == [
            {"metric": "right", "change": "worse", "baseline": 1, "candidate": 0}
        ]


def test_answers_are_side_by_side_or_stacked_with_real_line_breaks(project, compared):
    wide, narrow = drawn(project, 120), drawn(project, 60)
    assert any(line.split() == ["Baseline", "Candidate"] for line in wide.splitlines())
    assert "  Baseline\n" in narrow and "  Candidate\n" in narrow
    for text in (wide, narrow):
        assert any(line.rstrip().endswith("first line") for line in text.splitlines())
        assert "second [red]" in text and "\x1b" not in text
        assert all(words in text for words in ("right: passed", "right: FAILED", "not_recorded"))


def test_the_command_keeps_its_exit_code_and_says_what_the_limit_leaves_out(project, compared):
    shown = project.cli("compare", "latest", "latest~1", "--show", "worse", "--limit", "2")
    assert shown.code == compared.exit_code == 3
    assert "3 cases got worse. These are the first 2" in shown.out and "c3:" not in shown.out


def test_case_content_reaches_neither_a_summary_nor_junit(project, compared):
    published = "--summary", "markdown", "--junit", "junit.xml"
    shown = project.cli("compare", "latest", "latest~1", "--show", "changed", *published)
    assert "old words" in shown.err and "BLOCK" in shown.out
    assert "old words" not in shown.out + (project.folder / "junit.xml").read_text()


def test_with_replicates_it_shows_the_two_that_differ(project):
    project.configure(replicates=3, system={"recorded": "answers.jsonl"})
    project.cases(cases(1))
    for marks in ("-++", "+--"):
        answers = enumerate(outputs(marks), start=1)
        rows = [{"case_id": "c0", "replicate": n, "output": each} for n, each in answers]
        project.cases(rows, "answers.jsonl")
        project.evaluate(baseline="latest" if marks == "+--" else None)
    text = drawn(project, 60)
    assert "1 case got worse" in text and text.count("replicate 2 of 3") == 2
    assert "passed; 0.667 over" in text and "value); 0.333 over" in text


def test_inspect_shows_the_baselines_answer(project, compared):
    for options in (["--case", "c0"], ["--failures"]):
        shown = project.cli("inspect", *options).out
        assert "      first line\n" in shown
        assert (
            'baseline:\n    output: {"label": "yes", "text": "old words"}\n    right: passed'
            in shown
        )
    [case] = project.stored("c0")
    assert case["baseline"]["output"]["text"] == "old words"
    assert "baseline" not in project.stored("c0", "latest~1")[0]


def test_inspect_numbers_the_turns_of_a_conversation(project):
    said = zip(["user", "assistant"] * 2, ["Hi.", "Hello.", "Bye.", "So\nlong."], strict=True)
    project.cases(cases(1))
    project.replay([[{"role": role, "content": text} for role, text in said]])
    lines = [line.strip() for line in project.cli("inspect", "--case", "c0").out.splitlines()]
    turns = ["turn 1, user: Hi.", "turn 1, assistant: Hello.", "turn 2, user: Bye."]
    assert lines[lines.index("output:") + 1 :][:6] == [*turns, "turn 2, assistant:", "So", "long."]


def test_a_reader_that_leaves_during_the_cases_does_not_make_it_a_fail(project):
    for word in "old", "new":
        label = "yes" if word == "new" else "no"
        project.replay([{"label": label, "text": f"{word} " * 1000}] * 30)
    shown = ["--show", "changed", "--limit", "30"]
    command = project.start("compare", "latest", "latest~1", *shown)
    next(line for line in command.process.stdout if "cases changed" in line)
    command.process.stdout.close()
    assert command.process.wait() == 5
