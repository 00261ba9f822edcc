"""The first stage: put a shard's cases to the system."""

from oloproof_core.execute.stage import execute

__all__ = ["execute"]
