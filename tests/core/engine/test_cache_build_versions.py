"""A build's answers stand, errors and all, so that running again cannot improve the odds."""

import itertools
import json
import re
import shlex
import signal

import pytest

from tests.support.project import cases
from tests.support.system import Raw, answer
from tests.support.waiting import until

NEVER = {"kind": "observed_count", "max_failures": 0}


@pytest.fixture
def build(project):
    project.cases(cases(240))
    return lambda **options: project.evaluate(system_version="build-9", **options)


@pytest.mark.slow
def test_a_system_that_errs_at_random_keeps_its_answers_and_its_decision(build, system):
    system.vary(wrong=0.05)
    first = build()
    again = [build() for _ in range(8)]
    assert sum(each.metrics == first.metrics for each in again) >= 7


def test_a_fall_to_50_percent_is_caught_and_the_probes_are_kept(build, system):
    system.vary(wrong=0.05)
    build()
    system.take_calls()
    # Whichever cases are probed first are among the half that broke, so there is no luck in it.
    system.respond = lambda call: answer("yes" if system.calls[120:] else "no")
    result = build()
    assert (result.exit_code, result.cache.system_changed, len(system.calls)) == (1, True, 240)


def test_a_variable_names_a_build_and_spaces_are_trimmed(project, system, monkeypatch):
    project.cases(cases(240))
    project.evaluate(system_version=" build-9 ")
    monkeypatch.setenv("BUILD", "build-9\n")
    project.configure(system=project.settings["system"] | {"version": "${BUILD}"})
    result = project.evaluate()
    assert (result.system_version, result.cache.reused, len(system.calls)) == ("build-9", 240, 248)


def test_errors_are_not_drawn_again(either_store, project):
    project.function("""
        import random
        def answer(case):
            if random.random() < 0.1:
                raise ValueError
            return {"label": "yes"}
    """)
    project.cases(cases(500))
    project.rules({"min": 0.95, "max_missing_fraction": 0.02})
    first = project.evaluate(system_version="build-9")
    assert first.exit_code == 3
    for cache in ("trust", "verify", "verify"):
        assert project.evaluate(system_version="build-9", cache=cache).exit_code == 3
    assert "errors of an earlier run" in project.cli("inspect", "latest~2").out


def test_a_failure_seen_while_checking_is_not_set_aside_under_a_rule_of_none(
    project, build, system
):
    project.rules(NEVER)
    build()
    system.take_calls()
    system.respond = lambda call: answer("no" if call is system.calls[0] else "yes")
    assert [build().exit_code, build().exit_code] == [1, 1]


@pytest.mark.parametrize("while_checking", [False, True])
@pytest.mark.slow
def test_a_leaked_credential_fails_its_case_for_good(
    either_store, project, build, system, while_checking
):
    token = "sk-live-0123456789abcdef"
    project.http(headers={"Authorization": f"Bearer {token}"})
    polite = {"type": "regex", "criterion": "polite", "pattern": "rude", "pass_if": "no_match"}
    project.configure(evaluators=[*project.settings["evaluators"], polite])
    project.rules(NEVER)
    if while_checking:
        assert build().allowed
        system.take_calls()
    system.respond = lambda call: answer(text=token if call is system.calls[0] else "")
    for cache in ("verify", "verify", "refresh", "trust"):
        result = build(cache=cache)
        assert (result.exit_code, [each.n_failures for each in result.metrics]) == (1, [1, 1])
    assert token.encode() not in project.stored_bytes()
    assert project.evaluate(system_version="build-10").allowed


@pytest.mark.parametrize(
    "options", [(), ("--system-version", "build 9", "--policy", "strict.yaml")]
)
@pytest.mark.slow
def test_the_printed_command_resumes_a_cancelled_run_of_a_varying_bot(project, system, options):
    project.cases(cases(240))
    project.write("strict.yaml", (project.folder / "release.yaml").read_text())
    system.vary(wrong=0.03)
    project.configure(concurrency={"system": 8})
    system.hang_after(106)
    command = project.start("run", "--cache", "refresh", *options)
    until(lambda: len(system.calls) == 114)
    [advised] = re.findall("Run `(.*?)`", command.signal(signal.SIGINT).finish().out)
    assert sorted(shlex.split(advised)) == sorted(["oloproof", "run", *options])
    system.released.set()
    system.take_calls()
    resumed = json.loads(project.cli(*shlex.split(advised)[1:], "--json").out)
    assert (resumed["exit_code"], resumed["cache"]["reused"]) == (0, 106)
    assert len(system.calls) == 134 + resumed["cache"]["verification_calls"]


@pytest.mark.parametrize("fell", [True, False])
@pytest.mark.slow
def test_a_prompt_resume_without_a_build_version_looks_for_a_modest_fall(project, system, fell):
    project.cases(cases(200))
    project.rules({"min": 0.85})
    project.configure(budget={"model_calls": 170})
    assert project.evaluate().exit_code == 5
    project.configure(budget={})
    system.take_calls()
    # Every fifth call goes wrong, and none of the first eight.
    order = itertools.count(1)
    system.respond = lambda call: answer(
        "no" if fell and (n := next(order)) > 8 and n % 5 == 0 else "yes"
    )
    result = project.evaluate()
    assert (result.allowed, result.cache.system_changed) == (not fell, fell)
    assert len(system.calls) == (200 if fell else 30 + 24)


def test_a_late_resume_is_checked_like_any_stored_answer(project, system, monkeypatch):
    project.cases(cases(240))
    project.rules(NEVER)
    system.respond = lambda call: Raw(status=401) if system.calls[200:] else answer()
    assert project.evaluate().exit_code == 5
    system.vary(wrong_on=[call.n for call in system.take_calls()[:2]])
    monkeypatch.setattr("oloproof_core.engine.cache._PROMPT_RESUME_S", 0)
    assert project.evaluate().exit_code == 1


@pytest.mark.slow
def test_a_cancelled_run_does_not_vouch_for_older_answers(project, system):
    project.cases(cases(240))
    project.evaluate()
    project.cases(cases(260))
    project.configure(budget={"model_calls": 10})
    assert project.evaluate().exit_code == 5
    project.configure(budget={})
    project.rules(NEVER)
    system.vary(wrong_on={0})
    result = project.evaluate()
    assert (result.exit_code, result.cache.reused) == (1, 10)


@pytest.mark.slow
def test_a_leak_in_a_call_that_only_looked_for_an_outage_fails_its_case(project, build, system):
    token = "sk-live-0123456789abcdef"
    project.http(headers={"Authorization": f"Bearer {token}"})
    project.configure(concurrency={"system": 1})
    project.rules({"kind": "observed_count", "max_failures": 0}, block_on=["FAIL"])

    def respond(call):
        asked = len(system.calls)
        return Raw(status=400) if 100 < asked <= 120 else answer(text=token * (asked == 121))

    system.respond = respond
    assert [build().metric("right").n_failures, build(cache="refresh").exit_code] == [1, 1]
