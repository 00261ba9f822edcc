"""Prefect's cache for shards, with the store having the last word."""

from dataclasses import dataclass
from typing import Any

from prefect.cache_policies import CachePolicy
from prefect.context import TaskRunContext

from oloproof_core.jsondata import digest
from oloproof_core.runs.live import Shard


@dataclass
class SystemVersion(CachePolicy):
    """A shard is Cached if this system version answered it before, into this store.

    Prefect would serve a hit even if those answers had since been deleted or found stale. So there
    is a key only when the run already holds every answer, and a hit skips no work that is needed.
    """

    def compute_key(
        self,
        task_ctx: TaskRunContext,
        inputs: dict[str, Any],
        flow_parameters: dict[str, Any],
        **kwargs: Any,
    ) -> str | None:
        shard: Shard = inputs["shard"]
        if not shard.is_answered():
            return None
        row = shard.run.row
        cases = digest(row.suite, row.replicates, *shard.positions)
        key = digest(task_ctx.task.name, row.system_version, cases, shard.run.store.identity)
        return f"oloproof-{key}"


def remember(shard: Shard) -> None:
    """Leave the record that the next run will hit. This task run began with no key to write to."""
    context = TaskRunContext.get()
    if context and (key := SystemVersion().compute_key(context, {"shard": shard}, {})):
        context.result_store.write(key=key, obj=True)
