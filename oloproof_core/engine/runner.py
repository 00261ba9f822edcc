"""The order of the stages: which shard comes next, early stopping, and what a stop does.

Shards are executed and judged on other threads, so a signal finds the main thread waiting.
"""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from oloproof_core.calls.threads import in_background
from oloproof_core.engine.cache import drop_unchecked, reuse
from oloproof_core.engine.context import RunContext, Shard, stop_for
from oloproof_core.engine.execute import execute
from oloproof_core.engine.interim import InterimAnalyses
from oloproof_core.engine.judge import judge, rejudge_leaked_cases
from oloproof_core.engine.lifecycle import finalize, wind_down
from oloproof_core.engine.recheck import check_before_judging, recheck
from oloproof_core.engine.rejudge import rejudge_baseline
from oloproof_core.engine.rerun import confirm_pass_after_blocked_run
from oloproof_core.engine.tracking import StageChain
from oloproof_core.errors import RefusedUnderPin, as_known_error
from oloproof_core.metrics.analysis import Measurement, measure
from oloproof_core.push.sending import with_receipt
from oloproof_core.results import Pushed, Result
from oloproof_core.store import judgments


def run_stages(run: RunContext) -> Result:
    """Take an open run to its result in this process. The flows do the same with tasks."""
    with stop_on_error(run):
        run.track(in_background(partial(reuse, run)))
        _work_on(run, next_shards(run))
        finalize(run, metrics(run))
        if run.needs_push:
            push(run)
    assert run.result is not None
    return run.result


def next_shards(run: RunContext) -> Iterator[Shard]:
    """Yield each shard of a run when it is time to execute and judge it.

    Submit the shard's stages and pass their futures to `run.track`. The next shard comes when the
    workers are about to run out of calls, so shards overlap. The loop ends once every tracked
    stage has finished: early if an interim analysis settles the release, or if the run stops.
    A shard may come again, if answers that were reused for it turn out to be stale.

    Args:
        run: What `open_run` gave.
    """
    feed = partial(_feed, run)
    if run.stages.wait_for_all():
        yield from check_before_judging(run, feed)
    while not run.stopping.is_set():
        settled_after = yield from feed(run.shards)
        if run.stopping.is_set():
            break
        # If reused answers prove stale, it goes round again and executes only those.
        if (yield from recheck(run, settled_after or run.suite.size, feed)):
            if settled_after:
                run.stop_early(settled_after)
            break
    if run.stopping.is_set():
        _cut_short(run)


def metrics(run: RunContext) -> Measurement:
    """Finish any outstanding checks, which may make calls, and then compute the metrics."""
    rejudge_baseline(run)  # for a flow that left `reuse` out
    if run.reuse_needs_check:
        if judgments.count(run.store, run.row) >= run.stored.n_calls:
            _work_on(run, _recheck_all(run))
        drop_unchecked(run)
    confirm_pass_after_blocked_run(run)
    if not run.workers.judging_over:
        rejudge_leaked_cases(run)
    return measure(run.stored)


def push(run: RunContext) -> Result:
    """Send a run that has ended. Returns its result, blocked if a pinned policy blocks it."""
    decided, run.has_tried_to_push = finalize(run), True
    try:
        pushed = run.hooks.push_to(run.stored)
    except Exception as error:
        known = as_known_error(error)
        is_pinned = isinstance(known, RefusedUnderPin)
        failed = Pushed(error=known.message, detail=known.detail, is_pinned=is_pinned)
        run.result = with_receipt(run.stored, decided, failed)
        raise
    run.result = with_receipt(run.stored, decided, pushed)
    return run.result


@contextmanager
def stop_on_error(run: RunContext) -> Iterator[None]:
    """An error or a signal inside the block ends the run, and is in `run.result` afterwards."""
    try:
        yield
    except BaseException as error:
        run.was_interrupted = not isinstance(error, Exception)
        run.stop(stop_for(error))
        if run.result is None:
            # Not through tasks: whatever stopped the run may have taken the orchestrator with it.
            _cut_short(run)
            finalize(run)


def _work_on(run: RunContext, shards: Iterable[Shard]) -> None:
    def execute_and_judge(shard: Shard) -> None:
        execute(shard)
        shard.mark_drained()
        if not run.stopping.is_set():
            judge(shard)

    for shard in shards:
        run.track(in_background(partial(execute_and_judge, shard)))


def _feed(run: RunContext, shards: Sequence[Shard]) -> Generator[Shard, None, int | None]:
    """Yield each shard in its turn, and wait for them all.

    Returns the number of cases that settled the release, if an interim analysis did.
    """
    calling: dict[Shard, StageChain] = {}  # the shards with calls that are still to be started
    analyses = InterimAnalyses(run, shards)

    def has_room() -> bool:
        for shard, chain in list(calling.items()):
            if shard.drained or chain.has_progressed or chain.is_done:
                del calling[shard]
        return len(calling) < run.shards_ahead

    def may_go_on() -> bool:
        return analyses.has_settled() or (has_room() and analyses.lets_calls_go_on())

    for shard in shards:
        if not run.stages.wait_until(may_go_on) or analyses.settled_after:
            break
        shard.drained, shard.is_spared, tracked = False, False, len(run.stages.chains)
        yield shard
        if chains := run.stages.chains[tracked:]:
            calling[shard] = chains[0]
        analyses.add(shard, chains)
    run.stages.wait_until(lambda: analyses.has_settled() or not run.stages.chains)
    # Calls in flight past a stop land too. Otherwise the cache would keep only the quick answers.
    return analyses.settled_after if run.stages.wait_for_all() else None


def _recheck_all(run: RunContext) -> Iterator[Shard]:
    if not (yield from recheck(run, run.suite.size, partial(_feed, run))):
        yield from _feed(run, run.shards_for(range(run.suite.size)))
    if run.stopping.is_set():
        _cut_short(run)


def _cut_short(run: RunContext) -> None:
    run.workers.end_calls()
    run.stages.wait_briefly(run.stop_grace_s)
    wind_down(run)
