"""Shards on a Dask cluster."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any, Protocol, cast

from prefect import Task, task

from oloproof_core.calls.pool import GRACE_S
from oloproof_core.calls.threads import in_background
from oloproof_core.engine.concurrency import Levels, Share
from oloproof_core.engine.context import RunContext, Shard
from oloproof_core.engine.execute import execute
from oloproof_core.engine.judge import judge
from oloproof_core.engine.remote_shards import ShardRef, join
from oloproof_core.engine.tracking import Submitted
from oloproof_core.errors import ConfigError, OloproofError
from oloproof_core.store.backends import STORE_URL
from oloproof_flows import tasks
from oloproof_flows.caching import remember
from oloproof_flows.secrets import from_secret_block, guarded

_WORKER_WAIT_S = 60


@task(name="execute", task_run_name="execute shard {ref.number}", **tasks.NOTHING_KEPT)
def execute_there(ref: ShardRef) -> Levels:
    return _joined(execute, ref)


@task(name="judge", task_run_name="judge shard {ref.number}", **tasks.NOTHING_KEPT)
def judge_there(ref: ShardRef) -> Levels:
    return _joined(judge, ref)


def _joined(stage: Callable[[Shard], object], ref: ShardRef) -> Levels:
    def work() -> Levels:
        _require_shared_store("Each Dask worker")
        with join(ref, from_secret_block) as shard:
            stage(shard)
            return shard.run.workers.levels

    return guarded(work, ref.egress)


class ShardStage(Protocol):
    def submit(self, shard: Shard, /, *, wait_for: Iterable[Any] = ...) -> Submitted: ...


@contextmanager
def shard_tasks(
    address: str | None, run: RunContext, retries: dict[str, Any]
) -> Iterator[tuple[ShardStage, ShardStage]]:
    """Execute and judge, on the cluster's workers if there is an address and otherwise here.

    A replay of recorded answers has no calls to spread, so it stays here too.
    """
    execute_here = tasks.execute.with_options(**retries)
    if not (address and run.project.system.is_live):
        yield cast(ShardStage, execute_here), cast(ShardStage, tasks.judge.with_options(**retries))
        return
    _require_shared_store("A run on Dask")
    with _connected(address) as runner:
        slots, workers = run.project.settings.concurrency, _await_workers(runner)
        executing = _SharedLimit(
            runner, execute_there.with_options(**retries), slots.system, workers
        )
        judging = _SharedLimit(runner, judge_there.with_options(**retries), slots.judge, workers)

        def execute_shard(shard: Shard) -> None:
            if shard.is_answered():
                execute_here(shard)  # nothing to call, and it shows as Cached
            else:
                with run.in_stage("execute"):
                    executing.run(shard)
                remember(shard, tasks.execute)

        def judge_shard(shard: Shard) -> None:
            with run.in_stage("judge"):
                judging.run(shard)

        run.shards_ahead, run.stop_grace_s = executing.count + 1, GRACE_S + 3
        yield _OnThread(execute_shard), _OnThread(judge_shard)


class _OnThread:
    """Waits here for a free worker, and then for that worker's task."""

    def __init__(self, stage: Callable[[Shard], object]) -> None:
        self._stage = stage

    def submit(self, shard: Shard, /, *, wait_for: Iterable[Submitted] = ()) -> Submitted:
        def work() -> None:
            for earlier in wait_for:
                earlier.result()
            self._stage(shard)

        return in_background(work)


class _SharedLimit:
    """A limit for the whole run, dealt out so that the shards in progress never exceed it.

    Where concurrency finds its own level, each share takes that level from one shard to the next.
    """

    def __init__(self, runner: Any, stage: Task[..., Any], slots: int, workers: int) -> None:
        self._runner, self._stage = runner, stage
        self.count = min(slots, workers)
        self._free: SimpleQueue[Share] = SimpleQueue()
        for share in range(self.count):
            self._free.put(Share(len(range(share, slots, self.count)) / slots))

    def run(self, shard: Shard) -> None:
        share = self._free.get()
        try:
            if shard.run.stopping.is_set():
                return
            future = self._runner.submit(self._stage, {"ref": ShardRef.of(shard, share)})
            while True:
                try:
                    share = share._replace(levels=future.result(timeout=5))
                    return
                except TimeoutError:
                    _await_workers(self._runner)
        finally:
            shard.run.notice_stop()  # a worker may have reached the budget
            self._free.put(share)


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    try:
        from prefect_dask import DaskTaskRunner
    except ImportError:
        raise ConfigError("Dask needs oloproof-flows installed with its `dask` extra.") from None
    with DaskTaskRunner(address=address, client_kwargs={"timeout": 10}) as runner:
        try:
            runner.client.nthreads()
        except OSError, ValueError:
            raise OloproofError(f"The Dask scheduler at {address} cannot be reached.") from None
        yield runner


def _await_workers(runner: Any) -> int:
    deadline = time.monotonic() + _WORKER_WAIT_S
    while not (workers := len(runner.client.nthreads())):
        if time.monotonic() > deadline:
            raise OloproofError(f"The Dask cluster has had no worker for {_WORKER_WAIT_S} s.")
        time.sleep(0.5)
    return workers


def _require_shared_store(who: str) -> None:
    if not os.environ.get(STORE_URL):
        raise ConfigError(f"{who} needs {STORE_URL} to name the shared PostgreSQL store.")
