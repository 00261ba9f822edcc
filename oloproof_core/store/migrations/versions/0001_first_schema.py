"""The first schema."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _columns(kind: Any, *names: str, **options: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, **{"nullable": False, **options}) for name in names]


def upgrade() -> None:
    op.create_table("store", *_columns(sa.String, "id", primary_key=True))
    op.create_table(
        "suites",
        *_columns(sa.String, "digest", primary_key=True),
        *_columns(sa.Integer, "size", "repeated_inputs"),
        *_columns(sa.Boolean, "grouped", "time_ordered"),
    )
    op.create_table(
        "cases",
        *_columns(sa.String, "suite", primary_key=True),
        *_columns(sa.Integer, "position", primary_key=True),
        *_columns(sa.String, "case_id", "key", "digest"),
        *_columns(sa.String, "group_id", "time_order", nullable=True),
        *_columns(sa.String, "meta", "expected", "input"),
    )
    op.create_table(
        "runs",
        *_columns(sa.String, "id", primary_key=True),
        *_columns(sa.String, "project", "status", "completeness", "suite"),
        *_columns(sa.String, "system", "system_version"),
        *_columns(
            sa.String, "declared_version", "flow_run_id", "baseline_id", "digest", nullable=True
        ),
        *_columns(sa.Float, "started_at"),
        *_columns(sa.Float, "finished_at", nullable=True),
        *_columns(sa.Integer, "replicates", "min_slice_support"),
        *_columns(sa.Boolean, "nightly", "pinned", "pruned"),
        *_columns(sa.JSON, "criteria", "declared_metrics", "slices", "pricing", "policy", "cache"),
        *_columns(sa.JSON, "early_stopping", "stop", "result", nullable=True),
    )
    op.create_table(
        "executions",
        *_columns(sa.String, "run_id", primary_key=True),
        *_columns(sa.Integer, "position", "replicate", primary_key=True),
        *_columns(sa.String, "source_run_id", "digest", "status"),
        *_columns(sa.Integer, "source_position", "attempts"),
        *_columns(sa.Float, "answered_at"),
        *_columns(sa.Float, "latency_ms", nullable=True),
        *_columns(sa.Integer, "input_tokens", "output_tokens", nullable=True),
        *_columns(sa.String, "model", "cause", "detail", "output", "artifacts", nullable=True),
    )
    op.create_table(
        "cached_answers",
        *_columns(sa.String, "system_version", "case_key", primary_key=True),
        *_columns(sa.Integer, "replicate", primary_key=True),
        *_columns(sa.String, "run_id"),
        *_columns(sa.Integer, "position"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "judgments",
        *_columns(sa.String, "run_id", "criterion", primary_key=True),
        *_columns(sa.Integer, "position", "replicate", primary_key=True),
        *_columns(sa.Float, "value", nullable=True),
        *_columns(sa.Boolean, "positive", nullable=True),
        *_columns(sa.Float, "judged_at"),
        *_columns(sa.String, "digest"),
        *_columns(sa.Integer, "input_tokens", "output_tokens", nullable=True),
        *_columns(sa.String, "model", "reason", "cache_key", "detail", nullable=True),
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
        *_columns(sa.String, "run_id", primary_key=True),
        *_columns(sa.Integer, "system_calls", "judge_calls", "unpriced_calls"),
        *_columns(sa.BigInteger, "input_tokens", "output_tokens"),
        *_columns(sa.Float, "usd"),
    )
    op.create_table(
        "samples",
        *_columns(sa.String, "id", primary_key=True),
        *_columns(sa.String, "project", "criterion", "suite", "answers", "run_id", "version"),
        *_columns(sa.Integer, "seed"),
        *_columns(sa.Float, "weight"),
    )
    op.create_table(
        "labels",
        *_columns(sa.String, "sample_id", primary_key=True),
        *_columns(sa.Integer, "position", primary_key=True),
        *_columns(sa.Float, "value", "labelled_at"),
        *_columns(sa.String, "note", nullable=True),
    )
    op.create_table(
        "standings",
        *_columns(sa.String, "project", "criterion", "version", primary_key=True),
        *_columns(sa.Boolean, "retired"),
        *_columns(sa.Float, "validated_at", nullable=True),
        *_columns(sa.JSON, "models", "pairs"),
    )
