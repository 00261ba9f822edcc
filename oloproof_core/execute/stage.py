from oloproof_core.execute.writer import ExecutionWriter
from oloproof_core.runs.live import Shard
from oloproof_core.store import executions


def execute(shard: Shard) -> bool:
    """Make the calls that the shard still lacks, storing each as it finishes.

    Returns False if the run stopped first. After an Outage, calling it again resumes.
    """
    run = shard.run
    return not run.stopping.is_set() and run.harness.thread.run(_execute(shard))


async def _execute(shard: Shard) -> bool:
    run = shard.run
    calls = executions.outstanding(run.store, run.row, shard.positions)
    writer = ExecutionWriter(run)
    try:
        return await run.harness.system.run(calls, writer.keep, shard.mark_drained)
    finally:
        writer.flush()
