from contextlib import closing
from itertools import count

import pytest

from oloproof_core.calls.access import Access
from oloproof_core.config.source import Source
from oloproof_core.engine.project import Project
from oloproof_core.engine.workers import Workers
from oloproof_core.records import Call
from tests.support.project import cases
from tests.support.system import Raw, answer
from tests.support.waiting import until


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (Raw(status=429, headers={"Retry-After": "3600"}), "Retry-After of 3600 s"),
        (Raw(b"who are you", status=401), "refused the credentials"),
        (Raw(status=404), "No call to the system succeeded: http_404"),
        ({"error": "busy"}, "No call to the system succeeded: error_response"),
    ],
)
@pytest.mark.slow
def test_an_outage_stops_the_run_early_and_can_be_resumed(either_way, system, response, cause):
    either_way.cases(cases(500))
    system.respond = lambda call: response
    run = either_way.cli("run", "--json")
    assert (run.code, run.json["status"], run.json["completeness"]) == (5, "RUN_ERROR", "PARTIAL")
    assert cause in run.json["stop"]["message"]
    assert len(system.calls) < 100
    system.respond = lambda call: answer()
    assert either_way.cli("run").code == 0


@pytest.mark.slow
def test_a_server_that_is_down_is_named(either_way, system):
    system.stop()
    run = either_way.cli("run")
    assert run.code == 5 and "cannot be reached" in run.out


@pytest.mark.slow
def test_an_outage_half_way_is_never_counted_as_failures(project, system):
    project.cases(cases(300))
    project.evaluator(type="exact_match", field="label", on_execution_error="fail")
    system.respond = lambda call: Raw(status=503) if system.calls[100:] else answer()
    result = project.evaluate()
    metric = result.metric("right")
    assert (result.exit_code, result.stop.reason, metric.n_failures) == (5, "outage", 0)
    assert 92 <= metric.n_observed <= 100
    system.respond = lambda call: answer()
    system.take_calls()
    assert project.evaluate(cache="trust").allowed
    assert len(system.calls) == 300 - metric.n_observed


def test_many_cases_that_always_fail_are_not_an_outage(project, system):
    project.cases(cases(200))
    system.fail_on(range(100), Raw(status=400))
    for cache in ("verify", "verify", "trust"):  # the later runs call little but the failing cases
        result = project.evaluate(cache=cache)
        assert (result.completeness, result.errors[0].count) == ("COMPLETE", 100)


@pytest.mark.slow
def test_quick_failures_ahead_of_slow_answers_are_not_an_outage(project, system):
    def respond(call):
        if call.n < 60:
            return Raw(status=400)
        system.released.wait(1)
        return answer()

    system.respond = respond
    project.cases(cases(120))
    project.configure(concurrency={"system": 64})
    assert project.evaluate().completeness == "COMPLETE"


@pytest.mark.slow
def test_an_outage_on_the_last_case_is_not_a_result_either(project, system):
    project.configure(concurrency={"system": 1})
    system.respond = lambda call: Raw(status=503) if system.calls[29:] else answer()
    result = project.evaluate()
    assert (result.stop.reason, result.errors) == ("outage", ())


def ask(project, numbers, **options):
    """Calls outside any run's evidence, as the checks of stored answers are."""
    calls, outcomes = [Call(n, 0, f"c{n}", "", f'{{"n": {n}}}') for n in numbers], {}
    project.configure(concurrency={"system": 1})
    loaded = Project(Source.read(project.config_path, "config"), None, Access)
    with closing(Workers(loaded, lambda: None, **options)) as workers:
        workers.thread.run(workers.system.run(calls, outcomes.__setitem__))
    return [getattr(outcomes[call].result, "cause", "answered") for call in calls]


def test_answers_that_are_not_stored_also_show_that_the_system_is_up(project, system):
    system.fail_on({7}, Raw(status=400))
    assert ask(project, range(8)) == ["answered"] * 7 + ["http_400"]


@pytest.fixture
def token(project, monkeypatch):
    monkeypatch.setenv("BOT", "s3cr3t-t0ken")
    project.http(headers={"Authorization": "Bearer ${BOT}"})
    return "s3cr3t-t0ken"


def test_a_system_that_leaks_on_every_call_is_up_and_is_paid_for(project, system, token):
    system.respond = lambda call: answer(token) | {"in": 5}
    project.http(usage={"input_tokens": "in"})
    result = project.evaluate()
    assert (result.completeness, len(system.calls)) == ("COMPLETE", 30)
    assert [(error.cause, error.count) for error in result.errors] == [("secret_in_answer", 30)]
    assert result.spending.input_tokens == 150


def test_a_leak_just_before_an_outage_is_kept(project, system, token):
    system.respond = lambda call: Raw(status=404) if system.calls[1:] else answer(token)
    project.configure(concurrency={"system": 1})
    result = project.evaluate()
    assert result.stop.reason == "outage"
    assert [(error.cause, error.count) for error in result.errors] == [("secret_in_answer", 1)]


def test_a_leak_in_the_circuit_breakers_own_call_is_reported(project, system, token):
    replies = [answer(), Raw(token.encode(), 401), {"error": token}, answer(token)]
    system.respond = lambda call: replies.pop(0)
    leaks = []
    assert ask(project, range(3), on_leak=leaks.append) == [
        "answered",
        "http_401",
        "error_response",
    ]
    assert [call.case_id for call in leaks] == ["c0"]


def test_an_answer_that_was_on_its_way_does_not_turn_a_revoked_key_into_a_cases_error(
    project, system
):
    arrivals = count()

    def respond(call):
        if next(arrivals):
            return Raw(status=401)
        until(lambda: len(system.calls) > 3)
        return answer()

    system.respond = respond
    project.configure(concurrency={"system": 2})
    result = project.evaluate()
    assert result.exit_code == 5 and not result.errors and result.metric("right").n_observed == 1
