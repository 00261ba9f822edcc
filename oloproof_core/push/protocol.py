"""The documents of a push, and the parts that it is cut into so that an upload can resume."""

from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import Annotated, Any, Literal, NotRequired

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, with_config
from typing_extensions import TypedDict

from oloproof_core.config.metrics import MetricSpec
from oloproof_core.config.policy import Policy, SlicePath
from oloproof_core.config.pricing import DefaultPrice, Price
from oloproof_core.config.settings import Name
from oloproof_core.datasets.rows import Spool
from oloproof_core.jsondata import Json, encode, parse
from oloproof_core.results import CacheReport, Checkout, Decision, Metric, Spending, Stop
from oloproof_core.store.run import EarlyStopping
from oloproof_core.vocabulary import Category, ReleaseAction

MAX_PART_BYTES = 64_000_000
MAX_PART_VALUES = 1_000_000
MAX_CALLS = 5_000_000
MAX_VERDICTS = 50_000_000  # deciding a run holds them all in memory, whether or not they were sent
_DEEPEST = 260

_STRICT = ConfigDict(extra="forbid", allow_inf_nan=False)

_PART_CHARS = 1_000_000


def _is_json(text: str) -> str:
    parse(text, _DEEPEST)
    return text


RunId = Annotated[str, Field(pattern=r"^run_[0-9a-f]{12}$")]
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]
Word = Annotated[str, Field(max_length=500, pattern=r"^[^\x00]*$")]
Prose = Annotated[str, Field(pattern=r"^[^\x00]*$")]
Encoded = Annotated[str, AfterValidator(_is_json)]
Whole = Annotated[int, Field(ge=0, lt=2**31)]
Time = Annotated[float, Field(ge=0, lt=2**33)]


@with_config(_STRICT)
class _Record(TypedDict):
    position: Whole
    withheld: NotRequired[list[Category]]


class CaseRecord(_Record):
    case_id: Word
    key: Digest
    digest: Digest
    group_id: NotRequired[Word]
    time_order: NotRequired[Prose]
    input: NotRequired[Encoded]
    expected: NotRequired[Encoded]
    meta: NotRequired[Encoded]


class _CallRecord(_Record):
    replicate: Whole
    digest: Digest
    input_tokens: NotRequired[Whole]
    output_tokens: NotRequired[Whole]
    model: NotRequired[Word]
    detail: NotRequired[Prose]


class ExecutionRecord(_CallRecord):
    status: Literal["OK", "ERROR", "TIMEOUT"]
    answered_at: Time
    attempts: Whole
    latency_ms: NotRequired[Time]
    ttft_ms: NotRequired[Time]
    cause: NotRequired[Word]
    output: NotRequired[Encoded]
    artifacts: NotRequired[Encoded]
    span_names: NotRequired[list[str]]


class JudgmentRecord(_CallRecord):
    criterion: Word
    judged_at: Time
    value: NotRequired[float]
    positive: NotRequired[bool]
    reason: NotRequired[Word]


class LabelRecord(_Record):
    criterion: Word
    value: float
    labelled_at: Time
    note: NotRequired[Prose]


class Wire(BaseModel):
    model_config = _STRICT


class Part(Wire):
    cases: list[CaseRecord] = []
    executions: list[ExecutionRecord] = []
    judgments: list[JudgmentRecord] = []


class ReportedResult(Wire):
    """The result where the run was made. The workspace shows it, but decides for itself."""

    release_action: ReleaseAction
    exit_code: Whole
    n_cases: Annotated[int, Field(ge=1, le=MAX_CALLS)]
    repeated_inputs: Whole
    cache: CacheReport
    spending: Spending
    decisions: list[Decision]
    metrics: list[Metric]
    slices: list[Metric]


class RunRecord(Wire):
    id: RunId
    project: Name
    started_at: Time
    finished_at: Time | None = None
    replicates: Annotated[int, Field(ge=1, le=1000)]
    system: Name
    declared_version: Word | None = None
    system_version: Digest
    nightly: bool
    min_slice_support: Whole
    slices: list[SlicePath]
    early_stopping: EarlyStopping | None = None
    pricing: list[Price]
    default_prices: list[DefaultPrice] | None = None
    policy: Policy
    criteria: Annotated[list[MetricSpec], Field(min_length=1, max_length=500)]
    declared_metrics: Annotated[list[MetricSpec], Field(max_length=500)]
    stop: Stop | None = None
    result: ReportedResult
    overrides: dict[Word, Any] | None = None
    git: Checkout | None = None
    config: dict[str, Any] | None = None
    withheld: list[Category]
    duplicates: list[tuple[Whole, Whole]] | None = None


class Manifest(Wire):
    """Names every part by its digest, so a signature on it covers them all."""

    format: Literal[1]
    run: RunRecord
    suite_parts: Annotated[list[Digest], Field(min_length=1)]
    evidence_parts: list[Digest]


class Closing(Wire):
    """The commit's body. Labels come after the run, so each push sends the latest ones here."""

    labels: list[LabelRecord]


class Wanted(Wire):
    """The workspace's answer to a manifest or a job request: the parts still to upload."""

    missing_parts: list[Digest]


def name_of(part: bytes) -> str:
    """A part's name is the digest of its bytes."""
    return sha256(part).hexdigest()[:40]


def cut(kind: str, records: Iterable[Json]) -> Iterator[bytes]:
    """Group records into JSON parts of about a megabyte each."""
    texts: list[str] = []
    size = 0
    for record in records:
        if size > _PART_CHARS:
            yield _joined(kind, texts)
            texts, size = [], 0
        texts.append(encode(record))
        size += len(texts[-1])
    if texts:
        yield _joined(kind, texts)


def _joined(kind: str, texts: list[str]) -> bytes:
    return f'{{"{kind}":[{",".join(texts)}]}}'.encode()


class Parts:
    """Parts by name, kept on disk until the workspace asks for them."""

    def __init__(self) -> None:
        self._spool = Spool()
        self._places: dict[str, int] = {}

    def add(self, parts: Iterable[bytes]) -> list[str]:
        added = {name_of(part): self._spool.put(part) for part in parts}
        self._places |= added
        return list(added)

    def __getitem__(self, name: str) -> bytes:
        return bytes(self._spool.get(self._places[name]))

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def close(self) -> None:
        self._spool.close()
