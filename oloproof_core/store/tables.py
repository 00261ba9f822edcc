"""The schema. Any change here needs a migration, and a test fails until it has one.

Large columns come last, so that SQLite can read the small ones without touching them.
"""

from typing import Any

from sqlalchemy import JSON, BigInteger, Index, MetaData, Table, text
from sqlmodel import Field, SQLModel

REVISION = "0006"

metadata = MetaData()

_HAS_CACHE_KEY = text("cache_key IS NOT NULL")
_BY_CACHE_KEY = Index("ix_judgments_cache_key", "cache_key", sqlite_where=_HAS_CACHE_KEY)


def add_postgresql_options() -> None:
    """Naming one imports PostgreSQL's dialect, which a SQLite store should not wait for."""
    _BY_CACHE_KEY.dialect_kwargs["postgresql_where"] = _HAS_CACHE_KEY


class _Row(SQLModel):
    metadata = metadata  # apart from any SQLModel tables in the user's own code


class StoreRow(_Row, table=True):
    __tablename__ = "store"

    id: str = Field(primary_key=True)
    secret: str  # keys the digests that a push sends


class SuiteRow(_Row, table=True):
    """Written after its cases, so a suite that is here is whole."""

    __tablename__ = "suites"

    digest: str = Field(primary_key=True)
    size: int
    repeated_inputs: int
    grouped: bool
    time_ordered: bool
    # For each case with the input of an earlier one: its position, and the first's.
    duplicates: list[Any] | None = Field(default=None, sa_type=JSON)


class CaseRow(_Row, table=True):
    __tablename__ = "cases"

    suite: str = Field(primary_key=True)
    position: int = Field(primary_key=True)
    case_id: str
    key: str
    digest: str
    group_id: str | None
    time_order: str | None
    meta: str
    expected: str
    input: str


class RunRow(_Row, table=True):
    __tablename__ = "runs"
    __table_args__ = (Index("ix_runs_started", "project", "started_at"),)

    id: str = Field(primary_key=True)
    project: str
    started_at: float
    finished_at: float | None = None
    status: str
    completeness: str
    suite: str
    replicates: int
    system: str
    declared_version: str | None
    system_version: str
    flow_run_id: str | None = None
    baseline_id: str | None = None
    nightly: bool = False
    pinned: bool = False  # as the project's baseline
    pruned: bool = False  # hidden, but kept because it is another run's baseline
    pushed: bool = False
    min_slice_support: int
    digest: str | None = None  # of the result
    seal: str | None = None  # a runner's proof that the evidence is unchanged since the run
    withheld: list[str] = Field(default_factory=list, sa_type=JSON)  # egress categories
    config: dict[str, Any] | None = Field(default=None, sa_type=JSON)
    criteria: list[Any] = Field(sa_type=JSON)
    declared_metrics: list[Any] = Field(sa_type=JSON)
    slices: list[str] = Field(sa_type=JSON)
    early_stopping: dict[str, Any] | None = Field(default=None, sa_type=JSON)
    pricing: list[Any] = Field(sa_type=JSON)
    default_prices: list[Any] | None = Field(default=None, sa_type=JSON)  # set when it ends
    policy: dict[str, Any] = Field(sa_type=JSON)
    cache: dict[str, Any] = Field(sa_type=JSON)
    stop: dict[str, Any] | None = Field(default=None, sa_type=JSON)
    result: dict[str, Any] | None = Field(default=None, sa_type=JSON)
    files: str | None = None  # a digest of the project's files when it began
    resume_command: str | None = None
    receipt: dict[str, Any] | None = Field(default=None, sa_type=JSON)  # of its last push
    experiment: str | None = None  # an `Experiment`, if it decides no release
    overrides: dict[str, Any] | None = Field(default=None, sa_type=JSON)  # without secrets
    figures: dict[str, Any] | None = Field(default=None, sa_type=JSON)  # for a list of runs
    rejudged_id: str | None = None  # a copy of its baseline, which its own evaluators have judged
    rejudged_from: str | None = None  # if it is such a copy, the run that it is of
    git: dict[str, Any] | None = Field(default=None, sa_type=JSON)  # a `Checkout`


class SweepRow(_Row, table=True):
    __tablename__ = "sweeps"

    id: str = Field(primary_key=True)
    project: str
    started_at: float
    result: dict[str, Any] = Field(sa_type=JSON)


class ExecutionRow(_Row, table=True):
    """One call's outcome, never changed. A reused answer's content is in its source row."""

    __tablename__ = "executions"

    run_id: str = Field(primary_key=True)
    position: int = Field(primary_key=True)
    replicate: int = Field(primary_key=True)
    source_run_id: str
    source_position: int
    digest: str
    status: str
    answered_at: float
    attempts: int
    latency_ms: float | None
    ttft_ms: float | None
    input_tokens: int | None
    output_tokens: int | None
    model: str | None
    cause: str | None
    detail: str | None
    output: str | None
    artifacts: str | None


class CachedAnswerRow(_Row, table=True):
    """Points to an answer or an error that may be reused. Deleting one loses no evidence."""

    __tablename__ = "cached_answers"
    __table_args__ = ({"sqlite_with_rowid": False},)

    system_version: str = Field(primary_key=True)
    case_key: str = Field(primary_key=True)
    replicate: int = Field(primary_key=True)
    run_id: str
    position: int


class JudgmentRow(_Row, table=True):
    __tablename__ = "judgments"
    __table_args__ = (
        _BY_CACHE_KEY,
        {"sqlite_with_rowid": False},
    )

    run_id: str = Field(primary_key=True)
    criterion: str = Field(primary_key=True)
    position: int = Field(primary_key=True)
    replicate: int = Field(primary_key=True)
    value: float | None
    positive: bool | None
    reason: str | None
    digest: str
    cache_key: str | None  # set if another run may reuse this verdict
    judged_at: float
    input_tokens: int | None
    output_tokens: int | None
    model: str | None
    detail: str | None


class SpendingRow(_Row, table=True):
    __tablename__ = "spending"

    run_id: str = Field(primary_key=True)
    system_calls: int
    judge_calls: int
    input_tokens: int = Field(sa_type=BigInteger)
    output_tokens: int = Field(sa_type=BigInteger)
    usd: float
    unpriced_calls: int


class SampleRow(_Row, table=True):
    """A blind random sample of one set of answers, to be labelled for one criterion."""

    __tablename__ = "samples"

    id: str = Field(primary_key=True)
    project: str
    criterion: str
    suite: str
    answers: str  # their fingerprint
    run_id: str
    seed: int
    version: str  # of the evaluator when it was drawn
    weight: float  # the evaluator's weight in the corrected rate, fixed before labelling


class LabelRow(_Row, table=True):
    __tablename__ = "labels"

    sample_id: str = Field(primary_key=True)
    position: int = Field(primary_key=True)
    value: float
    labelled_at: float
    note: str | None


class EvaluatorStateRow(_Row, table=True):
    """Whether one version of an evaluator has been retired."""

    __tablename__ = "standings"

    project: str = Field(primary_key=True)
    criterion: str = Field(primary_key=True)
    version: str = Field(primary_key=True)
    retired: bool = False


class ValidationRow(_Row, table=True):
    """One version of an evaluator, set against a sample's labels or a file of known-bad answers."""

    __tablename__ = "validations"

    project: str = Field(primary_key=True)
    criterion: str = Field(primary_key=True)
    version: str = Field(primary_key=True)
    source: str = Field(primary_key=True)  # the sample's id, or a digest of the file's answers
    models: str = Field(primary_key=True)  # that served the verdicts, one a line
    is_sample: bool
    run_id: str | None = None  # whose verdicts they are
    pairs: list[Any] = Field(sa_type=JSON)  # of a label (None if skipped) and a verdict, in [0, 1]
    answers: list[str] | None = Field(default=None, sa_type=JSON)  # if known-bad: a digest of each


class SeenRecordRow(_Row, table=True):
    """A log record that a monitor run counted. It outlives the run, so pruning repeats nothing."""

    __tablename__ = "seen_records"
    __table_args__ = ({"sqlite_with_rowid": False},)

    key: int = Field(
        primary_key=True, sa_type=BigInteger, sa_column_kwargs={"autoincrement": False}
    )
    run_id: str


STORE: Table = metadata.tables["store"]
SUITES: Table = metadata.tables["suites"]
CASES: Table = metadata.tables["cases"]
RUNS: Table = metadata.tables["runs"]
SWEEPS: Table = metadata.tables["sweeps"]
EXECUTIONS: Table = metadata.tables["executions"]
CACHED_ANSWERS: Table = metadata.tables["cached_answers"]
JUDGMENTS: Table = metadata.tables["judgments"]
SPENDING: Table = metadata.tables["spending"]
SAMPLES: Table = metadata.tables["samples"]
LABELS: Table = metadata.tables["labels"]
EVALUATOR_STATES: Table = metadata.tables["standings"]
VALIDATIONS: Table = metadata.tables["validations"]
SEEN_RECORDS: Table = metadata.tables["seen_records"]
