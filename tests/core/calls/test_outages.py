import pytest

from tests.support.project import cases
from tests.support.system import Raw, answer


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (Raw(status=429, headers={"Retry-After": "3600"}), "Retry-After of 3600 s"),
        (Raw(b"who are you", status=401), "refused the credentials"),
        (Raw(status=404), "No call to the system succeeded: http_404"),
        ({"error": "busy"}, "No call to the system succeeded: error_response"),
    ],
)
def test_an_outage_stops_the_run_early_and_can_be_resumed(either_way, system, response, cause):
    either_way.cases(cases(500))
    system.respond = lambda call: response
    run = either_way.cli("run", "--json")
    assert (run.code, run.json["status"], run.json["completeness"]) == (5, "RUN_ERROR", "PARTIAL")
    assert cause in run.json["stop"]["message"]
    assert len(system.calls) < 100
    system.respond = lambda call: answer()
    assert either_way.cli("run").code == 0


def test_a_server_that_is_down_is_named(either_way, system):
    system.stop()
    run = either_way.cli("run")
    assert run.code == 5 and "cannot be reached" in run.out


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


def test_an_outage_on_the_last_case_is_not_a_result_either(project, system):
    project.configure(concurrency={"system": 1})
    system.respond = lambda call: Raw(status=503) if system.calls[29:] else answer()
    result = project.evaluate()
    assert (result.stop.reason, result.errors) == ("outage", ())
