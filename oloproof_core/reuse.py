"""Deciding whether stored answers may stand in for calls, and making them part of the run."""

import statistics
from collections.abc import Sequence
from functools import partial

from oloproof_core.config.metrics import MetricSpec
from oloproof_core.errors import CallFailed
from oloproof_core.judge import trial
from oloproof_core.judge.panel import Panel
from oloproof_core.records import Evidence, Verdict
from oloproof_core.results import CacheReport
from oloproof_core.runs.live import LiveRun
from oloproof_core.store import cached_answers, judgments, runs
from oloproof_core.vocabulary import CacheMode

PROBES_PER_ROUND = 8
MAX_PROBES = 40
_TOLERATED_ERROR_SHARE = 0.05
_TOLERATED_GROWTH, _SLACK = 1.2, 20  # of mean latency (ms) or tokens
_PROMPT_RETRY_S = 15 * 60  # any later, and the system may have been redeployed in between


def reuse(run: LiveRun) -> CacheReport:
    """Apply the run's cache mode. Without this step, a run calls the system for every case."""
    mode = _start_afresh(run) if run.cache_mode is CacheMode.REFRESH else run.cache_mode
    report = _verify(run) if mode is CacheMode.VERIFY else CacheReport(mode=run.cache_mode)
    if run.stopping.is_set():
        return report
    runs.update(run.store, run.id, cache=report.model_dump(mode="json"))
    if report.system_changed:
        cached_answers.forget(run.store, run.row.system_version)
    elif mode is CacheMode.TRUST or report.verification_calls:
        cached_answers.link(run.store, run.row, range(run.suite.size))
    return report


def _start_afresh(run: LiveRun) -> CacheMode:
    """Keep only what earlier attempts at this flow run got. Returns how far to trust that."""
    attempts = runs.earlier_attempts(run.store, run.row)
    # Left in place, old answers would mix with new ones if this run stopped half-way.
    cached_answers.forget(run.store, run.row.system_version, [each.id for each in attempts])
    if not attempts:
        return CacheMode.REFRESH
    is_prompt = run.row.started_at - attempts[-1].started_at < _PROMPT_RETRY_S
    return CacheMode.TRUST if is_prompt else CacheMode.VERIFY


def _verify(run: LiveRun) -> CacheReport:
    chosen = cached_answers.sample(run.store, run.row, MAX_PROBES)
    probes = _Probes(run)
    for start in range(0, len(chosen), PROBES_PER_ROUND):
        probes.ask(chosen[start : start + PROBES_PER_ROUND])
        if probes.all_identical or probes.flipped or run.stopping.is_set():
            break
    return CacheReport(
        mode=run.cache_mode, verification_calls=probes.count, system_changed=probes.show_change()
    )


class _Probes:
    """Stored answers set against new ones to the same cases."""

    def __init__(self, run: LiveRun) -> None:
        self.count = self._errors = 0
        self.all_identical, self.flipped = True, False
        self._run = run
        self._panel = Panel(run.harness, partial(judgments.cached, run.store))
        self._score_changes: dict[str, list[float]] = {c.id: [] for c in run.criteria}
        # Stored latencies and token counts stand in for new ones too, if a metric reads them.
        quantiles = (spec for spec in run.specs.values() if spec.statistic == "quantile")
        self._usage_growth: dict[str, list[float]] = {spec.sources[0]: [] for spec in quantiles}

    def ask(self, chosen: Sequence[tuple[int, int]]) -> None:
        run = self._run
        stored = (cached_answers.read(run.store, run.row, *each) for each in chosen)
        before = {cached.evidence[:2]: cached for cached in stored if cached}
        for new, outcome in trial.ask(run.harness, [each.evidence for each in before.values()]):
            old, usage = before[new[:2]]
            self.count += 1
            self.all_identical &= new == old
            if isinstance(outcome.result, CallFailed):
                self._errors += 1
                continue
            self._compare(old, new)
            now = outcome.result._asdict() | {"latency_ms": outcome.latency_ms}
            for source, growth in self._usage_growth.items():
                if usage[source] is not None and now[source] is not None:
                    growth.append(now[source] - _TOLERATED_GROWTH * (usage[source] or 0) - _SLACK)

    def show_change(self) -> bool:
        failing = self._errors > _TOLERATED_ERROR_SHARE * self.count
        shifted = any(map(_shifted, self._score_changes.values()))
        costlier = any(sum(growth) > 0 for growth in self._usage_growth.values())
        return self.flipped or failing or shifted or costlier

    def _compare(self, old: Evidence, new: Evidence) -> None:
        was = trial.verdicts(self._panel, old)
        now = was if new == old else trial.verdicts(self._panel, new)
        for criterion in self._run.criteria:
            if criterion.id in was and criterion.id in now:
                self._note(criterion, was[criterion.id], now[criterion.id])

    def _note(self, criterion: MetricSpec, was: Verdict, now: Verdict) -> None:
        if criterion.is_rate or was.value is None or now.value is None:
            self.flipped |= was.value != now.value
        else:
            # A ranking gets worse when negatives rise as much as when positives fall.
            sign = -1 if now.positive is False else 1
            self._score_changes[criterion.id].append(sign * (now.value - was.value))


def _shifted(changes: list[float]) -> bool:
    """Scores move with the wording, so only a drift of two standard errors counts."""
    if len(changes) < PROBES_PER_ROUND:
        return any(changes)
    standard_error = statistics.stdev(changes) / len(changes) ** 0.5
    return bool(abs(statistics.fmean(changes)) > 2 * standard_error)
