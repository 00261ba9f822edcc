"""Inspect's logs: a `.eval` archive with a member for each sample, or one JSON document."""

import io
import math
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from compression.zstd import ZstdError
from contextlib import suppress
from functools import cached_property

from pydantic import BaseModel, Field

from oloproof_core.config.files import open_text, reading
from oloproof_core.datasets.documents import read_parts
from oloproof_core.datasets.rows import Row
from oloproof_core.errors import ConfigError
from oloproof_core.importers.records import SCORER_ERROR, Grading, Reader, Record, Time, checked
from oloproof_core.jsondata import Json, pick
from oloproof_core.records import Usage, Verdict

Part = tuple[str, str, int, Json]  # its path in the document, its file, its line and its value

_SPLIT = ("", "samples", "reductions", "reductions.*", "reductions.*.samples")
_HEADERS = ("header.json", "_journal/start.json")  # a log that never ended has only the second
_CHUNKED = re.compile(r"samples/.*_epoch_\d+/sample\.json")
_DAMAGED = (zipfile.BadZipFile, ZstdError, zlib.error, EOFError, RuntimeError, UnicodeDecodeError)

_EXACT = ("answer", "choice", "exact", "f1", "includes", "match", "math", "pattern")
_BY_MODEL = ("model_graded_fact", "model_graded_qa")
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}


class _Scorer(BaseModel):
    name: str
    score_name: str | None = None
    options: Json = None
    metrics: Json = None


class _Dataset(BaseModel):
    samples: int | None = None
    sample_ids: list[int | str] | None = None


class _Config(BaseModel):
    epochs: int | None = Field(None, ge=1, le=1000)
    epochs_reducer: list[str] | None = None


class _Revision(BaseModel):
    commit: str


class _Eval(BaseModel):
    created: Time
    model: str
    task_version: int | str = 0
    dataset: _Dataset
    config: _Config
    revision: _Revision | None = None
    scorers: list[_Scorer] | None = None
    metrics: Json = None

    @cached_property
    def scorer_by_name(self) -> dict[str, _Scorer]:
        """A scorer that is used twice is named `match` and then `match1`."""
        named: dict[str, _Scorer] = {}
        for each in self.scorers or ():
            numbered = (f"{each.name}{n or ''}" for n in range(len(named) + 1))
            named[each.score_name or next(name for name in numbered if name not in named)] = each
        return named

    @cached_property
    def cluster(self) -> str | None:
        """The key of metadata by which a standard error was asked to group the samples."""
        return next(_clusters([self.metrics, *(each.metrics for each in self.scorers or ())]), None)


class _Tokens(BaseModel):
    input_tokens: int = 0
    output_tokens: int = 0
    input_tokens_cache_read: int | None = None
    input_tokens_cache_write: int | None = None

    @property
    def whole_input(self) -> int:
        cached = self.input_tokens_cache_read, self.input_tokens_cache_write
        return self.input_tokens + sum(filter(None, cached))


class _Output(BaseModel):
    model: str = ""
    completion: str | None = None
    choices: Json = None
    usage: _Tokens | None = None


class _Event(BaseModel):
    event: str
    id: Json = None
    type: Json = None
    name: Json = None
    model: Json = None
    working_start: float | None = None
    output: Json = None
    sample: Json = None


class _Score(BaseModel):
    value: Json
    explanation: str | None = None


class _Error(BaseModel):
    message: str


class _Sample(BaseModel):
    id: Json
    epoch: int
    input: Json
    target: Json
    choices: Json = None
    metadata: Json = None
    output: _Output = _Output()
    scores: dict[str, _Score] | None = None
    events: list[_Event] = []
    attachments: dict[str, str] = {}
    model_usage: dict[str, _Tokens] = {}
    error: _Error | None = None
    invalidation: Json = None


class _Average(BaseModel):
    name: str
    scorer: str | None = None
    metrics: Json = None


class _Results(BaseModel):
    scores: list[_Average] = []


class InspectLog(Reader):
    tool = "inspect"

    def records(self) -> Iterator[Record]:
        status, spec = "started", None
        is_archive = self.path.suffix.lower() == ".eval"
        for path, origin, line, value in self._members() if is_archive else self._document():
            if path == "status":
                status = value
            elif path == "eval":
                spec = checked(_Eval, origin, line, value)
            elif path == "results" and value:
                self._read_averages(checked(_Results, origin, line, value))
            elif path == "samples.*":
                if not spec:
                    raise ConfigError(f"{origin}:{line}: `eval` should come before the samples.")
                yield self._record(spec, origin, line, value)
        if not spec:
            raise ConfigError(f"{self.path}: this is not an Inspect log: it has no `eval`.")
        self._summarize(spec, str(status))

    def _document(self) -> Iterator[Part]:
        with open_text(self.path) as file:
            for path, line, value in read_parts(file, str(self.path), self.limits, _SPLIT):
                yield path, str(self.path), line, value

    def _members(self) -> Iterator[Part]:
        origin = str(self.path)
        with reading(self.path):
            try:
                with zipfile.ZipFile(self.path) as archive:
                    for name in self._names(archive.namelist()):
                        origin = f"{self.path}:{name}"
                        split = _SPLIT if name in _HEADERS else ()
                        with io.TextIOWrapper(archive.open(name), "utf-8") as file:
                            for path, line, value in read_parts(file, origin, self.limits, split):
                                yield path or "samples.*", origin, line, value
            except _DAMAGED:
                cause = "this is not a .eval archive, or is damaged or cut short."
                raise ConfigError(f"{origin}: {cause}") from None

    def _names(self, names: list[str]) -> list[str]:
        """The header and then the samples. One that was written again is there twice."""
        if any(map(_CHUNKED.fullmatch, names)):
            raise ConfigError(f"{self.path}: samples in chunks are not read. Import the original.")
        samples = (name for name in names if name.startswith("samples/") and name.endswith(".json"))
        return [name for name in _HEADERS if name in names][:1] + list(dict.fromkeys(samples))

    def _record(self, spec: _Eval, origin: str, line: int, value: Json) -> Record:
        sample = checked(_Sample, origin, line, value)
        case = Row(origin, line, _case(sample, spec.cluster))
        if case.data["id"] is None:
            raise case.error("the sample has no id.")
        calls = _model_calls(sample.events)
        scores: dict[str, Verdict] = {}
        for name, score in (sample.scores or {}).items():
            graders = [str(call.model) for call in calls.get(name, ())]
            scores.update(self._verdicts(spec, name, score, graders))
        used = [checked(_Output, origin, line, call.output).usage for call in calls.get(None, ())]
        if not sample.events:  # the total is the system's only if no scorer shares its model
            used = [sample.model_usage.get(spec.model)]
        error = "The sample was invalidated." if sample.invalidation else None
        return Record(
            case,
            _completion(sample),
            scores,
            replicate=sample.epoch,
            error=sample.error.message if sample.error else error,
            latency_ms=_solving_ms(sample.events),
            usage=_usage(used, sample.output.model),
        )

    def _verdicts(
        self, spec: _Eval, name: str, score: _Score, graders: list[str]
    ) -> Iterator[tuple[str, Verdict]]:
        """A score that is a mapping gives a criterion for each key."""
        declared = spec.scorer_by_name.get(name) or _Scorer(name=name)
        grading = Grading.EXACT if declared.name in _EXACT else Grading.UNKNOWN
        if graders or declared.name in _BY_MODEL:
            grading = Grading.BY_MODEL
        usage = Usage.total([Usage(model=each) for each in graders]) if graders else Usage()
        values = {name: score.value}
        if isinstance(score.value, dict):
            values = {f"{name}.{key}": each for key, each in score.value.items()}
        for criterion, value in values.items():
            scorer = self.summary.scorer(criterion)
            scorer.graded(grading)
            scorer.settings = [declared.options, spec.task_version]
            if declared.name in _EXACT + _BY_MODEL or (isinstance(value, str) and value in _GRADES):
                scorer.is_share = scorer.higher_is_better = True
            number = _number(value)
            reason = SCORER_ERROR if number is None else None
            yield criterion, Verdict(number, reason, score.explanation, usage=usage)

    def _read_averages(self, results: _Results) -> None:
        for each in results.scores:
            name = each.name if each.scorer in (None, each.name) else f"{each.scorer}.{each.name}"
            for metric in ("accuracy", "mean"):
                if (value := _number(pick(each.metrics, f"{metric}.value"))) is not None:
                    self.summary.averages.setdefault(name, value)

    def _summarize(self, spec: _Eval, status: str) -> None:
        summary, dataset = self.summary, spec.dataset
        summary.system, summary.made_at = spec.model, spec.created.timestamp()
        summary.commit = spec.revision.commit if spec.revision else None
        summary.replicates = spec.config.epochs or 1
        summary.case_ids = [str(each) for each in dataset.sample_ids or ()]
        summary.size = dataset.samples
        if status != "success":
            summary.unfinished = f"Inspect's log has the status {status[:20]!r}."
        if summary.replicates > 1 and spec.config.epochs_reducer not in (None, ["mean"]):
            summary.notes.append("Epochs are averaged here, whatever reducer the task has.")


def _case(sample: _Sample, cluster: str | None) -> dict[str, Json]:
    # A solver may write to the metadata, and a case must be the same in every run.
    first = next((each.sample for each in sample.events if each.event == "sample_init"), None)
    metadata = first.get("metadata") if isinstance(first, dict) else sample.metadata
    given = sample.input
    if isinstance(given, list):  # each message has an id that is new in every run
        given = [_without_id(message) for message in given]
    if sample.choices:
        given = {"question": given, "choices": sample.choices}
    case = {"id": sample.id, "input": given, "expected": sample.target, "metadata": metadata}
    if cluster and isinstance(metadata, dict) and cluster in metadata:
        case["group_id"] = str(metadata[cluster])
    return {name: _resolved(each, sample.attachments) for name, each in case.items()}


def _without_id(message: Json) -> Json:
    if not isinstance(message, dict):
        return message
    return {key: each for key, each in message.items() if key not in ("id", "source")}


def _resolved(value: Json, attachments: dict[str, str]) -> Json:
    """Long texts and images are kept once, and referred to."""
    if isinstance(value, dict):
        return {key: _resolved(each, attachments) for key, each in value.items()}
    if isinstance(value, list):
        return [_resolved(each, attachments) for each in value]
    if isinstance(value, str) and value.startswith("attachment://"):
        return attachments.get(value.removeprefix("attachment://"), value)
    return value


def _completion(sample: _Sample) -> Json:
    older = pick({"choices": sample.output.choices or []}, "choices.0.message.content")
    text = sample.output.completion or (older if isinstance(older, str | list) else "")
    return _resolved(text, sample.attachments)


def _model_calls(events: list[_Event]) -> dict[str | None, list[_Event]]:
    """By the scorer that made them, or under None if they came before any scorer."""
    calls: dict[str | None, list[_Event]] = defaultdict(list)
    scorer = None
    for each in events:
        if each.event in ("span_begin", "step") and each.type == "scorer":
            scorer = str(each.name)
        elif each.event == "model":
            calls[scorer].append(each)
    return calls


def _solving_ms(events: list[_Event]) -> float | None:
    """The sample's own times include its scoring. Working time leaves out waiting for a turn."""
    span = next((each.id for each in events if each.type == "solvers"), None)
    times = [
        e.working_start for e in events if span and e.id == span and e.working_start is not None
    ]
    return 1000 * (times[1] - times[0]) if len(times) == 2 else None


def _usage(calls: list[_Tokens | None], model: str) -> Usage:
    if not (counted := [each for each in calls if each]):
        return Usage.reported(None, None, model or None)
    sent = sum(each.whole_input for each in counted)
    return Usage.reported(sent, sum(each.output_tokens for each in counted), model or None)


def _number(value: Json) -> float | None:
    """As Inspect reads a score, except that what it cannot read is missing and not 0."""
    if isinstance(value, str):
        value = _GRADES.get(value, _WORDS.get(value.lower(), value))
    with suppress(TypeError, ValueError, OverflowError):
        return number if math.isfinite(number := float(value)) else None
    return None


def _clusters(metrics: Json) -> Iterator[str]:
    if isinstance(metrics, dict):
        if isinstance(key := pick(metrics, "options.cluster"), str):
            yield key
        metrics = list(metrics.values())
    for each in metrics if isinstance(metrics, list) else ():
        yield from _clusters(each)
