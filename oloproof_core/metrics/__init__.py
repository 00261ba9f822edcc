"""The third stage: count the verdicts and put an interval behind each metric."""

from oloproof_core.metrics.stage import Look, Measurement, measure

__all__ = ["Look", "Measurement", "measure"]
