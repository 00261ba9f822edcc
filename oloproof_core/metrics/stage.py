import numpy as np

from oloproof_core.config.policy import Criterion
from oloproof_core.metrics.summary import Design, Observations, summarize
from oloproof_core.results import Metric
from oloproof_core.runs.stored import Run
from oloproof_core.store import judgments
from oloproof_core.vocabulary import NO_EXPECTED


def measure(run: Run) -> list[Metric]:
    """Every metric, from the stored verdicts. A case without one is missing."""
    design = Design(run.policy.confidence_level, run.suite.grouped or run.suite.time_ordered)
    return [summarize(each, _observations(run, each), design) for each in run.criteria]


def _observations(run: Run, criterion: Criterion) -> Observations:
    values = np.full((run.suite.size, run.row.replicates), np.nan)
    excluded = np.zeros(run.suite.size, dtype=bool)
    if rows := judgments.of_criterion(run.store, run.row, criterion.id):
        positions, replicates, verdicts, reasons = zip(*rows, strict=True)
        values[positions, replicates] = np.array(verdicts, dtype=float)
        excluded[list(positions)] = [reason == NO_EXPECTED for reason in reasons]
    return Observations(values, excluded)
