"""The engine as Prefect tasks and flows."""

import os

# Lazy, so that a command that needs no Prefect does not import it.
lazy from oloproof_core.engine.runner import next_shards
lazy from oloproof_flows.evaluation import compare, evaluate, nightly, regate
lazy from oloproof_flows.monitoring import monitor
lazy from oloproof_flows.opening import open_run
lazy from oloproof_flows.states import Blocked, final_state
lazy from oloproof_flows.sweeping import sweep
lazy from oloproof_flows.tasks import execute, gate, judge, metrics, push, reuse

# Prefect reads these when it is imported, and the processes that we start inherit them.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
os.environ.setdefault("PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY", "false")

# Prefect's client would otherwise send a local server's login and secrets to a proxy.
_direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
if _direct != "*" and any(name.lower().endswith("_proxy") for name in os.environ):
    os.environ["no_proxy"] = ",".join(filter(None, [_direct, "localhost,127.0.0.1,::1"]))

__all__ = [
    "Blocked",
    "compare",
    "evaluate",
    "execute",
    "final_state",
    "gate",
    "judge",
    "metrics",
    "monitor",
    "next_shards",
    "nightly",
    "open_run",
    "push",
    "regate",
    "reuse",
    "sweep",
]
