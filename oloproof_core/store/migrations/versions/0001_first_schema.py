"""The first schema."""

import sqlalchemy as sa
from alembic import op

from oloproof_core.store.migrating import columns, keep_no_statistics

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "store", *columns(sa.String, "id", primary_key=True), *columns(sa.String, "secret")
    )
    op.create_table(
        "suites",
        *columns(sa.String, "digest", primary_key=True),
        *columns(sa.Integer, "size", "repeated_inputs"),
        *columns(sa.Boolean, "grouped", "time_ordered"),
    )
    op.create_table(
        "cases",
        *columns(sa.String, "suite", primary_key=True),
        *columns(sa.Integer, "position", primary_key=True),
        *columns(sa.String, "case_id", "key", "digest"),
        *columns(sa.String, "group_id", "time_order", nullable=True),
        *columns(sa.String, "meta", "expected", "input"),
    )
    op.create_table(
        "runs",
        *columns(sa.String, "id", primary_key=True),
        *columns(sa.String, "project", "status", "completeness", "suite"),
        *columns(sa.String, "system", "system_version"),
        *columns(
            sa.String, "declared_version", "flow_run_id", "baseline_id", "digest", nullable=True
        ),
        *columns(sa.Float, "started_at"),
        *columns(sa.Float, "finished_at", nullable=True),
        *columns(sa.Integer, "replicates", "min_slice_support"),
        *columns(sa.Boolean, "nightly", "pinned", "pruned", "pushed"),
        *columns(sa.JSON, "criteria", "declared_metrics", "slices", "pricing", "policy", "cache"),
        *columns(sa.JSON, "early_stopping", "stop", "result", "config", nullable=True),
        *columns(sa.String, "seal", nullable=True),
        *columns(sa.JSON, "withheld"),
    )
    op.create_table(
        "executions",
        *columns(sa.String, "run_id", primary_key=True),
        *columns(sa.Integer, "position", "replicate", primary_key=True),
        *columns(sa.String, "source_run_id", "digest", "status"),
        *columns(sa.Integer, "source_position", "attempts"),
        *columns(sa.Float, "answered_at"),
        *columns(sa.Float, "latency_ms", nullable=True),
        *columns(sa.Integer, "input_tokens", "output_tokens", nullable=True),
        *columns(sa.String, "model", "cause", "detail", "output", "artifacts", nullable=True),
    )
    op.create_table(
        "cached_answers",
        *columns(sa.String, "system_version", "case_key", primary_key=True),
        *columns(sa.Integer, "replicate", primary_key=True),
        *columns(sa.String, "run_id"),
        *columns(sa.Integer, "position"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "judgments",
        *columns(sa.String, "run_id", "criterion", primary_key=True),
        *columns(sa.Integer, "position", "replicate", primary_key=True),
        *columns(sa.Float, "value", nullable=True),
        *columns(sa.Boolean, "positive", nullable=True),
        *columns(sa.Float, "judged_at"),
        *columns(sa.String, "digest"),
        *columns(sa.Integer, "input_tokens", "output_tokens", nullable=True),
        *columns(sa.String, "model", "reason", "cache_key", "detail", nullable=True),
        sqlite_with_rowid=False,
    )
    reusable = sa.text("cache_key IS NOT NULL")
    op.create_index(
        "ix_judgments_cache_key",
        "judgments",
        ["cache_key"],
        sqlite_where=reusable,
        postgresql_where=reusable,
    )
    op.create_table(
        "spending",
        *columns(sa.String, "run_id", primary_key=True),
        *columns(sa.Integer, "system_calls", "judge_calls", "unpriced_calls"),
        *columns(sa.BigInteger, "input_tokens", "output_tokens"),
        *columns(sa.Float, "usd"),
    )
    op.create_table(
        "samples",
        *columns(sa.String, "id", primary_key=True),
        *columns(sa.String, "project", "criterion", "suite", "answers", "run_id", "version"),
        *columns(sa.Integer, "seed"),
        *columns(sa.Float, "weight"),
    )
    op.create_table(
        "labels",
        *columns(sa.String, "sample_id", primary_key=True),
        *columns(sa.Integer, "position", primary_key=True),
        *columns(sa.Float, "value", "labelled_at"),
        *columns(sa.String, "note", nullable=True),
    )
    op.create_table(
        "standings",
        *columns(sa.String, "project", "criterion", "version", primary_key=True),
        *columns(sa.Boolean, "retired"),
        *columns(sa.Float, "validated_at", nullable=True),
        *columns(sa.JSON, "models", "pairs"),
    )
    keep_no_statistics(op.get_bind(), "cases", "executions", "judgments", "cached_answers")
