"""Giving each answer a verdict from each evaluator."""

import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Sequence
from functools import partial

from oloproof_core.calls.retries import Outcome
from oloproof_core.config.metrics import MetricSpec
from oloproof_core.engine.context import RunContext, Shard
from oloproof_core.engine.execute import Writer
from oloproof_core.engine.workers import Workers
from oloproof_core.errors import CallFailed
from oloproof_core.evaluators.base import BuiltIn, Check, Judge, attempted
from oloproof_core.jsondata import digest
from oloproof_core.records import EvaluatorContext, Judgment, Verdict
from oloproof_core.store import executions, judgments
from oloproof_core.vocabulary import EXECUTION_FAILED, SECRET_IN_ANSWER, CacheMode

Keep = Callable[[list[Judgment]], None]
Recall = Callable[[Collection[str]], dict[str, Verdict]]

# Checks only compute. Side by side, they would spend a third of their time passing the GIL around.
_checking = threading.Lock()


class EvaluatorRunner:
    def __init__(
        self,
        workers: Workers,
        keep: Keep,
        recall: Recall | None = None,
        system_version: str | None = None,  # that gave the answers; by default, the project's
    ) -> None:
        self._system_version = system_version or workers.project.system_version
        self._workers, self._keep, self._recall = workers, keep, recall
        self._clean = workers.project.system.scrubber.clean

    def judge(
        self, contexts: Sequence[EvaluatorContext], done: Container[tuple[str, int, int]] = ()
    ) -> None:
        """Pass judgments to `keep` in batches, checks first. A stopped run leaves some out."""
        project, slow = self._workers.project, []
        for evaluator, spec in zip(project.evaluators, project.criteria, strict=True):
            with _checking:
                quick, keys = self._check(evaluator, spec, contexts, done)
            self._keep(quick)
            slow += [(evaluator, spec, keys)] if keys else []
        for evaluator, spec, keys in slow:
            if unknown := self._reuse_known(evaluator, spec, keys):
                self._workers.thread.run(self._ask(evaluator, spec, unknown))

    def _check(
        self,
        evaluator: BuiltIn,
        spec: MetricSpec,
        contexts: Sequence[EvaluatorContext],
        done: Container[tuple[str, int, int]],
    ) -> tuple[list[Judgment], dict[EvaluatorContext, str]]:
        """The judgments that take no call, and a cache key for each of the others."""
        quick, keys = [], {}
        for context in contexts:
            if self._workers.judging_over or (spec.id, context.position, context.replicate) in done:
                continue
            found = _verdict_or_judge_input(evaluator, spec, context)
            if isinstance(found, Verdict):
                key = digest(spec.version, context.case_digest, context.execution_digest)
                quick.append(self._judgment(spec, context, found, key))
            else:
                keys[context] = digest(spec.version, self._system_version, found)
        return quick, keys

    def _reuse_known(
        self, evaluator: BuiltIn, spec: MetricSpec, keys: dict[EvaluatorContext, str]
    ) -> dict[EvaluatorContext, str]:
        """Keeps the verdicts that are known already, and returns the rest."""
        # Deterministic code may read files that its version does not cover, so it always runs.
        known = self._recall(set(keys.values())) if self._recall and not spec.deterministic else {}
        recalled = [context for context, key in keys.items() if key in known]
        self._keep([self._judgment(spec, s, known[keys[s]], keys[s]) for s in recalled])
        if recalled:
            first_turn, *_ = evaluator.turns_of(recalled[0]).values()
            self._workers.judged_before[spec.id] = first_turn
        return {context: key for context, key in keys.items() if key not in known}

    async def _ask(
        self, evaluator: BuiltIn, spec: MetricSpec, keys: dict[EvaluatorContext, str]
    ) -> None:
        """Each turn is a call of its own. A case has its verdict once they have all ended."""
        writer = Writer(self._keep)
        turns = {context: evaluator.turns_of(context) for context in keys}
        places = {each: (whole, n) for whole in keys for n, each in turns[whole].items()}
        verdicts: dict[EvaluatorContext, dict[int, Verdict]] = defaultdict(dict)

        def keep(turn: EvaluatorContext, outcome: Outcome[Verdict]) -> None:
            (context, number), result = places[turn], outcome.result
            if isinstance(result, CallFailed):
                result = Verdict(None, result.cause, result.detail)
            verdicts[context][number] = result
            if len(verdicts[context]) == len(turns[context]):
                verdict = evaluator.combined(dict(sorted(verdicts.pop(context).items())), spec)
                reusable = verdict.value is not None and not spec.deterministic
                writer.add(self._judgment(spec, context, verdict, keys[context], reusable))

        try:
            await self._workers.judges[spec.id].run(places, keep)
        finally:
            writer.flush()

    def _judgment(
        self,
        spec: MetricSpec,
        context: EvaluatorContext,
        verdict: Verdict,
        key: str,
        reusable: bool = False,
    ) -> Judgment:
        if verdict.detail:
            verdict = verdict._replace(detail=self._clean(verdict.detail))
        return Judgment(spec.id, context.position, context.replicate, verdict, key, reusable)


def _verdict_or_judge_input(
    evaluator: BuiltIn, spec: MetricSpec, context: EvaluatorContext
) -> Verdict | str:
    """The verdict, if it takes no call; otherwise all that the judge's verdict depends on."""
    if context.cause == SECRET_IN_ANSWER:
        worst = spec.range[spec.lower_is_better] if spec.statistic == "mean" else None
        return Verdict(worst, EXECUTION_FAILED)
    if reason := evaluator.why_left_out(context):
        return Verdict(None, reason)
    if context.cause:
        return Verdict(0.0 if spec.errors_fail else None, EXECUTION_FAILED)
    if isinstance(evaluator, Judge):
        if (settled := evaluator.without_a_call(context)) is not None:
            return settled
        return attempted(partial(_all_it_reads, evaluator), context, spec)
    assert isinstance(evaluator, Check)
    return evaluator.verdict(context, spec)


def _all_it_reads(judge: Judge, context: EvaluatorContext) -> str:
    turns = judge.turns_of(context)
    if 0 in turns:
        return judge.reads(context)
    return digest(*(f"{number}:{judge.reads(each)}" for number, each in turns.items()))


def judge(shard: Shard) -> None:
    """Judge whatever the shard has executed and not yet judged. After an Outage, it resumes."""
    run, workers = shard.run, shard.run.workers
    is_fresh = run.stored.cache_report.mode is CacheMode.REFRESH
    cached = partial(judgments.cached, run.store, experiments=bool(run.row.experiment))
    recall = None if is_fresh else cached
    runner = EvaluatorRunner(workers, partial(judgments.add, run.store, run.row), recall)
    with run.in_stage("judge"), shard.judging, workers.judging_slots:
        if workers.judging_over or shard.is_spared:
            return
        done = {tuple(row[:3]) for row in judgments.of_cases(run.store, run.row, shard.positions)}
        try:
            for page in executions.evidence(run.store, run.row, shard.positions):
                runner.judge(page, done)
        finally:
            run.budget.save()


def rejudge_leaked_cases(run: RunContext) -> None:
    """Judge again each case whose answer was replaced because it leaked a credential."""
    for shard in run.shards_for(judgments.drop_on_leaks(run.store, run.row)):
        judge(shard)
