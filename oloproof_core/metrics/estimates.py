"""From per-case values to a metric: the choice of method is made here and nowhere else."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from oloproof_core.config.metrics import MetricSpec
from oloproof_core.metrics.values import Values, code_of, ends_of
from oloproof_core.results import Interval, Metric
from oloproof_core.stats import (
    methods,
    paired_quantiles,
    predicted,
    quantile,
    spending,
    unpaired,
    unpaired_rates,
)
from oloproof_core.stats.binomial import Counts
from oloproof_core.stats.correction import Corrected
from oloproof_core.stats.gaffke import Gaffke
from oloproof_core.stats.numerics import Bounds, Flags, Ints
from oloproof_core.stats.ranking import RocAuc, average_precision
from oloproof_core.vocabulary import MISSING_DROPPED, NOT_RUN

Bounder = Callable[[float, float], Bounds]  # takes a tail and a sample size factor

_NO_METHOD, _DEPENDENT = "unsupported_method", "unsupported_dependence_structure"


class Looks(NamedTuple):
    """The interim analyses of a run that spends exactly, up to the one being made."""

    places: Ints  # of each case in the run's order
    ends: Sequence[int]  # how many cases each analysis read
    tail: float  # for all the run's analyses together
    predictions: Mapping[str, Flags]  # by metric, and then by case

    def sizes(self, cases: Ints) -> tuple[int, ...]:
        """How many of these cases each analysis read."""
        return tuple(np.searchsorted(np.sort(self.places[cases]), self.ends).tolist())

    def sample(self, values: Values, predictions: Flags) -> predicted.Sample:
        """From the whole suite's values. A case that is excluded counts as missing."""
        order = np.argsort(self.places)
        read = order[values.exclusion[order] != code_of(NOT_RUN)]
        verdicts = values.low[read] == 1, values.high[read] == 0
        return predicted.Sample(*verdicts, predictions[read], int(predictions.sum()), len(order))


class Design(NamedTuple):
    tail: float
    replicated: bool = False
    grouped: bool = False
    time_ordered: bool = False
    allow_approximate: bool = False
    looks: Looks | None = None


class Side(NamedTuple):
    """One run's values in an unpaired comparison."""

    values: Values
    design: Design


@dataclass
class Estimate:
    """A metric that can be recomputed at another confidence level or sample size."""

    metric: Metric
    tail: float
    bounder: Bounder | None = None
    without_duplicates: Estimate | None = None
    # Those of a sequential method. A split budget or another sample size takes the bounder's, which
    # widen steadily as the tail shrinks, as Holm's procedure needs.
    bounds: Bounds | None = None
    bounds_ahead: Callable[[float], Bounds] | None = None  # where the bounder's would be far off

    def forecast(self, scale: float) -> Metric:
        """What a later interim analysis would read, if it had `scale` times cases like these."""
        metric = self.at(scale=scale)
        if self.bounds_ahead:
            lower, upper = self.bounds_ahead(scale)
            return metric.model_copy(update={"interval": Interval(lower=lower, upper=upper)})
        return metric

    def at(self, *, tests: int = 1, scale: float = 1) -> Metric:
        """With the error budget split over several tests, or with `scale` times the cases."""
        metric = self.metric
        counts = "n_eligible", "n_observed", "n_missing", "n_groups"
        update: dict[str, Any] = {
            name: round(count * scale) for name in counts if (count := getattr(metric, name))
        }
        if self.bounder:
            own = self.bounds if tests == scale == 1 else None
            lower, upper = own or self.bounder(self.tail / tests, scale)
            update["interval"] = Interval(lower=_finite(lower), upper=_finite(upper))
        if self.without_duplicates:
            update["without_duplicates"] = self.without_duplicates.at(tests=tests, scale=scale)
        return metric.model_copy(update=update)


@dataclass
class _Finding:
    estimate: float | None
    method: str | None = None
    bounder: Bounder | None = None
    models_groups: bool = False
    extra: dict[str, Any] = field(default_factory=dict)
    bounds: Bounds | None = None
    bounds_ahead: Callable[[float], Bounds] | None = None


def estimate_metric(
    spec: MetricSpec, values: Values, design: Design, scope: str | None = None
) -> Estimate:
    eligible = values.eligible()
    find = {"mean": _mean, "quantile": _quantile}.get(spec.statistic, _ranking)
    finding = find(spec, eligible, design)
    looks = design.looks
    if looks and finding.bounder and not scope and spec.id in looks.predictions:
        ahead = partial(looks.sample(values, looks.predictions[spec.id]).bounds, looks.tail)
        finding = replace(
            finding, method=methods.PREDICTED_RATE, bounds=ahead(), bounds_ahead=ahead
        )
    if spec.is_rate:
        not_run = values.counts()["exclusions"].get(NOT_RUN, 0)
        finding.extra["n_failures"] = int((eligible.high < 1).sum())
        finding.extra["n_possible_failures"] = int((eligible.low < 1).sum()) + not_run
    return _estimate(spec, values, design, scope, finding)


def observed_value(spec: MetricSpec, values: Values) -> float | None:
    shown_only = Design(tail=0, time_ordered=True)  # which computes no interval
    return estimate_metric(spec, values, shown_only).metric.estimate


def corrected(estimate: Estimate, correction: Corrected, n_labels: int) -> Estimate:
    """The same metric, estimated from labels with the evaluator's help."""
    update = {
        "estimate": correction.estimate,
        "uncorrected": estimate.metric.estimate,
        "n_labels": n_labels,
        "method": methods.LABEL_CORRECTED,
    }
    result = Estimate(estimate.metric.model_copy(update=update), estimate.tail, correction.bounds)
    result.metric = result.at()
    return result


def estimate_difference(
    spec: MetricSpec,
    candidate: Values,
    baseline: Values,
    design: Design,
    scope: str | None = None,
    relative: bool = False,
) -> Estimate:
    """Candidate minus baseline, on cases that are already paired.

    A quantile's change can be `relative`: a share of the baseline's value.
    """
    difference = candidate.minus(baseline)
    if spec.statistic == "quantile":
        counted = difference.exclusion == 0
        finding = _quantile_change(spec, candidate.take(counted), baseline.take(counted), relative)
    # Pairing a selective metric would drop the very cases that only one of the systems selected.
    elif spec.statistic != "mean" or spec.selective:
        new, old = (
            estimate_metric(spec, side, design).metric.estimate for side in (candidate, baseline)
        )
        finding = _Finding(None if new is None or old is None else new - old, models_groups=True)
    else:
        low, high = ends_of(spec)
        finding = _bounded(difference.eligible(), (low - high, high - low), methods.GAFFKE_PAIRED)
    return _estimate(spec, difference, design, scope, finding)


def estimate_unpaired(
    spec: MetricSpec,
    candidate: Side,
    baselines: Sequence[Side],
    scope: str | None = None,
    relative: bool = False,
) -> Estimate:
    """Candidate minus baseline, on independent samples, at the candidate's tail.

    The estimate is against the first of `baselines`, and the interval holds against each of them.
    Its counts are those of the weaker run, so that a rule's limits on them bind both.
    """
    new, *olds = (Side(each.values.eligible(), each.design) for each in (candidate, *baselines))
    finding = _unpaired(spec, new, olds, relative)
    design = new.design._replace(
        grouped=new.design.grouped or olds[0].design.grouped,
        time_ordered=new.design.time_ordered or olds[0].design.time_ordered,
    )
    estimate = _estimate(spec, candidate.values, design, scope, finding)
    counts = [side.values.counts() for side in (new, olds[0])]
    gappiest = max(counts, key=lambda each: each["n_missing"] / max(1, each["n_eligible"]))
    groups = [_units(side) for side in (new, *olds) if side.design.grouped]
    weakest = {
        "n_observed": min(each["n_observed"] for each in counts),
        "n_eligible": gappiest["n_eligible"],
        "n_missing": gappiest["n_missing"],
        "n_groups": min(groups, default=None),
    }
    estimate.metric = estimate.metric.model_copy(update=weakest)
    return estimate


def _unpaired(spec: MetricSpec, new: Side, olds: Sequence[Side], relative: bool) -> _Finding:
    sides = new, *olds
    now, before = (observed_value(spec, side.values) for side in sides[:2])
    finding = _Finding(None, models_groups=spec.statistic != "quantile")
    if relative and any((side.values.seen < 0).any() for side in sides):
        return finding
    if now is not None and before is not None:
        change = paired_quantiles.ratio(now, before) - 1 if relative else now - before
        finding.estimate = _finite(change)
    if spec.statistic == "quantile":
        finding.method = methods.UNPAIRED_QUANTILES
    elif spec.statistic == "mean" and None not in spec.range:
        are_counts = all(_is_binomial(spec, side.design) for side in sides)
        finding.method = methods.UNPAIRED_RATES if are_counts else methods.UNPAIRED_MEANS
    if not finding.method or not all(len(side.values.low) for side in sides):
        return finding
    if finding.method == methods.UNPAIRED_RATES:
        counts, *others = (_outcomes(side.values) for side in sides)
        bounders = [partial(unpaired_rates.difference_bounds, counts, each) for each in others]
    else:
        bounds = unpaired.relative_bounds if relative else unpaired.difference_bounds
        sample, *samples = (_sample(spec, side) for side in sides)
        bounders = [partial(bounds, sample, each) for each in samples]
    finding.bounder = partial(_widest, bounders)
    return finding


def _outcomes(values: Values) -> Counts:
    passes, observed = int((values.low == 1).sum()), int(values.complete.sum())
    return Counts(passes, observed - passes, len(values.low) - observed)


def _sample(spec: MetricSpec, side: Side) -> unpaired.Sample:
    low, high = side.values.low, side.values.high
    if spec.quantile is not None:
        bounder = partial(quantile.bounds, np.sort(low), np.sort(high), spec.quantile)
        return unpaired.Sample(len(low), bounder)
    gaffke = Gaffke(side.values.per_group(low), side.values.per_group(high), ends_of(spec))
    return unpaired.Sample(_units(side), gaffke.bounds)


def _units(side: Side) -> int:
    """Its groups. Ungrouped, a case is its own."""
    return len(np.unique(side.values.group))


def _widest(bounders: Sequence[Bounder], tail: float, scale: float) -> Bounds:
    lowers, uppers = zip(*(each(tail, scale) for each in bounders), strict=True)
    return min(lowers), max(uppers)


def _estimate(
    spec: MetricSpec, values: Values, design: Design, scope: str | None, finding: _Finding
) -> Estimate:
    dependent = design.time_ordered or (design.grouped and not finding.models_groups)
    no_method = (_NO_METHOD,) * (finding.method is None) + (_DEPENDENT,) * dependent
    groups = len(np.unique(values.eligible().group)) if design.grouped else None
    metric = Metric(
        id=spec.id,
        type=spec.type,
        scope=scope,
        is_rate=spec.is_rate,
        lower_is_better=spec.lower_is_better,
        estimate=finding.estimate,
        method=None if no_method else finding.method,
        no_method=no_method,
        n_groups=groups,
        **values.counts(),
        **finding.extra,
    )
    bounder = None if no_method else finding.bounder
    estimate = Estimate(metric, design.tail, bounder, None, finding.bounds, finding.bounds_ahead)
    estimate.metric = estimate.at()
    return estimate


def _mean(spec: MetricSpec, values: Values, design: Design) -> _Finding:
    if _is_binomial(spec, design):
        counts = _outcomes(values)
        observed = counts.passes + counts.failures
        rate = counts.passes / observed if observed else None
        if design.looks and sum(counts) and design.looks.ends[-1] <= spending.MOST_CASES:
            bounds = spending.bounds(counts, design.looks.sizes(values.group), design.tail)
            return _Finding(rate, methods.EXACT_SPENDING, counts.bounds, bounds=bounds)
        return _Finding(rate, methods.CLOPPER_PEARSON, counts.bounds if sum(counts) else None)
    method = methods.GAFFKE_GROUPED if design.grouped else methods.GAFFKE
    return _bounded(values, ends_of(spec), method)


def _is_binomial(spec: MetricSpec, design: Design) -> bool:
    return spec.is_rate and not (design.replicated or design.grouped)


def _bounded(values: Values, ends: Bounds, method: str) -> _Finding:
    seen = values.per_group(values.seen)
    finding = _Finding(float(seen.mean()) if len(seen) else None, models_groups=True)
    if math.isfinite(ends[1] - ends[0]):
        finding.method = method
        if len(values.low):
            low, high = values.per_group(values.low), values.per_group(values.high)
            finding.bounder = Gaffke(low, high, ends).bounds
    return finding


def _quantile(spec: MetricSpec, values: Values, design: Design) -> _Finding:
    assert spec.quantile is not None
    seen, unknown = np.sort(values.seen[values.complete]), np.full((~values.complete).sum(), np.inf)
    if not len(seen):
        return _Finding(None, methods.ORDER_STATISTICS)
    bounder = partial(
        quantile.bounds, np.append(-unknown, seen), np.append(seen, unknown), spec.quantile
    )
    return _Finding(_observed_quantile(values, spec.quantile), methods.ORDER_STATISTICS, bounder)


def _quantile_change(spec: MetricSpec, new: Values, old: Values, relative: bool) -> _Finding:
    assert spec.quantile is not None
    if not (new.complete.any() and old.complete.any()):
        return _Finding(None, methods.PAIRED_QUANTILES)
    now, before = (_observed_quantile(side, spec.quantile) for side in (new, old))
    if not relative:
        change, bounds = now - before, paired_quantiles.difference_bounds
    elif (new.seen < 0).any() or (old.seen < 0).any():  # a share of these would mean nothing
        return _Finding(None)
    else:
        change, bounds = paired_quantiles.ratio(now, before) - 1, paired_quantiles.relative_bounds
    candidate, baseline = (paired_quantiles.Side(side.low, side.high) for side in (new, old))
    bounder = partial(bounds, candidate, baseline, spec.quantile)
    return _Finding(_finite(change), methods.PAIRED_QUANTILES, bounder)


def _observed_quantile(values: Values, share: float) -> float:
    return float(np.quantile(values.seen[values.complete], share, method="inverted_cdf"))


def _ranking(spec: MetricSpec, values: Values, design: Design) -> _Finding:
    scored = values.take(values.complete)
    classes = scored.seen[scored.positive], scored.seen[~scored.positive]
    has_both = all(map(len, classes))
    dropped = {"assumptions": () if values.complete.all() else (MISSING_DROPPED,)}
    if spec.statistic == "average_precision":
        return _Finding(average_precision(*classes) if has_both else None, extra=dropped)
    if not has_both:
        return _Finding(None, methods.HOEFFDING_AUC, extra=dropped)
    auc = RocAuc(*classes)
    if design.allow_approximate and auc.variance > 0:
        return _Finding(auc.estimate, methods.DELONG_LOGIT, auc.delong, extra=dropped)
    return _Finding(auc.estimate, methods.HOEFFDING_AUC, auc.hoeffding, extra=dropped)


def _finite(bound: float) -> float | None:
    return bound if math.isfinite(bound) else None
