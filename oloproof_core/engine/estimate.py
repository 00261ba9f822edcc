"""`run --estimate`: what a run would cost, going by an earlier one."""

import numpy as np

from oloproof_core.config.pricing import Budget
from oloproof_core.engine.cache import holds_unusable_latencies, needs_every_case
from oloproof_core.engine.lifecycle import new_row
from oloproof_core.engine.options import RunOptions, checked_files
from oloproof_core.engine.project import Project
from oloproof_core.engine.recheck import to_ask_again
from oloproof_core.errors import ConfigError
from oloproof_core.metrics.analysis import Analysis
from oloproof_core.metrics.costs import Rate, rate
from oloproof_core.reports.blocks import Toned, View
from oloproof_core.reports.wording import cost_in_words, counted
from oloproof_core.results import Cost, Document
from oloproof_core.stats.cache_checks import ROUND
from oloproof_core.store import cached_answers, runs, suites
from oloproof_core.store.lookup import open_store
from oloproof_core.store.run import Run
from oloproof_core.vocabulary import CacheMode

_RUNS_SEARCHED = 20


class Quote(Document):
    based_on: str
    reused: int
    cost: Cost
    exceeds_budget: bool

    def view(self) -> View:
        lines = [
            f"Going by {self.based_on}, with {counted(self.reused, 'stored answer')} reused.",
            "Retries would add to it, and an early stop take from it. Nothing was called.",
            *["That is over the budget, so the run would stop as PARTIAL."] * self.exceeds_budget,
        ]
        return View(Toned(f"About {cost_in_words(self.cost)}", "plain"), lines, [])


def quote_run(options: RunOptions) -> Quote:
    with checked_files(options) as (project, policy, suite), open_store(project.source) as store:
        suites.save(store, suite)
        row, pricing = new_row(options, project, policy, suite.digest), project.prices.of_next_call
        earlier = (Run(store, each) for each in runs.recent(store, row.project, _RUNS_SEARCHED))
        rated = ((run, rate(run, pricing)) for run in earlier)
        last, system = next(((run, found) for run, found in rated if found), (None, None))
        if not (last and system):
            raise ConfigError(
                "No earlier run has answers to go by. A short one will do: --max-runtime 30."
            )
        total = suite.size * row.replicates
        reused, probes = _reuse(Run(store, row, policy), project, last)
        cost = system.times((total - reused + probes) * project.system.is_live)
        for spec in (each for each in project.criteria if each.model):
            judge = rate(last, pricing, spec.id, spec.model) or Rate(0, None, 0, 0)
            unchanged = spec.id in last.specs and last.specs[spec.id].version == spec.version
            cost += judge.times(total - reused * min(1, judge.share) * unchanged, judge=True)
        over = _exceeds(cost, project.settings.budget or Budget())
        return Quote(based_on=last.id, reused=reused, cost=cost, exceeds_budget=over)


def _reuse(run: Run, project: Project, last: Run) -> tuple[int, int]:
    """How many stored answers the run would take in, and how many it would ask again."""
    mode = run.cache_report.mode
    is_afresh = mode is CacheMode.REFRESH or holds_unusable_latencies(run)
    stored = 0 if is_afresh else cached_answers.count(run.store, run.row)
    if mode is not CacheMode.VERIFY or project.is_build or not stored:
        return stored, min(stored, ROUND) if mode is CacheMode.VERIFY else 0
    if needs_every_case(run):
        return 0, 0
    if (last.row.suite, last.specs) == (run.row.suite, run.specs):
        analysis = Analysis(Run(last.store, last.row, run.policy))
        drawn = to_ask_again(analysis, np.arange(last.suite.size)).positions
        return stored, min(stored, len(drawn) * run.row.replicates)
    return stored, stored


def _exceeds(cost: Cost, budget: Budget) -> bool:
    used = cost.system_calls + cost.judge_calls, cost.tokens, cost.usd or 0
    limits = budget.model_calls, budget.tokens, budget.usd
    return any(
        limit is not None and amount > limit for amount, limit in zip(used, limits, strict=True)
    )
