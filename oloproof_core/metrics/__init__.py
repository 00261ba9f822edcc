"""The third stage: count the verdicts and put an interval behind each metric."""

from oloproof_core.metrics.stage import measure

__all__ = ["measure"]
