"""A project's evaluators, applied to samples."""

from collections.abc import Callable, Collection, Container, Iterator, Sequence

from oloproof_core.calls.retrying import Outcome
from oloproof_core.config.metrics import MetricSpec
from oloproof_core.errors import CallFailed
from oloproof_core.evaluators.base import Check, Evaluator, Judge
from oloproof_core.jsondata import digest
from oloproof_core.records import Judgment, Sample, Verdict
from oloproof_core.runs.harness import Harness, Question
from oloproof_core.vocabulary import EXECUTION_FAILED

Recall = Callable[[Collection[str]], dict[str, Verdict]]


class Panel:
    def __init__(self, harness: Harness, recall: Recall | None = None) -> None:
        self._harness, self._recall = harness, recall
        self._clean = harness.project.system.scrubber.clean

    def judge(
        self, samples: Sequence[Sample], done: Container[tuple[str, int, int]] = ()
    ) -> Iterator[list[Judgment]]:
        """Judgments in batches, the quick ones first. Some are left out if judging is ended."""
        project = self._harness.project
        slow: list[tuple[Judge, MetricSpec, list[Sample]]] = []
        for evaluator, criterion in zip(project.evaluators, project.criteria, strict=True):
            quick, to_ask = [], []
            for sample in samples:
                if self._harness.judging_over or (criterion.id, *sample.evidence[:2]) in done:
                    continue
                if verdict := self._at_once(evaluator, criterion, sample):
                    evidence = sample.evidence
                    key = digest(criterion.version, evidence.case_digest, evidence.execution_digest)
                    quick.append(self._judgment(criterion, sample, verdict, key))
                else:
                    to_ask.append(sample)
            yield quick
            if to_ask and isinstance(evaluator, Judge):
                slow.append((evaluator, criterion, to_ask))
        yield from (self._ask(*each) for each in slow)

    def _at_once(
        self, evaluator: Evaluator, criterion: MetricSpec, sample: Sample
    ) -> Verdict | None:
        if reason := evaluator.exclusion(sample.expected):
            return Verdict(None, reason)
        if sample.evidence.cause:
            return Verdict(0.0 if criterion.errors_fail else None, EXECUTION_FAILED)
        try:
            if isinstance(evaluator, Check):
                return evaluator.check(sample)
            evaluator.subject(sample)
        except CallFailed as failure:
            return Verdict(None, failure.cause, failure.detail)
        except (ArithmeticError, RecursionError) as error:
            return Verdict(None, f"raised_{type(error).__name__}", str(error))
        return None

    def _ask(self, judge: Judge, criterion: MetricSpec, samples: list[Sample]) -> list[Judgment]:
        keys = {sample: digest(criterion.version, judge.reads(sample)) for sample in samples}
        known = self._recall(set(keys.values())) if self._recall else {}
        judgments = [
            self._judgment(criterion, sample, known[key], key)
            for sample, key in keys.items()
            if key in known
        ]

        def keep(question: Question, outcome: Outcome[Verdict]) -> None:
            sample, result = question[1], outcome.result
            failed = isinstance(result, CallFailed)
            if isinstance(result, CallFailed):
                result = Verdict(None, result.cause, result.detail)
            judgments.append(self._judgment(criterion, sample, result, keys[sample], not failed))

        if questions := [(judge, sample) for sample, key in keys.items() if key not in known]:
            self._harness.thread.run(self._harness.judges.run(questions, keep))
        return judgments

    def _judgment(
        self,
        criterion: MetricSpec,
        sample: Sample,
        verdict: Verdict,
        key: str,
        reusable: bool = False,
    ) -> Judgment:
        if verdict.detail:
            verdict = verdict._replace(detail=self._clean(verdict.detail))
        position, replicate = sample.evidence[:2]
        return Judgment(criterion.id, position, replicate, verdict, key, reusable)
