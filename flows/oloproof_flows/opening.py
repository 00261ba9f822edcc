"""Opening a run from inside a flow."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

from prefect.runtime import deployment, flow_run

from oloproof_core.engine import lifecycle, runner
from oloproof_core.engine.context import RunContext
from oloproof_core.engine.hooks import Hooks, Watcher, local_hooks
from oloproof_core.engine.options import RunOptions
from oloproof_core.reports.view import in_one_line
from oloproof_core.store.lookup import CONFIG_FILE
from oloproof_core.vocabulary import CacheMode
from oloproof_flows.artifacts import publish
from oloproof_flows.deployments.trigger import callers_checkout, require_expected
from oloproof_flows.progress import ProgressReporter
from oloproof_flows.secrets import from_secret_block, guarded
from oloproof_flows.states import Blocked


def open_run(
    config: str = CONFIG_FILE,
    policy: str | None = None,
    *,
    system_version: str | None = None,
    cache: CacheMode | str | None = None,
    max_runtime_s: float | None = None,
    baseline: str | None = None,
    nightly: bool = False,
    push: bool = False,
    overrides: Mapping[str, Any] | None = None,
) -> AbstractContextManager[RunContext]:
    """Open a run for the tasks to work on. However the `with` block ends, the run ends with it.

    Leaving the block publishes the result as an artifact. A run that has not been gated is gated
    first, and an allowed one that was opened with `push` is pushed if it has not been.

    Args:
        config: The path of the project file.
        policy: The path of the release policy; by default release.yaml beside the project file.
        system_version: The build under test, in place of the version in the project file.
        cache: `verify`, `trust` or `refresh`; by default as the project file says.
        max_runtime_s: Stop after this many seconds, with a partial run.
        baseline: A run to compare with: an id, `latest`, `latest~N` or `auto`.
        nightly: Count the run in the series that the trend and the drift alarm follow.
        push: The flow will call the `push` task.
        overrides: Other values for settings of the project, by dotted path.

    Raises:
        ConfigError: A file or an option is wrong. No call has been made.
        Blocked: The block was left without `gate` or `push`, and the release is blocked.
    """
    options = RunOptions(
        config=config,
        policy=policy,
        system_version=system_version,
        cache=cache,
        max_runtime_s=max_runtime_s,
        baseline=baseline,
        nightly=nightly,
        push=push,
        overrides=overrides or {},
        checkout=callers_checkout(),
    )
    require_expected(config)
    keep_store_between_runs(config)
    return open_in_flow(_resumable(options), flow_hooks(options))


def flow_hooks(options: RunOptions, *watchers: Watcher) -> Hooks:
    return local_hooks(options.push, *watchers, secrets=from_secret_block)


@contextmanager
def open_in_flow(options: RunOptions, hooks: Hooks) -> Iterator[RunContext]:
    """The run, with its progress, its cancel and its result tied to the current flow run."""
    opening = lifecycle.open_run(options.replace(flow_run_id=flow_run.id), hooks)
    with ProgressReporter.started() as reporter, ExitStack() as stack:
        run = guarded(lambda: stack.enter_context(opening), egress=())
        try:
            with reporter.following(run):
                yield run
                _finish_what_was_left_out(run)
        finally:
            if run.result is not None:
                publish(run.result.for_egress(run.egress))


def _finish_what_was_left_out(run: RunContext) -> None:
    """A flow that left out `gate` or `push` must not end as Completed on a blocked release."""
    result = None
    if run.result is None:
        run.stages.wait_for_all()
        result = guarded(lambda: lifecycle.finalize(run, runner.metrics(run)), run.egress)
    is_allowed_here = run.decided is not None and run.decided.allowed
    with run.pushing:  # a submitted push may still be under way
        is_due = run.needs_push and not (run.has_tried_to_push or run.was_interrupted)
        if is_allowed_here and is_due:
            result = guarded(lambda: runner.push(run), run.egress)
    if result is not None and not result.allowed:
        raise Blocked(in_one_line(result), result)


def _resumable(options: RunOptions) -> RunOptions:
    """A deployment's run is resumed on its worker, which has the store."""
    if not deployment.id:
        return options
    if flow_run.flow_name == "evaluate" and not options.overrides:
        return options.replace(command=("trigger", f"evaluate/{deployment.name}"))
    return options.replace(resume_with=f"prefect flow-run retry {flow_run.id}")


def keep_store_between_runs(config: str) -> None:
    """A worker that pulls the project puts it in a folder that it deletes afterwards."""
    scratch = Path(tempfile.gettempdir()).resolve()
    is_scratch = any(
        folder.parent == scratch and (folder.match("tmp*prefect") or folder.match("runner_storage"))
        for folder in Path(config).resolve().parents
    )
    if deployment.id and is_scratch:
        os.environ.setdefault("OLOPROOF_HOME", str(Path.home() / ".local/share/oloproof"))
