"""What `promptfoo eval --output` writes as JSON or JSON Lines."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from pydantic import Field

from oloproof_core.config.files import open_text
from oloproof_core.config.settings import Limits
from oloproof_core.datasets.documents import read_lines, read_parts
from oloproof_core.datasets.files import format_of
from oloproof_core.datasets.rows import Row
from oloproof_core.errors import ConfigError
from oloproof_core.importers.records import (
    NOT_SCORED,
    SCORER_ERROR,
    CamelCase,
    Grading,
    Reader,
    Record,
    Time,
    checked,
)
from oloproof_core.jsondata import Json, canonical, leaves, pick
from oloproof_core.records import Usage, Verdict
from oloproof_core.vocabulary import NO_EXPECTED, NOT_SELECTED

OVERALL = "pass"  # the criterion for a test as a whole

_SPLIT = (
    *("", "results", "results.results", "results.table", "results.table.body"),
    *("config", "config.tests", "traces"),
)
_ASSERTION_FAILED = 1  # as a `failureReason`
_EXACT = re.compile(
    r"equals|regex|starts-with|levenshtein|latency|cost|bleu|gleu|rouge-n|word-count|finish-reason"
    r"|i?contains(-all|-any)?|(is|contains)-(json|xml|html|sql)|is-refusal"
    r"|is-valid-(openai-)?(function|tools)-call"
)
_BY_MODEL = re.compile(
    r"llm-rubric|g-eval|factuality|answer-relevance|select-best|moderation|classifier"
    r"|(model-graded-|context-|promptfoo:redteam:).*"
)
_SCRIPT = re.compile(r"file://.*\.(py|[cm]?[jt]s|rb)(:.*)?|package:.*")
_URL = re.compile(r"(https?|wss?)://(?:[^/]*@)?([^/?#]*).*")


class _Assertion(CamelCase):
    type: str
    value: Json = None
    threshold: Json = None
    weight: float | None = None
    metric: str | None = None
    transform: Json = None
    provider: Json = None
    rubric_prompt: Json = None
    parts: list[_Assertion] = Field([], alias="assert")

    @property
    def criterion(self) -> str:
        return self.metric or self.type

    @property
    def counts(self) -> bool:
        """One with no weight is recorded as a pass whatever it found."""
        return self.weight != 0 and self.type != "assert-set"

    @property
    def grading(self) -> Grading:
        kind = self.type.removeprefix("not-")
        if _BY_MODEL.fullmatch(kind):
            return Grading.BY_MODEL
        runs_code = self.transform or any(_SCRIPT.fullmatch(str(v)) for v in leaves(self.value))
        return Grading.EXACT if _EXACT.fullmatch(kind) and not runs_code else Grading.UNKNOWN

    def written(self) -> Json:
        """Without its provider, whose settings may hold a key."""
        own = self.model_dump(exclude={"provider", "parts"}, exclude_none=True, by_alias=True)
        return own | ({"assert": [each.written() for each in self.parts]} if self.parts else {})


class _Test(CamelCase):
    vars: dict[str, Json] | None = None  # the result's own may have more, such as a session's id
    assertions: list[_Assertion] | None = Field(None, alias="assert")
    threshold: Json = None
    assert_scoring_function: Json = None
    options: Json = None
    metadata: dict[str, Json] | None = None

    @property
    def checks(self) -> list[_Assertion]:
        flat = (each for whole in self.assertions or () for each in (whole, *whole.parts))
        return [each for each in flat if each.counts]


class _Grade(CamelCase):
    passed: bool = Field(alias="pass")
    reason: str | None = None
    assertion: _Assertion | None = None
    component_results: list[_Grade | None] | None = None
    metadata: dict[str, Json] | None = None

    @property
    def is_error(self) -> bool:
        return bool((self.metadata or {}).get("graderError"))


class _Response(CamelCase):
    output: Json = None
    cached: bool | None = None
    token_usage: dict[str, Json] | None = None


class _Provider(CamelCase):
    id: str | None = None
    label: str | None = None

    @property
    def name(self) -> str:
        """Any part of a URL but its host may be a secret."""
        return _URL.sub(r"\1://\2", self.label or self.id or "")


class _Prompt(CamelCase):
    label: str | None = None


class _Result(CamelCase):
    prompt_idx: int
    test_idx: int = Field(ge=0)
    test_case: _Test
    provider: _Provider
    prompt: _Prompt
    success: bool
    vars: dict[str, Json] | None = None
    response: _Response | None = None
    error: str | None = None
    failure_reason: int | None = None
    latency_ms: float | None = Field(None, ge=0)
    grading_result: _Grade | None = None

    @property
    def is_error(self) -> bool:
        """A failed assertion fills `error` too."""
        if self.failure_reason:
            return self.failure_reason != _ASSERTION_FAILED
        return bool(self.error and not self.grading_result)


class _Time(CamelCase):
    timestamp: Time


class PromptfooResults(Reader):
    """Reads one column of the results: a provider with a prompt."""

    tool = "promptfoo"
    if_absent = NOT_SELECTED  # each test lists its own assertions

    def __init__(
        self, path: Path, limits: Limits, provider: str | None = None, prompt: str | None = None
    ) -> None:
        super().__init__(path, limits)
        self._provider, self._prompt = provider, prompt
        self._columns: dict[int, str] = {}
        self._tests_run = self._tests_listed = self._last_test = 0
        self._shared: dict[str, set[str]] = {}

    def records(self) -> Iterator[Record]:
        chosen: set[int] = set()
        for line, value in self._results():
            result = checked(_Result, str(self.path), line, value)
            name, label = result.provider.name, result.prompt.label or ""
            self._columns.setdefault(result.prompt_idx, f"{name} with the prompt {label[:60]!r}")
            self._last_test = max(self._last_test, result.test_idx)
            if self._is_wanted(result):
                self._tests_run += 1
                chosen.add(result.prompt_idx)
                self.summary.system = self.summary.system or name
                if len(chosen) == 1:
                    yield self._record(result, line)
        self._require_one(chosen)
        self._summarize()

    def _results(self) -> Iterator[tuple[int, Json]]:
        if format_of(self.path) == ".jsonl":
            yield from ((row.line, row.data) for row in read_lines(self.path, self.limits))
            return
        origin = str(self.path)
        with open_text(self.path) as file:
            for path, line, value in read_parts(file, origin, self.limits, _SPLIT):
                if path == "results.results.*":
                    yield line, value
                elif path == "results.timestamp":
                    made = checked(_Time, origin, line, {"timestamp": value})
                    self.summary.made_at = made.timestamp.timestamp()
                elif path == "config.tests.*":
                    self._tests_listed += 1

    def _is_wanted(self, result: _Result) -> bool:
        provider = result.provider
        is_provider = self._provider in (None, provider.id, provider.label, provider.name)
        return is_provider and self._prompt in (None, str(result.prompt_idx), result.prompt.label)

    def _require_one(self, chosen: set[int]) -> None:
        if not self._columns:
            raise ConfigError(f"{self.path}: this is not promptfoo's output: it has no results.")
        if len(chosen) != 1:
            listed = sorted(chosen or self._columns)[:50]
            raise ConfigError(
                f"{self.path}: a run is of one provider with one prompt, and {len(chosen)} match. "
                "Choose with --provider or --prompt.",
                "".join(f"\n--prompt {index}: {self._columns[index]}" for index in listed),
            )

    def _record(self, result: _Result, line: int) -> Record:
        test, response = result.test_case, result.response or _Response()
        expected: Json = {"assert": [each.written() for each in test.assertions or ()]}
        if test.threshold is not None:
            expected["threshold"] = test.threshold
        # With tracing on, the metadata names the evaluation, and so differs in each.
        metadata = {k: v for k, v in (test.metadata or {}).items() if k != "evaluationId"}
        case = {"input": test.vars or result.vars or {}, "expected": expected, "metadata": metadata}
        tokens = response.token_usage or {}
        return Record(
            Row(str(self.path), line, case),
            response.output,
            self._verdicts(result),
            error=(result.error or "") if result.is_error else None,
            latency_ms=None if response.cached else result.latency_ms,
            usage=Usage.reported(tokens.get("prompt"), tokens.get("completion"), None),
        )

    def _verdicts(self, result: _Result) -> dict[str, Verdict]:
        """Assertions that share a `metric`, or else a type, are one criterion: all must pass."""
        test, whole = result.test_case, result.grading_result
        grades = [each for each in (whole and whole.component_results) or () if each]
        checks: dict[str, list[_Assertion]] = defaultdict(list)
        found: dict[str, list[_Grade]] = defaultdict(list)
        for check in test.checks:
            checks[check.criterion].append(check)
        for grade in grades:
            if grade.assertion and grade.assertion.counts:
                found[grade.assertion.criterion].append(grade)
                checks.setdefault(grade.assertion.criterion, [grade.assertion])
        verdicts = {
            name: _all_pass(found[name], len(own), self._note(name, own, test))
            for name, own in checks.items()
            if name != OVERALL
        }
        usage = self._note(OVERALL, [each for own in checks.values() for each in own], test)
        if test.assert_scoring_function:
            self.summary.scorer(OVERALL).graded(Grading.UNKNOWN)
        overall = Verdict(
            float(result.success), detail=whole.reason if whole else None, usage=usage
        )
        if not checks:  # promptfoo passes a test that asserts nothing
            overall = Verdict(None, NO_EXPECTED)
        elif any(each.is_error for each in grades):
            overall = overall._replace(value=None, reason=SCORER_ERROR)
        return {OVERALL: overall} | verdicts

    def _note(self, criterion: str, checks: list[_Assertion], test: _Test) -> Usage:
        """Add these checks to what is known of the criterion. Returns the models that graded."""
        scorer = self.summary.scorer(criterion)
        scorer.is_share = scorer.higher_is_better = True
        for check in checks:
            scorer.graded(check.grading)
        # What every test asserts is the scorer's own, so an edit to it makes another one.
        written = {canonical(each.written()) for each in checks}
        if checks:
            self._shared[criterion] = self._shared.get(criterion, written) & written
        default = pick(test.options, "provider")
        judged = (each for each in checks if each.grading == Grading.BY_MODEL)
        graders = [Usage(model=_grader(each.provider or default)) for each in judged]
        return Usage.total(graders) if graders else Usage()

    def _summarize(self) -> None:
        for name, written in self._shared.items():
            self.summary.scorers[name].settings = sorted(written)
        # Nothing says that an evaluation was cut short or filtered, but tests are numbered.
        expected = max(self._tests_listed, self._last_test + 1)
        if (count := self._tests_run) < expected:
            self.summary.limited = f"The file has results for {count:,} of {expected:,} tests."


def _all_pass(grades: list[_Grade], expected: int, usage: Usage) -> Verdict:
    for grade in grades:
        if not (grade.passed or grade.is_error):
            return Verdict(0.0, detail=grade.reason, usage=usage)
    for grade in grades:
        if grade.is_error:
            return Verdict(None, SCORER_ERROR, grade.reason, usage=usage)
    if len(grades) < expected:
        return Verdict(None, NOT_SCORED)
    return Verdict(1.0, detail=grades[0].reason, usage=usage)


def _grader(provider: Json) -> str | None:
    names = (pick(provider, path) for path in (None, "id", "text", "text.id", "modelName"))
    return next((_Provider(id=each).name for each in names if isinstance(each, str)), None)
