"""The names that a project's things have in Prefect."""

import re

GATE_ALLOWED = "oloproof.gate.allowed"
GATE_BLOCKED = "oloproof.gate.blocked"
RUN_PARTIAL = "oloproof.run.partial"
DRIFT = "oloproof.drift.detected"
PUSH_FAILED = "oloproof.push.failed"
VERDICT = "The verdict that `oloproof trigger` reads."


def slug(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-") or "oloproof"


def on_demand_deployment(project: str) -> str:
    return f"evaluate/{slug(project)}-on-demand"


def project_tag(project: str) -> str:
    return f"oloproof-{slug(project)}"
