"""The engine as Prefect tasks and flows."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# Prefect reads these when it is imported, and the processes that we start inherit them.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
os.environ.setdefault("PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY", "false")

if TYPE_CHECKING:
    from oloproof_flows.evaluation import compare, evaluate, nightly, regate
    from oloproof_flows.opening import open_run
    from oloproof_flows.states import Blocked, final_state
    from oloproof_flows.tasks import execute, gate, judge, metrics, push, reuse

__all__ = [
    "Blocked",
    "compare",
    "evaluate",
    "execute",
    "final_state",
    "gate",
    "judge",
    "metrics",
    "nightly",
    "open_run",
    "push",
    "regate",
    "reuse",
]

# Lazy, so that a command that needs no Prefect does not import it.
_HOMES = ("states", "tasks", "opening", "evaluation")


def __getattr__(name: str) -> Any:
    for home in _HOMES if name in __all__ else ():
        if hasattr(module := import_module(f"{__name__}.{home}"), name):
            return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
