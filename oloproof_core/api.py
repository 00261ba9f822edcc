"""Evaluating from Python: a script, a test or a notebook."""

import asyncio
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from oloproof_core.calls.threads import in_background
from oloproof_core.calls.user_code import callers_loop
from oloproof_core.config.source import Given
from oloproof_core.engine.context import CANCELLED, RunContext
from oloproof_core.engine.hooks import local_hooks
from oloproof_core.engine.lifecycle import open_run
from oloproof_core.engine.options import RunOptions
from oloproof_core.engine.prefer import judge_pairs
from oloproof_core.engine.regate import run_to_gate
from oloproof_core.engine.rejudge import with_baseline_rejudged
from oloproof_core.engine.runner import run_stages
from oloproof_core.engine.staleness import require_current
from oloproof_core.engine.subset import Subset
from oloproof_core.engine.trying import try_subset
from oloproof_core.gate.preference import Preference
from oloproof_core.gate.result import decide
from oloproof_core.monitoring.outcome import Monitored
from oloproof_core.reports.added import Added
from oloproof_core.reports.cases import with_rows
from oloproof_core.reports.terminal import as_plain_text
from oloproof_core.reports.tries import Tried
from oloproof_core.results import Result, Sweep
from oloproof_core.store.lookup import CONFIG_FILE
from oloproof_core.vocabulary import CacheMode, Experiment
lazy from oloproof_core.engine.regressions import add_from_run
lazy from oloproof_core.engine.sweep import run_sweep
lazy from oloproof_core.importers.results import ImportOptions, import_run
lazy from oloproof_core.monitoring.monitor import run_monitor


class Interrupted(KeyboardInterrupt):
    """A signal ended the run. `result` is what it came to."""

    def __init__(self, result: Result) -> None:
        super().__init__(f"{result.run_id} was cancelled; its finished cases are kept.")
        self.result = result


def evaluate(
    config: Given = CONFIG_FILE,
    policy: Given | None = None,
    *,
    system_version: str | None = None,
    cache: CacheMode | str | None = None,
    max_runtime_s: float | None = None,
    baseline: str | None = None,
    push: bool = False,
    overrides: Mapping[str, Any] | None = None,
) -> Result:
    """Run the suite, judge the answers and gate the release, in this process.

    Args:
        config: The path of the project file, or a mapping with the same settings.
        policy: The path of the release policy, or a mapping. By default, release.yaml beside the
            project file.
        system_version: The build under test, in place of the version in the project file.
        cache: `verify` reuses stored answers after asking some again, `trust` reuses them with no
            call, and `refresh` executes everything. By default, as the project file says.
        max_runtime_s: Stop after this many seconds, with a partial run.
        baseline: A run to compare with: an id, `latest`, `latest~N` or `auto`.
        push: Afterwards, send the run to the team's workspace.
        overrides: Other values for settings of the project, by dotted path, such as
            `{"system.chat.model": "large"}`. The suite and how it is judged cannot be overridden.

    Returns:
        The result, which is true only if the release is allowed. Whatever goes wrong after the
        first call is in the result, and blocks the release.

    Raises:
        ConfigError: A file or an option is wrong. No call has been made.
        OloproofError: The store cannot be read or written.
        KeyboardInterrupt: A signal ended the run. Its finished cases are kept.
    """
    options = RunOptions(
        config=config,
        policy=policy,
        system_version=system_version,
        cache=cache,
        max_runtime_s=max_runtime_s,
        baseline=baseline,
        push=push,
        overrides=overrides or {},
    )
    with open_run(options, local_hooks(push)) as run:
        result = run_stages(run)
    if run.was_interrupted:
        raise Interrupted(result)
    return result


async def evaluate_async(
    config: Given = CONFIG_FILE,
    policy: Given | None = None,
    *,
    system_version: str | None = None,
    cache: CacheMode | str | None = None,
    max_runtime_s: float | None = None,
    baseline: str | None = None,
    push: bool = False,
    overrides: Mapping[str, Any] | None = None,
) -> Result:
    """`evaluate` without blocking the event loop, with the same arguments, result and errors.

    Async systems and evaluators run on the caller's loop. Cancelling it leaves a partial run.
    """
    options = RunOptions(
        config=config,
        policy=policy,
        system_version=system_version,
        cache=cache,
        max_runtime_s=max_runtime_s,
        baseline=baseline,
        push=push,
        overrides=overrides or {},
    )
    loop = asyncio.get_running_loop()
    opened: Future[RunContext] = Future()

    def work() -> Result:
        callers_loop.set(loop)
        with open_run(options, local_hooks(push)) as run:
            opened.set_result(run)
            return run_stages(run)

    finished = asyncio.wrap_future(in_background(work))
    try:
        return await asyncio.shield(finished)
    except asyncio.CancelledError:
        opened.add_done_callback(lambda run: run.result().stop(CANCELLED))
        await asyncio.wait([finished])
        raise


def sweep(
    config: Given = CONFIG_FILE,
    policy: Given | None = None,
    *,
    by: str | None = None,
    exhaustive: bool = False,
    overrides: Mapping[str, Any] | None = None,
    cache: CacheMode | str = CacheMode.TRUST,
    max_runtime_s: float | None = None,
) -> Sweep:
    """Run each variant of the project's `matrix`, and rank them. It decides no release.

    Args:
        config: The path of the project file, or a mapping with the same settings.
        policy: The release policy, whose rules are shown for each variant. By default,
            release.yaml beside the project file, if it exists.
        by: The metric to rank by. By default, that of the first rule or else the first evaluator.
        exhaustive: Run every case on every variant, even one that is shown to be worse.
        overrides: Other values for settings of the project, by dotted path. A path of the matrix
            is then not varied.
        cache: `trust` reuses stored answers with no call, and `refresh` asks again.
        max_runtime_s: Stop after this many seconds.

    Returns:
        The variants, best first. If the sweep was cut short, by a signal too, its `exit_code` is 5.

    Raises:
        ConfigError: A file, an option or a variant is wrong. No call has been made.
    """
    options = RunOptions(
        config=config,
        policy=policy,
        overrides=overrides or {},
        cache=cache,
        max_runtime_s=max_runtime_s,
        experiment=Experiment.SWEEP,
    )
    return run_sweep(options, local_hooks(False), by, exhaustive)


def monitor(config: Given = CONFIG_FILE, *, max_runtime_s: float | None = None) -> Monitored:
    """Judge a random sample of the new production logs, as `oloproof monitor` does.

    Args:
        config: The path of the project file, or a mapping with the same settings.
        max_runtime_s: Stop judging after this many seconds.

    Returns:
        What was found, which is true only if there were new records and they passed.

    Raises:
        ConfigError: A setting or a log is wrong. No record has been counted.
    """
    return run_monitor(RunOptions(config=config, max_runtime_s=max_runtime_s), local_hooks(False))


def try_cases(
    config: Given = CONFIG_FILE,
    *,
    limit: int | None = None,
    cases: str | Iterable[str] | None = None,
    where: Mapping[str, Any] | None = None,
    failed: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    cache: CacheMode | str | None = None,
    system_version: str | None = None,
    max_runtime_s: float | None = None,
) -> Tried:
    """Run some cases and judge their answers, as `oloproof try` does. It decides nothing.

    It takes the cases that meet all of `cases`, `where` and `failed`, up to `limit`. With none
    of the four, it takes 10.

    Args:
        config: The path of the project file, or a mapping with the same settings.
        limit: The most cases to take.
        cases: The ids of the cases to take.
        where: Conditions like an evaluator's `where`, such as `{"metadata.tag": "money"}`.
        failed: Take the failures of this run or try: an id, `latest` or `latest~N`.
        overrides: Other values for settings of the project, by dotted path.
        cache: `trust` reuses stored answers with no call, and `refresh` asks again.
        system_version: The build under test, in place of the version in the project file.
        max_runtime_s: Stop after this many seconds.

    Returns:
        Each case with its answer and verdicts, and a tally.

    Raises:
        ConfigError: A file or an option is wrong, or no case is selected. No call has been made.
        OloproofError: The store cannot be read or written.
        KeyboardInterrupt: A signal ended the try. Its finished cases are kept.
    """
    options = RunOptions.for_a_try(
        config=config,
        overrides=overrides or {},
        cache=cache,
        system_version=system_version,
        max_runtime_s=max_runtime_s,
    )
    named = [cases] if isinstance(cases, str) else cases
    subset = Subset(limit, None if named is None else frozenset(map(str, named)), where or {})
    tried = try_subset(options, subset, failed)
    if tried.stop == CANCELLED:
        raise KeyboardInterrupt
    return tried


def compare(
    candidate: str, baseline: str, config: Given = CONFIG_FILE, policy: Given | None = None
) -> Result:
    """Gate one stored run against another. The system is not called.

    If other evaluators judged the baseline, and the project's are still the candidate's, they judge
    the baseline's stored answers again.

    Args:
        candidate: The run to gate: an id, a unique part of one, `latest` or `latest~N`.
        baseline: The run to compare it with, named in the same way or as `auto`.
        config: The path of the project file, or a mapping with the same settings.
        policy: The path of the release policy, or a mapping. By default, release.yaml beside the
            project file.

    Returns:
        The candidate's result under this policy, with the differences in `comparison`.

    Raises:
        ConfigError: There is no such run, a file is wrong, or the project has changed since the
            run that `latest` names.
    """
    with run_to_gate(candidate, config, policy, baseline) as run:
        result = decide(with_baseline_rejudged(run, config))
        if result.allowed:
            require_current(run, candidate, config)
        return with_rows(result, run.store)


def import_results(
    tool: Literal["inspect", "promptfoo", "deepeval", "scores"],
    path: str | PathLike[str],
    config: Given = CONFIG_FILE,
    policy: Given | None = None,
    *,
    baseline: str | None = None,
    system_version: str | None = None,
    cases: int | None = None,
    exact: Iterable[str] | None = None,
    ranges: Mapping[str, tuple[float, float]] | None = None,
    lower_is_better: Iterable[str] | None = None,
    higher_is_better: Iterable[str] | None = None,
    optional: Iterable[str] | None = None,
    scores: Iterable[str] | None = None,
    columns: Mapping[str, str] | None = None,
    root: str | None = None,
    sheet: str | None = None,
    provider: str | None = None,
    prompt: str | None = None,
) -> Result:
    """Store another tool's results as a run, and gate it. Each scorer becomes a criterion.

    Args:
        tool: What wrote the file. `scores` is for any table.
        path: The file.
        config: The path of the project file, or a mapping with the same settings. The file need
            not exist if release.yaml is beside it.
        policy: The path of the release policy, or a mapping. By default, release.yaml.
        baseline: A run to compare with: an id, `latest`, `latest~N`, `auto` or a bundle.
        system_version: The build that was evaluated.
        cases: How many cases the whole suite has. With fewer, the run is partial.
        exact: The scorers that no model or chance is behind, and that so need no labels.
        ranges: The lowest and highest score that a criterion can have.
        lower_is_better: The criteria on which a lower score is better.
        higher_is_better: Those on which a higher one is, if the file does not say.
        optional: The criteria that leave out cases with no score, which are otherwise missing.
        scores: A table's columns of scores, or the DeepEval metrics whose score is taken in
            place of their success.
        columns: A table's column for each field, such as `{"id": "qid"}`.
        root: Where a table's rows are in a JSON or YAML object.
        sheet: The sheet of a workbook.
        provider: Of several in promptfoo's results, the id or label of the one to take.
        prompt: The same for a prompt, by its label or number.

    Returns:
        The result, which is true only if the release is allowed.

    Raises:
        ConfigError: A file or an option is wrong. No run has been stored.
        OloproofError: The store cannot be read or written.
    """
    given = locals().copy()
    return import_run(ImportOptions.of(**given)).result


def prefer(
    a: str,
    b: str,
    config: Given = CONFIG_FILE,
    policy: Given | None = None,
    *,
    min_win_rate: float | None = None,
    max_runtime_s: float | None = None,
) -> Preference:
    """Have the project's `preference` judge compare two stored runs' answers, in both orders.

    Args:
        a: The run whose win rate is measured: an id, a unique part of one, `latest` or `latest~N`.
        b: The run to compare it with, named in the same way.
        config: The path of the project file, or a mapping with the same settings.
        policy: Where the confidence level and the bars for a judge come from. By default,
            release.yaml beside the project file, if there is one.
        min_win_rate: The bar, between 0 and 1. Without it, nothing is decided.
        max_runtime_s: Stop judging after this many seconds, with a partial result.

    Returns:
        The wins, ties and losses and the win rate. It is true only if it passed the bar.

    Raises:
        ConfigError: A file or an option is wrong, or these runs cannot be compared or gated.
        KeyboardInterrupt: A signal ended the judging. The verdicts so far are kept.
    """
    found, was_interrupted = judge_pairs((a, b), config, policy, min_win_rate, max_runtime_s)
    if was_interrupted:
        raise KeyboardInterrupt
    return found


def add_cases(
    run: str = "latest",
    config: Given = CONFIG_FILE,
    *,
    cases: str | Iterable[str] | None = None,
    to: str | PathLike[str] | None = None,
) -> Added:
    """Append a run's failures to a regression file, as `oloproof cases add` does.

    Args:
        run: The run or try to take them from: an id, a unique part of one, `latest` or `latest~N`.
        config: The path of the project file, or a mapping with the same settings.
        cases: The ids of the cases to take, in place of the failures.
        to: A .jsonl file. By default, regressions.jsonl beside the suite.

    Returns:
        Which cases were added, and which were left out.

    Raises:
        ConfigError: There is no such run or case, or a file is wrong. Nothing has been added.
    """
    named = [cases] if isinstance(cases, str) else cases
    case_ids = None if named is None else [str(each) for each in named]
    return add_from_run(run, case_ids, None if to is None else Path(to), config)


def format_report(result: Result) -> str:
    """The report that `oloproof run` prints, as plain text.

    Args:
        result: What `evaluate` or `compare` returned.
    """
    return as_plain_text(result)


def assert_allowed(result: Result) -> None:
    """Fail a test unless the release is allowed.

    Args:
        result: What `evaluate` or `compare` returned.

    Raises:
        AssertionError: The release is blocked. The message is the whole report.
    """
    __tracebackhide__ = True
    if not result.allowed:
        raise AssertionError(as_plain_text(result))
