import signal
import time
from collections import Counter
from uuid import uuid4

import pytest

from tests.core.engine.test_adaptive_concurrency import MEDIAN, judged_during_calls
from tests.core.test_extending import LOCAL, SHORT, write_classes
from tests.support.cluster import dask_cluster
from tests.support.project import cases
from tests.support.system import answer
from tests.support.waiting import until


@pytest.fixture(scope="module")
def shared_cluster(postgres, tmp_path_factory):
    store = {"OLOPROOF_STORE_URL": postgres()}
    with dask_cluster(tmp_path_factory.mktemp("dask"), 2, **store) as started:
        yield started, store


@pytest.fixture
def cluster(shared_cluster, flow_project):
    """Its workers keep one store, so each test is a project of its own in it."""
    started, store = shared_cluster
    flow_project.environment |= store
    flow_project.configure(project=f"p{uuid4().hex[:8]}")
    return started


@pytest.fixture
def own_cluster(postgres_store, tmp_path):
    with dask_cluster(tmp_path, 2) as started:
        yield started


def test_two_workers_decide_as_one_process_does(flow_project, cluster, system):
    system.respond = lambda call: (
        time.sleep(0.02 if call.n % 10 else 0.2) or answer("yes" if call.n % 8 else "no")
    )
    flow_project.cases(cases(400))
    flow_project.configure(concurrency={"system": 5}, rate_limit={"system": 100})
    spread = flow_project.cli("run", "--dask", cluster.address, "--json").json
    calls = system.take_calls()
    assert sorted(call.n for call in calls) == list(range(400))
    assert 3 < system.most_in_flight <= 5  # one worker alone has at most 3 slots
    assert calls[-1].at - calls[0].at > 3.8
    alone = flow_project.cli("run", "--no-prefect", "--cache", "refresh", "--json").json
    assert (spread["decisions"], spread["metrics"]) == (alone["decisions"], alone["metrics"])

    flow_project.cli("run", "--dask", cluster.address, "--cache", "trust")
    assert len(system.calls) == 400


def test_each_worker_loads_the_projects_own_classes(flow_project, cluster):
    write_classes(flow_project)
    bot = {"type": "bot:Bot", "config": {"label": "yes"}}
    flow_project.configure(system=bot, evaluators=[SHORT, LOCAL | {"criterion": "judged"}])
    run = flow_project.cli("run", "--dask", cluster.address, "--json").json
    assert (run["exit_code"], [each["n_observed"] for each in run["metrics"]]) == (0, [30, 30])


def test_each_worker_applies_the_overrides(flow_project, cluster, system):
    setting = "--set=system.http.headers.X-Model=large"
    assert flow_project.cli("run", "--dask", cluster.address, setting).code == 0
    assert {call.headers["X-Model"] for call in system.calls} == {"large"}


def test_killing_a_worker_loses_no_stored_case(flow_project, own_cluster, system):
    flow_project.cases(cases(200))
    flow_project.configure(concurrency={"system": 4})
    system.hang_after(70)
    command = flow_project.start("run", "--dask", own_cluster.address, "--json")
    until(lambda: len(system.calls) == 74)
    time.sleep(0.5)
    in_flight = {call.n for call in system.calls[70:]}
    own_cluster.workers[0].kill()
    system.released.set()
    run = command.finish().json
    assert (run["exit_code"], run["metrics"][0]["n_observed"]) == (0, 200)
    repeated = {n for n, count in Counter(call.n for call in system.calls).items() if count > 1}
    assert repeated and repeated <= in_flight


def test_a_cancel_stops_the_workers_too(flow_project, cluster, system):
    flow_project.cases(cases(200))
    flow_project.configure(concurrency={"system": 8})
    system.hang_after(20)
    command = flow_project.start("run", "--dask", cluster.address, "--json")
    until(lambda: len(system.calls) == 28)
    run = command.signal(signal.SIGTERM).finish().json
    assert (run["status"], run["metrics"][0]["n_observed"]) == ("CANCELLED", 20)
    system.released.set()
    time.sleep(1)
    assert len(system.calls) == 28


def test_dask_without_a_shared_store_is_refused(flow_project, system):
    run = flow_project.cli("run", "--dask", f"tcp://127.0.0.1:{system.port}")
    assert run.code == 2 and "needs OLOPROOF_STORE_URL" in run.err


def test_early_stopping_makes_no_call_past_the_interim_analysis(flow_project, cluster, system):
    flow_project.cases(cases(2000))
    flow_project.rules({"min": 0.8}, early_stopping=True)
    run = flow_project.cli("run", "--dask", cluster.address, "--json").json
    assert (run["status"], len(system.calls)) == ("DECIDED_EARLY", 36)


def test_the_budget_holds_across_workers(flow_project, cluster, system):
    flow_project.cases(cases(400))
    flow_project.configure(budget={"model_calls": 130})
    run = flow_project.cli("run", "--dask", cluster.address, "--json").json
    assert (run["stop"]["reason"], run["cache"]["executed"], len(system.calls)) == (
        "budget",
        130,
        130,
    )


def test_each_worker_takes_its_level_from_one_shard_to_the_next(flow_project, cluster, system):
    # Slow enough that a busy machine's delays do not look like a queue, and only until it shows.
    system.respond = lambda call: time.sleep(1.5 if system.most_in_flight <= 32 else 0) or answer()
    flow_project.cases(cases(400))  # shards of 50, in which a worker could only go from 4 to 16
    assert flow_project.cli("run", "--dask", cluster.address).code == 0
    assert (system.most_in_flight > 32, len(system.calls)) == (True, 400)


def test_no_worker_judges_while_another_times_a_call(flow_project, cluster, system, judge):
    command = "run", "--dask", cluster.address
    assert not judged_during_calls(flow_project, system, judge, [MEDIAN], *command)
