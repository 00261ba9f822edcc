"""Deciding whether stored answers may stand in for calls, and making them part of the run."""

import statistics
from collections.abc import Sequence
from functools import partial

from oloproof_core.config.metrics import MetricSpec
from oloproof_core.errors import CallFailed
from oloproof_core.judge import trial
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
    run.meter.save()
    runs.update(run.store, run.id, cache=report.model_dump(mode="json"))
    if report.system_changed or report.errors_would_be_redrawn:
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
    # Keeping the answers and calling only the errors again would wear those failures away.
    if any(spec.errors_fail for spec in run.criteria) and cached_answers.came_with_errors(
        run.store, run.row
    ):
        return CacheReport(mode=run.cache_mode, errors_would_be_redrawn=True)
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
        self._changes: dict[str, list[float]] = {criterion.id: [] for criterion in run.criteria}
        # Stored latencies and token counts stand in for new ones too, if a metric reads them.
        read = {spec.sources[0] for spec in run.specs.values() if spec.statistic == "quantile"}
        read |= {"input_tokens", "output_tokens"} if "cost_usd" in read else set()
        self._usage_growth: dict[str, list[float]] = {name: [] for name in read - {"cost_usd"}}

    def ask(self, chosen: Sequence[tuple[int, int]]) -> None:
        run, reworded = self._run, []
        stored = (cached_answers.read(run.store, run.row, *each) for each in chosen)
        before = {cached.evidence[:2]: cached for cached in stored if cached}
        for new, outcome in trial.ask(run.harness, [each.evidence for each in before.values()]):
            old, usage = before[new[:2]]
            self.count += 1
            self.all_identical &= new == old
            if isinstance(outcome.result, CallFailed):
                self._errors += 1
                continue
            reworded += [(old, new)] if new != old else []
            now = outcome.result.usage._asdict() | {"latency_ms": outcome.latency_ms}
            for source, growth in self._usage_growth.items():
                if usage[source] is not None and now[source] is not None:
                    growth.append(now[source] - _TOLERATED_GROWTH * (usage[source] or 0) - _SLACK)
        if reworded:
            self._compare(*zip(*reworded, strict=True))

    def show_change(self) -> bool:
        failing = self._errors > _TOLERATED_ERROR_SHARE * self.count
        shifted = any(map(_shifted, self._changes.values()))
        costlier = any(sum(growth) > 0 for growth in self._usage_growth.values())
        return self.flipped or failing or shifted or costlier

    def _compare(self, old: Sequence[Evidence], new: Sequence[Evidence]) -> None:
        run, recall = self._run, partial(judgments.cached, self._run.store)
        was, now = (trial.verdicts(run.harness, side, recall) for side in (old, new))
        for key in was.keys() & now.keys():
            self._note(run.specs[key[0]], was[key], now[key])

    def _note(self, spec: MetricSpec, was: Verdict, now: Verdict) -> None:
        if was.value is None or now.value is None:
            self.flipped |= was.value != now.value and spec.deterministic
        elif spec.is_rate and spec.deterministic:
            self.flipped |= was.value != now.value
        else:
            # A ranking gets worse when negatives rise as much as when positives fall.
            sign = -1 if now.positive is False else 1
            self._changes[spec.id].append(sign * (now.value - was.value))


def _shifted(changes: list[float]) -> bool:
    """Scores and judges move with the wording, so only a drift of two standard errors counts."""
    if len(changes) < PROBES_PER_ROUND:
        return any(changes)
    standard_error = statistics.stdev(changes) / len(changes) ** 0.5
    return bool(abs(statistics.fmean(changes)) > 2 * standard_error)
