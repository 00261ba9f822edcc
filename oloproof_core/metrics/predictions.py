"""Taking a baseline's verdicts as predictions of a run's, so that it can stop sooner."""

import numpy as np

from oloproof_core.config.metrics import MetricSpec
from oloproof_core.metrics.comparison import Pairing
from oloproof_core.metrics.frame import Frame
from oloproof_core.stats.numerics import Flags
from oloproof_core.stats.predicted import packed
from oloproof_core.store.run import Run

_LEAST_KNOWN = 0.9  # of the suite. With less, exact spending tends to stop sooner.


def predictions_for(run: Run) -> dict[str, str]:
    """By metric, for each pass rate that has a threshold. The run's verdicts play no part."""
    suite = run.suite
    if suite.grouped or run.row.replicates > 1 or not (baseline := run.baseline):
        return {}
    pairing = Pairing(Frame(run), Frame(baseline))
    rules = (rule for rule in run.policy.rules if rule.kind == "interval_threshold")
    specs = (run.specs[name] for name in dict.fromkeys(r.metric for r in rules if not r.scope))
    found = {
        spec.id: _predict(pairing, spec)
        for spec in specs
        if spec.is_rate and pairing.can_compare(spec)
        if not spec.selective and (spec.keeps_duplicates or not suite.duplicates)
    }
    return {name: packed(each) for name, each in found.items() if each is not None}


def _predict(pairing: Pairing, spec: MetricSpec) -> Flags | None:
    """An excluded case would count as missing, so a baseline with any predicts nothing."""
    size = pairing.new.run.suite.size
    positions, _, old = pairing.sides(spec, None)
    known = ~np.isnan(old.seen)
    if old.exclusion.any() or known.sum() < _LEAST_KNOWN * size:
        return None
    predictions = np.full(size, old.seen[known].mean() >= 0.5)
    predictions[positions[known]] = old.seen[known] >= 0.5
    return predictions
