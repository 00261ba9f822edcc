from functools import partial

from oloproof_core.judge.panel import Panel
from oloproof_core.records import Sample
from oloproof_core.runs.live import Shard
from oloproof_core.store import executions, judgments
from oloproof_core.vocabulary import CacheMode


def judge(shard: Shard) -> int:
    """Judge whatever the shard has executed and not yet judged. Returns the number of verdicts."""
    run, harness, count = shard.run, shard.run.harness, 0
    afresh = run.cache_mode is CacheMode.REFRESH
    panel = Panel(harness, None if afresh else partial(judgments.cached, run.store))
    with shard.judging, harness.judging_slots:
        if harness.judging_over:
            return 0
        done = {tuple(row[:3]) for row in judgments.of_cases(run.store, run.row, shard.positions)}
        for page in executions.evidence(run.store, run.row, shard.positions):
            for verdicts in panel.judge([Sample(evidence) for evidence in page], done):
                judgments.add(run.store, run.row, verdicts)
                count += len(verdicts)
    return count
