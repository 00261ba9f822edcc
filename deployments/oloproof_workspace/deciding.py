"""The workspace's own decision: from the per-case records, under the policy that was pinned."""

import logging

from oloproof_core.config.policy import Policy, Rule, misfit
from oloproof_core.config.slices import split_scope
from oloproof_core.errors import StoreError
from oloproof_core.gate.stage import gate
from oloproof_core.metrics import measure
from oloproof_core.metrics.frame import Frame
from oloproof_core.reports.case_table import CaseTable
from oloproof_core.reports.view import headline
from oloproof_core.results import CacheReport, Pushed, Result
from oloproof_core.runs.baseline import AUTO, resolve
from oloproof_core.runs.stored import Run
from oloproof_core.store import failures, labels, runs
from oloproof_core.vocabulary import DecisionState, RunStatus
from oloproof_workspace import projects
from oloproof_workspace.errors import Conflict, NotFound
from oloproof_workspace.tables import Arrival, Project, Runner
from oloproof_workspace.withholding import unmeasured, withhold
from oloproof_workspace.workspace import Workspace

CANNOT_DECIDE = "workspace_cannot_decide"
UNSIGNED = "execution_not_verified"
OTHERS_LABELS = "ppi_not_verified"
FIRST_CASES = 100


logger = logging.getLogger(__name__)


class HostedRun:
    def __init__(self, workspace: Workspace, run_id: str) -> None:
        arrival, store = workspace.find(Arrival, run_id=run_id), workspace.store
        if not (arrival and runs.exists(store, run_id)):
            raise NotFound("There is no such run.")
        self.workspace, self.arrival = workspace, arrival
        self.project: Project = projects.named(workspace, arrival.project)
        self.run = Run.load(store, run_id)
        if self.run.row.status == RunStatus.RUNNING:
            raise Conflict("This run is still going, so it has no verdict yet.")
        key = arrival.signed_with
        self.runner = workspace.find(Runner, public_key=key) if key else None

    @property
    def is_verified(self) -> bool:
        return bool(self.arrival.is_managed or self.runner or not self.project.requires_runner)

    def result(self) -> Result:
        """Kept until something that it rests on changes."""
        run = self.run
        if run.row.result and self.arrival.decided_at_revision == self.project.revision:
            return Result.model_validate(run.row.result)
        result = self.decide(self._own_baseline())
        failing = failures.positions(run.store, run.row)[:FIRST_CASES]
        first = [*dict.fromkeys([*failing, *range(min(FIRST_CASES, run.suite.size))])]
        table = CaseTable(run, self.has_content, first[:FIRST_CASES])
        self.arrival.first_cases = list(table.rows()) if result.metrics else []
        runs.update(run.store, run.id, baseline_id=run.baseline_id)
        runs.save_result(run.store, result)
        kept = {
            "first_cases": self.arrival.first_cases,
            "decided_at_revision": self.project.revision,
        }
        self.workspace.change(Arrival, {"run_id": run.id}, **kept)
        return result

    def receipt(self) -> Pushed:
        result = self.result()
        unpassed = (each for each in result.decisions if each.state is not DecisionState.PASS)
        return Pushed(
            url=f"{self.workspace.options.url}/runs/{self.run.id}",
            headline=headline(result),
            release_action=result.release_action,
            exit_code=result.exit_code,
            reasons=tuple(dict.fromkeys(reason for each in unpassed for reason in each.reasons)),
            signed_by=self.runner.name if self.runner else None,
            changes=self.changes(),
        )

    def changes(self) -> tuple[str, ...]:
        """A policy names metrics, so a reader should know when what they measure has changed."""
        row = self.run.row
        for last in runs.last_decided(self.run.store, row.project, row.started_at, 1):
            before = {each["id"]: each["version"] for each in last.criteria}
            changed = (s.id for s in self.run.criteria if before.get(s.id, s.version) != s.version)
            return (
                *["the suite"] * (last.suite != row.suite),
                *(f"the evaluator {id}" for id in changed),
            )
        return ()

    @property
    def has_content(self) -> bool:
        return not {"raw_inputs", "raw_outputs", "error_detail", "judge_rationales"} <= set(
            self.run.row.withheld
        )

    def decide(self, baseline: "HostedRun | None") -> Result:
        policy, run = self._policy(), self.run
        run.baseline_id = baseline.run.id if baseline else None
        try:
            unreadable = {rule.id for rule in policy.rules if not self._can_read(policy, rule)}
            result = self._measured(policy, unreadable)
        except StoreError:
            raise
        except Exception as error:  # a pusher described these records, and may have got it wrong
            logger.warning("The records of %s cannot be read: %s", run.id, type(error).__name__)
            unreadable, result = {rule.id for rule in policy.rules}, unmeasured(run, policy)
        sides = [self, *filter(None, [baseline])]
        reasons = {
            rule.id: [CANNOT_DECIDE] * (rule.id in unreadable or not self._has_policy)
            + [reason for side in sides[: 1 + rule.compares] for reason in side._doubts(rule)]
            for rule in policy.rules
        }
        result = result.model_copy(update={"is_hosted": True})
        return withhold(result, policy, {id: why for id, why in reasons.items() if why})

    @property
    def _has_policy(self) -> bool:
        return self.project.policy is not None or self.arrival.is_managed

    def _policy(self) -> Policy:
        """A pushed policy only names the rules that are withheld."""
        return Policy.model_validate(self.project.policy or self.run.row.policy)

    def _own_baseline(self) -> "HostedRun | None":
        """Never the pusher's choice."""
        row, compares = self.run.row, any(rule.compares for rule in self._policy().rules)
        pinned = runs.pinned(self.run.store, row.project)
        if compares and (not pinned or pinned.id == row.id):
            catch_up(self.workspace, self.project, before=row.started_at)
        found = resolve(self.run.store, row.project, AUTO, row) if compares else None
        return HostedRun(self.workspace, found.id) if found else None

    def _can_read(self, policy: Policy, rule: Rule) -> bool:
        if misfit(policy, rule, self.run.specs):
            return False
        if not rule.scope:
            return True
        path, value = split_scope(rule.scope)
        return value in Frame(self.run).slices(path)

    def _measured(self, policy: Policy, unreadable: set[str]) -> Result:
        run, plan = self.run, self.run.early_stopping
        if plan and plan.stopped_after not in (None, *run.schedule.looks):
            raise ValueError("it stopped between its looks")
        rules = tuple(rule for rule in policy.rules if rule.id not in unreadable)
        run.policy = policy.model_copy(update={"rules": rules})
        result = gate(run, measure(run))
        cache = result.cache if self.arrival.is_managed else CacheReport(**run.row.cache)
        return result.model_copy(update={"cache": cache})

    def _doubts(self, rule: Rule) -> list[str]:
        run, spec = self.run, self.run.specs.get(rule.metric)
        corrects = spec and not spec.deterministic and rule.kind == "interval_threshold"
        rests_on_labels = corrects and not rule.scope
        borrowed = rests_on_labels and any(
            label["criterion"] == rule.metric for label in self.arrival.local_labels
        )
        ours = borrowed and labels.sample_of(run.store, run.row, rule.metric)
        unverified = bool(borrowed and not (ours and labels.of_sample(run.store, ours.id)))
        return [UNSIGNED] * (not self.is_verified) + [OTHERS_LABELS] * unverified


def catch_up(workspace: Workspace, project: Project, before: float | None = None) -> None:
    """The baseline is the last run allowed under today's settings, so earlier ones go first."""
    current = decided_runs(workspace, project)
    for run_id in reversed(runs.ended_before(workspace.store, project.name, before)):
        if run_id not in current:
            HostedRun(workspace, run_id).result()


def decided_runs(workspace: Workspace, project: Project) -> set[str]:
    """Those whose stored decision still holds."""
    current = {"project": project.name, "decided_at_revision": project.revision}
    return workspace.column(Arrival, "run_id", **current)
