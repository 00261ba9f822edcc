"""`oloproof gate`."""

import os
from contextlib import AbstractContextManager

from oloproof_flows.cli import options
from oloproof_flows.cli.output import Outputs, reserve_stdout, say_which_run
lazy from oloproof_core.engine.regate import run_to_gate
lazy from oloproof_core.engine.staleness import require_current
lazy from oloproof_core.gate.result import decide
lazy from oloproof_core.results import Result
lazy from oloproof_core.store.run import Run


def gate(
    run: options.RunName = "latest",
    config: options.Config = options.DEFAULT_CONFIG,
    policy: options.Policy = None,
    system_version: options.OfVersion = None,
    as_json: options.AsJson = False,
    summary: options.Summary = None,
    junit: options.Junit = None,
) -> None:
    """Decide a stored run under today's policy, and exit on the decision."""

    def decide() -> Result:
        with gated_run(run, None, config, policy, system_version) as stored:
            return decide_stored_run(stored, run, config, system_version)

    Outputs(as_json, summary, junit).conclude(decide)


def decide_stored_run(run: Run, name: str, config: str, version: str | None = None) -> Result:
    """Decide a stored run again. If it passes, check that it still matches the project's files."""
    result = decide(run)
    say_which_run(run.row)
    if result.allowed:
        reserve_stdout()
        require_current(run, name, config, version)
    return result


def gated_run(
    run: str, baseline: str | None, config: str, policy: str | None, version: str | None = None
) -> AbstractContextManager[Run]:
    """Open a stored run under the current policy."""
    # No case is run here, so skip the BLAS threads and Pydantic plug-ins that slow imports.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    return run_to_gate(run, config, policy, baseline, version)
