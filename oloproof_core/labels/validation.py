"""Measuring an evaluator against labels, and saying where each stands."""

import math
import time
from collections.abc import Sequence

from oloproof_core.config.metrics import MetricSpec
from oloproof_core.errors import ConfigError, suggest
from oloproof_core.labels.items import labellable
from oloproof_core.metrics.frame import Frame
from oloproof_core.metrics.sampling import Draw
from oloproof_core.metrics.trust import agreement, doubts, standing_of
from oloproof_core.reports.advice import advice_for
from oloproof_core.reports.blocks import Notes, Table, Toned, View
from oloproof_core.reports.wording import number, span
from oloproof_core.results import Agreement, Document
from oloproof_core.runs.stored import Run
from oloproof_core.store import judgments, labels
from oloproof_core.vocabulary import NOT_VALIDATED


class Status(Document):
    criterion: str
    type: str
    version: str
    served_models: tuple[str, ...]  # when it was validated
    validation: Agreement | None
    reasons: tuple[str, ...]


def status(run: Run, spec: MetricSpec) -> Status:
    standing = standing_of(run, spec)
    strict = run.policy.model_copy(update={"require_validated_evaluators": True})
    return Status(
        criterion=spec.id,
        type=spec.type,
        version=spec.version,
        served_models=tuple(standing.models),
        validation=agreement(standing, run.policy),
        reasons=tuple(doubts(run, spec, strict)),
    )


def validate(run: Run, criterion: str | None) -> Status:
    """Set the run's verdicts against the labels on its answers, and keep that as the standing."""
    spec = labellable(run, criterion)
    sample = labels.sample_of(run.store, run.row, spec.id)
    draw = Draw(Frame(run), spec, sample) if sample else None
    both = zip(draw.labels.tolist(), draw.verdicts.tolist(), strict=False) if draw else ()
    answered = [(label, verdict) for label, verdict in both if not math.isnan(verdict)]
    pairs = [[None if math.isnan(label) else label, verdict] for label, verdict in answered]
    if all(label is None for label, _ in pairs):
        advice = advice_for(NOT_VALIDATED).format(criterion=spec.id, run=run.id)
        raise ConfigError(f"No answer of {run.id} has both a label and a verdict, so {advice}")
    standing = standing_of(run, spec)
    standing.pairs, standing.validated_at = pairs, time.time()
    standing.models = judgments.models(run.store, run.row, spec.id)
    labels.save_standing(run.store, standing)
    return status(run, spec)


def retire(run: Run, criterion: str, retired: bool) -> Status:
    specs = {spec.id: spec for spec in run.criteria}
    if criterion not in specs:
        raise ConfigError(f"{run.id} has no criterion {criterion!r}. {suggest(criterion, specs)}")
    standing = standing_of(run, specs[criterion])
    standing.retired = retired
    labels.save_standing(run.store, standing)
    return status(run, specs[criterion])


def status_view(run: Run, statuses: Sequence[Status]) -> View:
    rows: list[list[str | Toned]] = [
        [
            each.criterion,
            Toned(", ".join(each.reasons), "bad") if each.reasons else Toned("may gate", "good"),
            each.type,
            *_measured(each),
        ]
        for each in statuses
    ]
    columns = "Criterion", "Standing", "Type", "Labels", "Agreement", "Bias", "Failures caught"
    advice = [
        f"{each.criterion}: {advice_for(reason).format(criterion=each.criterion, run=run.id)}"
        for each in statuses
        for reason in each.reasons
    ]
    advice += [
        f"{each.criterion}: no label is a failure, so nothing shows that it can tell one. "
        "Validate it on a run with some bad answers."
        for each in statuses
        if each.validation and not each.validation.n_failures
    ]
    policy = run.policy
    bars = (
        f"Bars, read on the bounds: agreement ≥ {policy.minimum_evaluator_agreement:.0%}, "
        f"bias within ±{policy.maximum_evaluator_bias:.0%}."
    )
    blocks: list[Table | Notes] = [Table("Evaluators", columns, rows), Notes("Next", advice)]
    return View(Toned(f"The evaluators of {run.id}", "plain"), [bars], blocks[: 1 + bool(advice)])


def _measured(each: Status) -> list[str]:
    if not (found := each.validation):
        return ["none", "", "", ""]
    return [
        f"{found.n_labelled:,}" + (f", {found.n_skipped:,} skipped" if found.n_skipped else ""),
        f"{number(found.agreement, True)} ({span(found.agreement_interval, True)})",
        f"{number(found.bias, True, True)} ({span(found.bias_interval, True, True)})",
        f"{found.n_caught:,} of {found.n_failures:,}",
    ]
