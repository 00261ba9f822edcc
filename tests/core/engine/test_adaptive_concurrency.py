"""Who finds their own concurrency on real sockets, and that no latency metric feels it."""

import itertools
import random
import resource
import time

import pytest

from oloproof_core.config.source import Source
from oloproof_core.engine.concurrency import adaptive_bounds
from oloproof_core.engine.project import Project
from oloproof_core.jsondata import digest
from oloproof_core.reports.advice import next_steps
from tests.core.test_extending import LOCAL, write_classes
from tests.support.project import cases
from tests.support.system import Raw, answer

MEDIAN = {"id": "median", "type": "quantile", "source": "latency_ms", "quantile": 0.5}
NO_SLOWER = {"metric": "median", "kind": "non_inferiority", "margin": 5000}


def slowed(server, seconds=0.3):
    as_before = server.respond
    server.respond = lambda call: time.sleep(seconds) or as_before(call)


def adaptive(project, experiment=None):
    bounds = adaptive_bounds(Project(Source.read(project.config_path, "config")), experiment)
    return {name: (each.start, each.ceiling) for name, each in bounds.items()}


def judged_during_calls(project, system, judge, metrics, *command):
    system.respond = lambda call: time.sleep(0.05) or answer()
    project.cases(cases(200))
    project.configure(metrics=metrics, concurrency={"system": 8})
    assert project.cli(*command, "--json").json["metrics"][0]["n_observed"] == 200
    return any(0 <= asked.at - call.at < 0.05 for asked in judge.calls for call in system.calls)


def test_a_number_that_is_given_holds_for_its_own_side(project, judge):
    assert adaptive(project) == {None: (8, 256), "right": (8, 256)}
    project.configure(concurrency={"system": 8})
    assert adaptive(project).keys() == {"right"}
    project.configure(concurrency={"judge": 4})
    assert adaptive(project).keys() == {None}


def test_judges_divide_one_allowance_and_users_code_has_none(project, judge):
    write_classes(project)
    [first] = project.settings["evaluators"]
    others = [first | {"criterion": "second"}, LOCAL | {"criterion": "own"}]
    project.configure(evaluators=[first, *others])
    project.function("def answer(case): return {}")
    assert adaptive(project) == {"right": (4, 128), "second": (4, 128)}


@pytest.mark.parametrize("source", ["latency_ms", "output.timings.ms", "output_tokens"])
def test_nothing_adapts_where_a_time_is_measured(project, judge, source):
    assert not adaptive(project, "sweep")
    project.configure(metrics=[MEDIAN | {"source": source}])
    assert bool(adaptive(project)) == (source == "output_tokens")


def test_the_ceiling_leaves_file_descriptors_free(project, monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda _: (256, 256))
    assert adaptive(project) == {None: (8, 64)}


@pytest.mark.slow
@pytest.mark.parametrize("server", ["system", "judge"])
def test_calls_rise_past_a_shard(project, request, server):
    slowed(server := request.getfixturevalue(server), 0.5)
    project.cases(cases(500))
    project.evaluate()
    assert (server.most_in_flight > 50, len(server.calls)) == (True, 500)


@pytest.mark.slow
@pytest.mark.parametrize("refuse", [lambda: Raw(status=503), lambda: 1 / 0])
def test_a_server_that_takes_two_at_once_loses_no_case(project, system, refuse):
    free = [1, 2]

    def respond(call):
        try:
            slot = free.pop()
        except IndexError:
            return refuse()
        time.sleep(0.1)
        free.append(slot)
        return answer()

    system.respond = respond
    project.cases(cases(60))
    assert project.evaluate().metric("right").n_observed == 60


@pytest.mark.slow
def test_a_level_that_rose_passes_a_budget_by_no_more_calls_than_at_the_start(project, system):
    budget, cheap_calls, cheap, dear = 10_000, 150, 10, 400
    numbers = itertools.count()

    def respond(call):
        tokens = cheap if next(numbers) < cheap_calls else dear
        time.sleep(0.3)
        return answer() | {"in": tokens - 1, "out": 1}

    system.respond = respond
    project.http(usage={"input_tokens": "in", "output_tokens": "out"})
    project.cases(cases(500))
    project.configure(budget={"tokens": budget})
    assert project.evaluate().stop.reason == "budget"
    spent = cheap_calls * cheap + (len(system.calls) - cheap_calls) * dear
    assert system.most_in_flight > 8 and budget <= spent < budget + 8 * dear


def test_a_call_that_waits_for_room_in_the_budget_keeps_its_place(project, system):
    system.respond = lambda call: time.sleep(random.uniform(0.1, 0.2)) or answer() | {"in": 10}
    project.http(usage={"input_tokens": "in"})
    project.cases(cases(200))
    project.configure(budget={"tokens": 2100})
    assert project.evaluate().exit_code == 0
    suite_order = sorted(range(200), key=lambda n: digest(f"c{n}"))
    assert max(at - suite_order.index(call.n) for at, call in enumerate(system.calls)) < 20


@pytest.mark.slow
@pytest.mark.parametrize("between", ["nothing", "a reuse", "a reuse and a prune"])
def test_a_metric_reads_no_latency_that_was_taken_while_concurrency_moved(project, system, between):
    project.evaluate()
    project.configure(concurrency={"system": 8})
    if between != "nothing":
        assert project.evaluate(cache="trust").cache.executed == 0
    if "prune" in between:
        assert project.cli("prune", "--keep", "1").code == 0
    project.configure(metrics=[MEDIAN])
    assert project.cli("run", "--estimate", "--cache", "trust", "--json").json["reused"] == 0
    assert [project.evaluate(cache="trust").cache.executed for _ in range(2)] == [30, 0]


@pytest.mark.slow
@pytest.mark.parametrize(("at_first", "code"), [({}, 3), ({"system": 8}, 0)])
@pytest.mark.parametrize("is_reused", [False, True])
def test_a_baseline_whose_concurrency_moved_has_no_latency_to_compare(
    project, at_first, code, is_reused
):
    project.configure(concurrency=at_first)
    baseline = project.evaluate(system_version="b1")
    project.configure(concurrency={"system": 8})
    if is_reused:
        baseline = project.evaluate(system_version="b1", cache="trust")
    project.configure(metrics=[MEDIAN])
    project.evaluator(type="exact_match", field="label", casefold=True)  # so it is judged again
    project.rules(NO_SLOWER)
    result = project.evaluate(system_version="b2", baseline=baseline.run_id)
    assert (result.exit_code, project.cli("gate", result.run_id).code) == (code, code)
    assert ("at a concurrency that moved" in " ".join(next_steps(result))) == bool(code)


@pytest.mark.parametrize(("metrics", "overlap"), [([MEDIAN], False), ([], True)])
def test_nothing_is_judged_while_a_call_is_being_timed(project, system, judge, metrics, overlap):
    assert judged_during_calls(project, system, judge, metrics, "run") == overlap
