"""The first schema."""

from alembic import op
from sqlalchemy import JSON, Boolean, Float, Integer, LargeBinary, String

from oloproof_core.store.migrating import columns

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "accounts",
        *columns(String, "email", primary_key=True),
        *columns(String, "role"),
        *columns(String, "password_hash", nullable=True),
    )
    op.create_table(
        "tokens",
        *columns(String, "digest", primary_key=True),
        *columns(String, "kind", "email", "role", "name"),
        *columns(Float, "created_at"),
        *columns(Float, "expires_at", nullable=True),
    )
    op.create_table(
        "device_requests",
        *columns(String, "digest", primary_key=True),
        *columns(String, "user_code"),
        *columns(Float, "expires_at", "polled_at"),
        *columns(String, "approved_by", nullable=True),
        *columns(Boolean, "denied"),
    )
    op.create_table(
        "projects",
        *columns(String, "id", primary_key=True),
        *columns(String, "name", "collect_url"),
        *columns(Integer, "revision"),
        *columns(Boolean, "requires_runner"),
        *columns(JSON, "policy", nullable=True),
    )
    op.create_table(
        "runners",
        *columns(String, "public_key", primary_key=True),
        *columns(String, "name", "registered_by"),
    )
    op.create_table(
        "arrivals",
        *columns(String, "run_id", primary_key=True),
        *columns(String, "project", "sent_by"),
        *columns(Boolean, "is_managed"),
        *columns(String, "signed_with", "manifest", nullable=True),
        *columns(Integer, "decided_at_revision", nullable=True),
        *columns(JSON, "local_labels", "first_cases"),
    )
    op.create_table("received_parts", *columns(String, "owner", "digest", primary_key=True))
    op.create_table(
        "review_items",
        *columns(String, "sample_id", primary_key=True),
        *columns(Integer, "number", primary_key=True),
        *columns(Integer, "position"),
        *columns(String, "reviewer", nullable=True),
        *columns(Float, "value", nullable=True),
    )
    op.create_table("worker_keys", *columns(String, "public_key", primary_key=True))
    op.create_table(
        "credentials",
        *columns(String, "name", primary_key=True),
        *columns(JSON, "hosts"),
        *columns(String, "sealed"),
    )
    op.create_table(
        "uploads",
        *columns(String, "digest", primary_key=True),
        *columns(Float, "received_at"),
        *columns(LargeBinary, "body"),
    )
    op.create_table(
        "jobs",
        *columns(String, "id", primary_key=True),
        *columns(String, "project", "started_by", "fingerprint", "state"),
        *columns(Float, "created_at"),
        *columns(Boolean, "policy_is_pinned", "cancel_asked"),
        *columns(String, "flow_run_id", "error", nullable=True),
        *columns(Integer, "exit_code", nullable=True),
        *columns(JSON, "order"),
        *columns(JSON, "result", nullable=True),
    )
