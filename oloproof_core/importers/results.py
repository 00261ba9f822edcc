"""Storing another tool's results as a run."""

import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, fields
from inspect import signature
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from oloproof_core.config.git import checkout_of
from oloproof_core.config.metrics import AnyDeclared, MetricSpec, Quantile
from oloproof_core.config.policy import Policy, SlicePath, load_policy
from oloproof_core.config.pricing import Price
from oloproof_core.config.settings import Count, Limits
from oloproof_core.config.source import Given, Source
from oloproof_core.datasets.suite import Suite
from oloproof_core.engine.regate import choice_for_a_new_run, find_baseline
from oloproof_core.engine.staleness import (
    Origin,
    content_digest,
    unless_whole,
    why_short_of,
    why_superseded,
)
from oloproof_core.errors import ConfigError, suggest
from oloproof_core.gate.result import decide
from oloproof_core.importers.collecting import Collected, Kept
from oloproof_core.importers.criteria import Declarations, criteria_of, require_directions
from oloproof_core.importers.deepeval_runs import DeepEvalRun
from oloproof_core.importers.inspect_logs import InspectLog
from oloproof_core.importers.promptfoo_results import PromptfooResults
from oloproof_core.importers.records import NOT_SCORED, Grading, Reader, Summary
from oloproof_core.importers.score_tables import ScoreTable
from oloproof_core.jsondata import digest
from oloproof_core.metrics.analysis import Analysis
from oloproof_core.metrics.figures import figures_of
from oloproof_core.records import Call, Execution, Judgment, Verdict
from oloproof_core.reports.cases import with_rows
from oloproof_core.results import Checkout, Result, Spending, Stop
from oloproof_core.store import executions, judgments, runs, spending, suites
from oloproof_core.store.database import PAGE_BYTES
from oloproof_core.store.locks import OPENING
from oloproof_core.store.lookup import (
    CONFIG_FILE,
    POLICY_FILE,
    egress_of,
    open_store,
    policy_source,
    project_name,
    read_config,
    without_a_file,
)
from oloproof_core.store.run import Run
from oloproof_core.store.tables import RunRow
from oloproof_core.vocabulary import (
    EXCLUSIONS,
    EXECUTION_FAILED,
    IMPORTED,
    NOT_SELECTED,
    SECRET_IN_ANSWER,
    CacheMode,
    Completeness,
    RunStatus,
    StopReason,
)

READERS: dict[str, Callable[..., Reader]] = {
    each.tool: each for each in (InspectLog, PromptfooResults, DeepEvalRun, ScoreTable)
}

_LISTS_OF_NAMES = {"exact", "lower_is_better", "higher_is_better", "optional", "scores"}
_LATENCY = Quantile(id="latency_p95", source="latency_ms", quantile=0.95)


class _Settings(BaseModel):
    """What an import takes from oloproof.yaml, if there is one."""

    metrics: tuple[AnyDeclared, ...] = ()
    slices: tuple[SlicePath, ...] = ()
    min_slice_support: Count = 30
    pricing: tuple[Price, ...] = ()
    limits: Limits = Limits(case_mb=50)  # an agent's transcript is part of its record


@dataclass(frozen=True)
class ImportOptions:
    tool: str
    path: Path
    config: Given = CONFIG_FILE
    policy: Given | None = None
    system_version: str | None = None
    baseline: str | None = None
    cases: int | None = None  # that the whole suite has
    declared: Declarations = field(default_factory=Declarations)
    of_the_reader: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, tool: str, path: str | os.PathLike[str], **options: Any) -> Self:
        """From the flat options of the SDK and the command, any of which may be None."""
        if tool not in READERS:
            raise ConfigError(f"Results of {tool!r} cannot be imported. {suggest(tool, READERS)}")
        given = {name: value for name, value in options.items() if value is not None}
        for name in given.keys() & _LISTS_OF_NAMES:
            given[name] = [given[name]] if isinstance(given[name], str) else list(given[name])
        own, declared = (
            {each.name: given.pop(each.name) for each in fields(kind) if each.name in given}
            for kind in (cls, Declarations)
        )
        for name in sorted(given.keys() - signature(READERS[tool]).parameters.keys()):
            raise ConfigError(f"`{name}` does not apply to results of {tool}.")
        if "ranges" in signature(READERS[tool]).parameters:
            given["ranges"] = list(declared.get("ranges", ()))
        return cls(tool, Path(path), **own, declared=Declarations(**declared), of_the_reader=given)


@dataclass(frozen=True)
class Imported:
    result: Result
    criteria: list[MetricSpec]
    may_be_exact: list[str]  # the criteria that the file shows neither way
    notes: list[str]


def import_run(options: ImportOptions) -> Imported:
    """The whole file is read and checked before anything is stored."""
    source = _project(options.config, options.policy)
    settings = _settings(source)
    reader = READERS[options.tool](options.path, settings.limits, **options.of_the_reader)
    with ExitStack() as stack:
        with closing(Collected()) as collected:
            run = _store(options, source, settings, reader, collected, stack)
        del collected  # its index is large, and the store has the records now
        result = with_rows(decide(run), run.store)
        runs.update(run.store, run.id, figures=figures_of(run, result).model_dump(mode="json"))
        runs.save_result(run.store, result)
        scorers = reader.summary.scorers
        unknown = [name for name in scorers if scorers[name].grading is Grading.UNKNOWN]
        notes = list(_notes(run, result, reader.summary, source))
        return Imported(result, run.criteria, unknown, notes)


def _project(config: Given, policy: Given | None) -> Source:
    if isinstance(config, str | os.PathLike):
        path = Path(config)
        if path.name == CONFIG_FILE and not (path.exists() or path.with_name(POLICY_FILE).exists()):
            if policy is not None:
                return without_a_file(path)
            raise ConfigError(
                f"{path.with_name(POLICY_FILE)}: there is no such file. Write one with a rule on "
                "a scorer, such as `rules: [{id: floor, metric: SCORER, min: 0.8}]`."
            )
    return read_config(config)


def _settings(source: Source) -> _Settings:
    project_name(source)  # which checks that the file is a project's
    if "system" in source.data:  # its metrics and slices are those of another suite
        kept = {name: value for name, value in source.data.items() if name == "limits"}
        source = Source(source.name, kept, source.path, source.lines)
    return source.validate(_Settings)


def _store(
    options: ImportOptions,
    source: Source,
    settings: _Settings,
    reader: Reader,
    collected: Collected,
    stack: ExitStack,
) -> Run:
    collected.read(reader)
    criteria = criteria_of(reader, collected.spreads, options.declared)
    specs = criteria + _metrics(source, settings, criteria, collected.has_latency)
    written = policy_source(source, options.policy)
    policy = load_policy(written, specs)
    require_directions(written, policy, reader.summary.scorers, options.declared)
    origin = str(options.path)
    with closing(Suite(collected.cases(origin), origin)) as suite:
        row = _new_row(options, source, settings, reader.summary, collected, suite, specs, policy)
        store = stack.enter_context(open_store(source))
        with store.locks.exclusive(OPENING):
            suites.save(store, suite)
            run = Run(store, row, policy, egress_of(source))
            if any(rule.scope for rule in policy.rules):
                Analysis(run)  # which refuses a slice that no case is in
            if options.baseline and (baseline := find_baseline(run, options.baseline)):
                choice = choice_for_a_new_run(options.baseline)
                run = run.with_columns(baseline_id=baseline.id).with_choice(choice)
            why_partial = _why_partial(run, reader.summary, collected.count, options.cases)
            stack.callback(store.locks.discard, run.id)
            stack.enter_context(store.locks.exclusive(run.id))
            spending.put(store, run.id, Spending())
            runs.add(store, run.row)
        _add_records(run, suite, collected, reader.if_absent, options.declared)
    if why_partial:
        # No policy accepts this reason: what another tool finished first is no random sample.
        runs.mark_stopped(store, run.id, Stop(reason=StopReason.UNFINISHED, message=why_partial))
    else:
        runs.mark_complete(store, run.id, RunStatus.DECIDED)
    return run.with_columns(**runs.get(store, run.id).model_dump())


def _metrics(
    source: Source, settings: _Settings, criteria: list[MetricSpec], has_latency: bool
) -> list[MetricSpec]:
    known = {each.id: each for each in criteria}
    specs: dict[str, MetricSpec] = {}
    for index, declared in enumerate(settings.metrics):
        with source.locating("metrics", index):
            if declared.id in known | specs:
                raise ConfigError(f"{declared.id!r} is used twice; each must be unique.")
            specs[declared.id] = declared.spec(known)
    if has_latency and _LATENCY.id not in known:
        specs.setdefault(_LATENCY.id, _LATENCY.spec(known))
    return list(specs.values())


def _new_row(
    options: ImportOptions,
    source: Source,
    settings: _Settings,
    summary: Summary,
    collected: Collected,
    suite: Suite,
    specs: list[MetricSpec],
    policy: Policy,
) -> RunRow:
    file = os.path.relpath(options.path, source.folder)
    made_at = summary.made_at or options.path.stat().st_mtime
    origin = Origin(file, made_at, is_whole=options.cases is not None)
    checkout = _checkout(source, summary.commit)
    return RunRow(
        id=f"run_{secrets.token_hex(6)}",
        project=project_name(source),
        started_at=time.time(),
        status=RunStatus.RUNNING,
        completeness=Completeness.PARTIAL,
        suite=suite.digest,
        replicates=collected.replicates,
        system="".join(filter(str.isprintable, summary.system or ""))[:200] or options.tool,
        declared_version=(options.system_version or "").strip() or None,
        # By the results, so that one file cannot vouch for itself under two names.
        system_version=digest(IMPORTED, collected.digest),
        criteria=[spec.model_dump(mode="json") for spec in specs if not spec.sources],
        declared_metrics=[spec.model_dump(mode="json") for spec in specs if spec.sources],
        slices=list(settings.slices),
        min_slice_support=settings.min_slice_support,
        pricing=[price.model_dump() for price in settings.pricing],
        default_prices=[],
        policy=policy.model_dump(mode="json"),
        config={IMPORTED: origin._asdict()},
        cache={"mode": str(CacheMode.REFRESH)},
        files=content_digest(options.path),
        git=checkout.model_dump() if checkout else None,
    )


def _checkout(source: Source, commit: str | None) -> Checkout | None:
    """A log of another commit must not pass for a run of the default branch."""
    here = checkout_of(source.folder)
    if not commit or (here and here.commit.startswith(commit)):
        return here
    is_proposed = here and here.is_default_branch is False
    return Checkout(commit=commit[:100], is_default_branch=False if is_proposed else None)


def _why_partial(run: Run, summary: Summary, n_records: int, n_cases: int | None) -> str | None:
    size = run.suite.size
    if n_records < run.n_calls:
        held = f"The file has {n_records:,} of its {run.n_calls:,} results."
        return f"{summary.unfinished or ''} {held}".strip()
    if summary.unfinished:
        return summary.unfinished
    if n_cases is not None:
        return f"The file has {size:,} of the {n_cases:,} cases." if size < n_cases else None
    others = filter(None, [run.baseline, _last_import(run)])
    reasons = [summary.limited, *(why_short_of(run, other) for other in others)]
    if size < (summary.size or 0):
        reasons = [f"The file has {size:,} of the dataset's {summary.size:,} cases."]
    return next((f"{why} {unless_whole(run)}" for why in reasons if why), None)


def _last_import(run: Run) -> Run | None:
    """The newest complete one that shares a criterion with this run."""
    names = {each.id for each in run.criteria}
    rows = (runs.get(run.store, run_id) for run_id in runs.ids(run.store, run.row.project))
    whole = (Run(run.store, row) for row in rows if runs.is_imported(row) and not row.stop)
    return next((each for each in whole if names & each.specs.keys()), None)


def _add_records(
    run: Run, suite: Suite, collected: Collected, if_absent: str, declared: Declarations
) -> None:
    answers: list[Execution] = []
    verdicts: list[Judgment] = []
    size = 0
    for position, case in enumerate(suite):
        for kept in collected.replicates_of(case.case_id):
            call = Call(position, kept.replicate, case.case_id, case.key, "")
            answers.append(
                Execution(call, kept.answer, kept.cause, kept.detail, kept.latency_ms, 1)
            )
            for spec in run.criteria:
                verdict = _verdict(spec, kept, if_absent, spec.id in declared.optional)
                key = digest(spec.version, case.digest, run.row.system_version, kept.replicate)
                verdicts.append(Judgment(spec.id, position, kept.replicate, verdict, key, False))
            size += 1000 * (1 + len(run.criteria)) + len(kept.answer.output if kept.answer else "")
        if answers and (size > PAGE_BYTES or position == suite.size - 1):
            executions.add(run.store, run.row, answers, cache=False)
            judgments.add(run.store, run.row, verdicts)
            answers, verdicts, size = [], [], 0


def _verdict(spec: MetricSpec, kept: Kept, if_absent: str, is_optional: bool) -> Verdict:
    verdict = kept.scores.get(spec.id, Verdict(None, if_absent))
    if kept.cause == SECRET_IN_ANSWER:
        return Verdict(spec.range[spec.lower_is_better], EXECUTION_FAILED)
    if kept.cause and verdict.reason not in EXCLUSIONS:
        return Verdict(None, EXECUTION_FAILED)
    return Verdict(None, NOT_SELECTED) if is_optional and verdict.reason == NOT_SCORED else verdict


def _notes(run: Run, result: Result, summary: Summary, source: Source) -> Iterator[str]:
    yield from summary.notes
    for metric in result.metrics:
        theirs, ours = summary.averages.get(metric.id), metric.uncorrected or metric.estimate
        if theirs is not None and ours is not None and abs(theirs - ours) > 1e-6:
            yield f"{metric.id} averages {ours:g} here, but {theirs:g} in the file's own summary."
    if same := next(runs.of_same_system(run.store, run.row), None):
        yield f"These are the same results as those of {same.id}."
    if why := why_superseded(run, source):
        yield f"This run cannot pass as `latest`, only by its id: it was imported, and {why}."
