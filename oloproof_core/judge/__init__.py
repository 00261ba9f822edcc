"""The second stage: give each execution a verdict from each evaluator."""

from oloproof_core.judge.stage import judge

__all__ = ["judge"]
