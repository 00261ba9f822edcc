"""Playing seeds in several processes, which share PostgreSQL and a Prefect server."""

import os
import signal
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import ExitStack, suppress
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path

import psutil

from oloproof_flows.server import local_server
from tests.faults.launchers import PrefectRelay
from tests.faults.tally import Played
from tests.faults.trials import trial_of
from tests.support.postgres import new_database, postgres_server
from tests.support.prefect_api import PrefectApi


def play_all(seeds, jobs):
    """Yields each trial as it ends."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would ignore it
    trials = {seed: trial_of(seed) for seed in seeds}
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory())
        _isolate(scratch)
        postgres = prefect = None
        if any(each.on_postgres for each in trials.values()):
            postgres = stack.enter_context(postgres_server())
        if any(each.way != "in process" for each in trials.values()):
            folder = Path(scratch, "prefect")
            prefect = stack.enter_context(local_server(folder)), folder
        pool = ProcessPoolExecutor(jobs, get_context("spawn"))
        stack.callback(pool.shutdown, cancel_futures=True)
        futures = [pool.submit(_play, seed, postgres, prefect) for seed in seeds]
        yield from (each.result() for each in as_completed(futures))


def _isolate(scratch):
    """Nothing in the developer's environment may send a trial to a real server or store."""
    for name in list(os.environ):
        is_ours = name.startswith(("PREFECT_", "OLOPROOF_", "GITHUB_", "CI_"))
        if is_ours or name.lower().endswith("_proxy"):
            del os.environ[name]
    os.environ |= {
        "PREFECT_HOME": f"{scratch}/home",
        "XDG_CONFIG_HOME": f"{scratch}/config",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    }


def _play(seed, postgres, prefect):
    trial, failure, before = trial_of(seed), None, _cpu_s()
    try:
        with tempfile.TemporaryDirectory() as folder:
            relay = prefect and _relay(*prefect)
            trial.play(Path(folder), partial(new_database, postgres), relay)
    except Exception:
        failure = traceback.format_exc()
    return Played(seed, trial.traits, trial.faults, trial.exited_0, _cpu_s() - before, failure)


@cache
def _relay(url, folder):
    return PrefectRelay(PrefectApi(url, folder))


def _cpu_s():
    """Of this process and all that it started, except what was killed along with its parent."""
    total = 0
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total
