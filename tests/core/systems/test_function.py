import signal

import pytest

from tests.support.project import cases
from tests.support.waiting import until


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_artifacts_and_usage_go_to_their_own_case(project, kind):
    source = f"""
        from oloproof_core import record_artifact, record_usage

        {kind} answer(case):
            record_artifact("trace/v1", case["n"])
            record_usage(input_tokens=case["n"], model="m")
            record_usage(input_tokens=1, output_tokens=2)
            return {{"label": "yes"}}
    """
    project.function(source, records=["trace/v1"])
    assert project.evaluate().allowed
    [case] = project.stored("c7")
    assert case["artifacts"] == {"trace/v1": 7}
    assert case["usage"] == {"input_tokens": 8, "output_tokens": 2, "model": "m"}


def test_a_declared_record_that_is_lacking_stops_the_run(project):
    project.function("def answer(case): return {'label': 'yes'}", records=["trace/v1"])
    assert project.evaluate().exit_code == 2


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("raise KeyError('k')", "raised_KeyError"),
        ("raise SystemExit(0)", "raised_SystemExit"),
        ("raise TimeoutError", "raised_TimeoutError"),
        ("return {1, 2}", "not_json"),
        ("return float('nan')", "not_json"),
        ("return None", "output_missing"),
        ("return 'x' * 10_000_001", "response_too_large"),
    ],
)
def test_what_goes_wrong_in_one_call_costs_one_case(project, kind, statement, cause):
    project.function(f"""
        {kind} answer(case):
            if case["n"] == 0:
                {statement}
            return {{"label": "yes"}}
    """)
    result = project.evaluate()
    assert [(error.cause, error.count) for error in result.errors] == [(cause, 1)]
    assert result.completeness == "COMPLETE"


@pytest.mark.parametrize(
    ("kind", "hang"),
    [("def", "time.sleep(999)"), ("def", "pass"), ("async def", "await asyncio.sleep(999)")],
)
@pytest.mark.slow
def test_a_function_that_never_returns_is_a_time_out_and_the_process_exits(project, kind, hang):
    source = f"""
        import asyncio, time

        {kind} answer(case):
            while case["n"] == 0:
                {hang}
            return {{"label": "yes"}}
    """
    project.function(source, timeout_s=2)
    run = project.cli("run", "--json").json
    assert [(error["cause"], error["count"]) for error in run["errors"]] == [("timeout", 1)]


@pytest.mark.slow
def test_ctrl_c_works_while_functions_spin(either_way):
    either_way.function("""
        def answer(case):
            open("started", "w").close()
            while True:
                pass
    """)
    command = either_way.start("run", "--json")
    until((either_way.folder / "started").exists)
    command.signal(signal.SIGINT).finish()
    assert (command.code, command.json["status"]) == (5, "CANCELLED")


def test_what_a_function_prints_stays_out_of_the_document(project):
    project.function("""
        import os
        print("importing")

        def answer(case):
            print("chatter")
            os.system("echo from a child")
            return {"label": "yes"}
    """)
    run = project.cli("run", "--json")
    assert run.json["exit_code"] == 0
    assert "chatter" in run.err


def test_editing_an_imported_module_changes_the_version_and_the_answers(project):
    project.write("helpers/__init__.py", "")
    project.write("helpers/words.py", "from .deep import WORD")
    project.write("helpers/deep.py", "WORD = 'yes'")
    project.function("""
        def answer(case):
            from helpers import words
            return {"label": words.WORD}
    """)
    assert project.evaluate().allowed
    project.write("unrelated.py", "x = 1")
    assert project.evaluate(cache="trust").cache.reused == 30
    project.write("helpers/deep.py", "WORD = 'nay'")
    result = project.evaluate(cache="trust")
    assert (result.cache.reused, result.exit_code) == (0, 1)


def test_a_secret_in_an_exception_is_masked(project, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-123456789")
    project.function("import os\ndef answer(case): raise ValueError(os.environ['SOME_API_KEY'])")
    assert "ValueError: [redacted]" in project.evaluate().stop.detail
    assert b"sk-123456789" not in project.stored_bytes()


@pytest.mark.parametrize(
    ("source", "message"),
    [("import nowhere", "No module named 'nowhere'"), ("x = 1", "has no function 'answer'")],
)
def test_a_function_that_cannot_be_loaded_is_a_configuration_error(project, source, message):
    project.function(source)
    assert message in project.refusal()


def test_recorded_answers_are_replayed_and_the_rest_are_missing(project):
    project.cases(cases(100))
    rows = [{"case_id": f"c{n}", "output": {"label": "yes"}} for n in range(5)]
    project.cases(rows, "answers.jsonl")
    project.configure(system={"name": "old", "recorded": "answers.jsonl"})
    result = project.evaluate()
    assert (result.completeness, result.exit_code) == ("COMPLETE", 3)
    assert (result.metric("right").n_observed, result.metric("right").n_missing) == (5, 95)
    project.cases([*rows, rows[0]], "answers.jsonl")
    assert "answers.jsonl:6" in project.refusal()


def test_modules_on_a_path_that_the_system_adds_are_in_its_version(project):
    project.function("""
        import pathlib, sys
        sys.path.insert(0, str(pathlib.Path(__file__).parent / "src"))
        from logic import answer
    """)
    for word, code in [("yes", 0), ("nay", 1)]:
        project.write("src/logic.py", f"def answer(case): return dict(label='{word}')")
        assert project.cli("run", "--cache", "trust").code == code


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ("def answer(case): os._exit(0)", 5),
        ("atexit.register(os._exit, 0)\ndef answer(case): return dict(label='no')", 1),
    ],
)
def test_the_users_code_cannot_exit_as_if_the_release_were_allowed(project, source, code):
    project.function(f"import atexit, os\n{source}")
    assert project.cli("run").code == code


@pytest.mark.slow
def test_a_time_out_does_not_hang_under_coverage_or_a_debugger(project):
    source = """
        import threading, time

        def trace(*_):
            return trace

        threading.settrace(trace)

        def answer(case):
            time.sleep(999 if case["n"] == 0 else 0)
            return {"label": "yes"}
    """
    project.function(source, timeout_s=1)
    command = project.start("run", "--json")
    command.process.wait(40)
    assert [error["cause"] for error in command.finish().json["errors"]] == ["timeout"]


def test_a_file_name_in_place_of_a_module_is_corrected(project):
    project.function("def answer(case): return case", callable="bot.py:answer")
    assert "not its file: `bot:answer`" in project.refusal()
