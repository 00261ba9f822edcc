"""The workspace's own decision on a run, from its per-case records and the pinned policy.

The workspace withholds a rule's decision when it cannot trust or read the evidence. A withheld
decision is INSUFFICIENT_EVIDENCE with one of the reasons below, and always blocks the release.
"""

import logging
from datetime import UTC, datetime
from functools import cached_property, lru_cache, partial

from oloproof_core.config.policy import Policy, Rule, split_scope, why_undecidable
from oloproof_core.errors import StoreError
from oloproof_core.gate.baseline import AutoBaselines
from oloproof_core.gate.result import decide
from oloproof_core.gate.rules import release
from oloproof_core.metrics.analysis import Measurement
from oloproof_core.metrics.frame import Frame
from oloproof_core.push.setup import PROJECT_KEY, Setup, changed_cases, suite_digest
from oloproof_core.reports.wording import counted
from oloproof_core.results import CacheReport, Decision, Plan, Result, Spending
from oloproof_core.store import labels, runs, suites
from oloproof_core.store.run import Run
from oloproof_core.store.tables import RunRow
from oloproof_core.vocabulary import Completeness, DecisionState, ReleaseAction, RunStatus
from oloproof_workspace import history, projects
from oloproof_workspace.errors import Conflict, NotFound
from oloproof_workspace.models import Acceptance, Project, Runner, RunUpload
from oloproof_workspace.workspace import Workspace

CANNOT_DECIDE = "workspace_cannot_decide"
UNSIGNED = "execution_not_verified"
OTHERS_LABELS = "ppi_not_verified"
NOT_ACCEPTED = "change_not_accepted"

_NOTHING_ACCEPTED = "the suite and evaluators (none have been accepted yet)"
_ANOTHER_KEY = (
    "or perhaps only the key of the digests (if the files are the same, accept this run, and set "
    f"{PROJECT_KEY} elsewhere to what `oloproof project-key` prints where it was pushed)"
)
_STILL_SEALED = (
    "or perhaps only the key of the digests, since the pin was made on another machine without "
    f"a shared {PROJECT_KEY} (if the files are the same, accept this run, and later jobs will "
    "need no key)"
)

logger = logging.getLogger(__name__)

_WITHHELD = DecisionState.INSUFFICIENT_EVIDENCE


class HostedRun:
    """A finished run in the workspace, whether it was pushed or ran as a managed job."""

    def __init__(self, workspace: Workspace, run_id: str) -> None:
        upload, store = workspace.find(RunUpload, run_id=run_id), workspace.store
        if not (upload and (rows := store.matching(RunRow, id=run_id))):
            raise NotFound("There is no such run.")
        self.workspace, self.upload = workspace, upload
        self.project: Project = projects.named(workspace, upload.project)
        self.run = Run(store, rows[0])
        if self.run.row.status == RunStatus.RUNNING:
            raise Conflict("This run is still going, so it has no verdict yet.")
        key = upload.signed_with
        self.runner = workspace.find(Runner, public_key=key) if key else None

    @property
    def is_pinned(self) -> bool:
        return self.project.policy is not None

    @property
    def is_verified(self) -> bool:
        return bool(self.upload.is_managed or self.runner or not self.project.requires_runner)

    @property
    def name(self) -> str:
        row = self.run.row
        return history.name_of_run(row.declared_version, row.started_at)

    @cached_property
    def result(self) -> Result | None:
        """Its current decision, or None while that is outdated."""
        row, upload = self.run.row, self.upload
        now = self.project.revision, row.digest
        is_current = (upload.decided_at_revision, upload.result_digest) == now
        return Result.model_validate(row.result) if is_current else None

    @cached_property
    def setup(self) -> Setup:
        run, upload = self.run, self.upload
        if not upload.suite_digest:
            upload.suite_digest = suite_digest(suites.column(run.store, run.row.suite, "digest"))
            self.workspace.change(RunUpload, {"run_id": run.id}, suite_digest=upload.suite_digest)
        return Setup.of(run.row, upload.suite_digest, run.suite.size)

    @cached_property
    def awaits_acceptance(self) -> bool:
        """True if its setup matches neither the pin when it arrived nor any later pin."""
        accepted = (
            Setup.model_validate(each.setup)
            for each in self.workspace.store.matching(Acceptance, project=self.project.name)
            if each.number >= self.upload.acceptance
        )
        return self.is_pinned and not any(map(self._matches, accepted))

    def changes(self) -> tuple[str, ...]:
        """Describe how its setup differs from the pin or, with no pin, from the previous run."""
        if self.is_pinned:
            return self.changes_from_the_pin() if self.awaits_acceptance else ()
        row = self.run.row
        for last in runs.last_decided(self.run.store, row.project, row.started_at, 1):
            return self._changes_from(HostedRun(self.workspace, last.id).setup)
        return ()

    def decide(self, baseline: HostedRun | Baselines) -> Result:
        """Decide the run against a baseline, or against its own. Nothing is stored."""
        policy, against = self._policy(), None
        try:
            against = baseline if isinstance(baseline, HostedRun) else self._own(baseline)
            unreadable = {rule.id for rule in policy.rules if not self._can_read(policy, rule)}
            result = self._measured(policy, unreadable, against)
        except StoreError:
            raise
        except Exception as error:  # pushed records may not match their description
            cause = type(error).__name__
            logger.warning("The records of %s cannot be read: %s", self.run.id, cause)
            unreadable, result = {rule.id for rule in policy.rules}, unmeasured(self.run, policy)
        reasons = {
            rule.id: self._reasons_to_withhold(rule, rule.id in unreadable, against)
            for rule in policy.rules
        }
        result = result.model_copy(update={"is_hosted": True})
        return withhold(result, policy, {id: why for id, why in reasons.items() if why})

    def _reasons_to_withhold(
        self, rule: Rule, is_unreadable: bool, baseline: HostedRun | None
    ) -> list[str]:
        reasons = []
        if is_unreadable or not self._has_policy:
            reasons.append(CANNOT_DECIDE)
        if self.awaits_acceptance:
            reasons.append(NOT_ACCEPTED)
        reasons += self._trust_issues(rule)
        if baseline and rule.compares:
            reasons += baseline._trust_issues(rule)
        return reasons

    @cached_property
    def _frame(self) -> Frame:
        return Frame(self.run)

    @property
    def _stopped_as_planned(self) -> bool:
        """A plan of the pusher's own could have its only interim analysis at a lucky point."""
        plan = self.run.early_stopping
        if plan is None or plan.stopped_after is None:
            return True
        return plan.is_standard and plan.stopped_after in self.run.schedule.interim_analyses

    @property
    def _has_policy(self) -> bool:
        return self.is_pinned or self.upload.is_managed

    def _policy(self) -> Policy:
        """The pinned policy, or else the run's own. Every rule of a pushed policy is withheld."""
        return Policy.model_validate(self.project.policy or self.run.row.policy)

    def _matches(self, old: Setup) -> bool:
        return self.setup.suite == old.suite and not any(
            self.setup.changes_from(old, self._policy())
        )

    def changes_from_the_pin(self) -> tuple[str, ...]:
        if not (accepted := projects.accepted(self.workspace, self.project.name)):
            return (_NOTHING_ACCEPTED,)
        old = Setup.model_validate(accepted.setup)
        changes = self._changes_from(old)
        if self.upload.is_managed:
            return (*changes, _STILL_SEALED) if accepted.sealed_setup else changes
        return (*changes, _ANOTHER_KEY) if self._may_be_rekeyed(old) else changes

    def _changes_from(self, old: Setup) -> tuple[str, ...]:
        others = tuple(self.setup.changes_from(old, self._policy()))
        if self.setup.suite == old.suite:
            return others
        if (before := self._cases_of(old)) and not self._may_be_rekeyed(old):
            how = changed_cases(self._cases_of(self.setup), before)
        elif self.setup.n_cases == old.n_cases:
            how = "as many cases, with other digests"
        else:
            how = f"{counted(self.setup.n_cases, 'case')} in place of {old.n_cases:,}"
        return f"the suite ({how})", *others

    def _may_be_rekeyed(self, old: Setup) -> bool:
        """True if the setups have as many cases and share no digest, as after a change of key."""

        def digests(setup: Setup) -> set[str]:
            versions = (spec.version for spec in setup.criteria)
            return {setup.suite, *versions, *self._cases_of(setup).values()}

        return self.setup.n_cases == old.n_cases and digests(self.setup).isdisjoint(digests(old))

    def _cases_of(self, setup: Setup) -> dict[str, str]:
        """Map each case's id to its digest. Empty if no run here has that suite."""
        store, same = self.run.store, {"project": self.project.name, "suite_digest": setup.suite}
        if not (holder := self.workspace.find(RunUpload, **same)):
            return {}
        suite = runs.get(store, holder.run_id).suite
        ids = list(suites.column(store, suite, "case_id"))
        return dict(zip(ids, suites.column(store, suite, "digest"), strict=True))

    def _own(self, baselines: Baselines) -> HostedRun | None:
        """Choose the baseline here, so that whoever pushes cannot pick a weak one."""
        run, policy = self.run, self._policy()
        fitting = tuple(
            rule for rule in policy.rules if not why_undecidable(policy, rule, run.specs)
        )
        if not any(rule.compares for rule in fitting):
            return None
        return baselines.of(run.with_policy(policy.model_copy(update={"rules": fitting})))

    def _can_read(self, policy: Policy, rule: Rule) -> bool:
        if why_undecidable(policy, rule, self.run.specs):
            return False
        if self.run.specs[rule.metric].content_read in self.run.row.withheld:
            return False
        if not rule.scope:
            return True
        path, value = split_scope(rule.scope)
        return value in self._frame.slices(path)

    def _measured(self, policy: Policy, unreadable: set[str], baseline: HostedRun | None) -> Result:
        run = self.run
        if run.baseline_id != (baseline_id := baseline.run.id if baseline else None):
            run = run.with_columns(baseline_id=baseline_id)
        if not self._stopped_as_planned:
            raise ValueError("it stopped at no interim analysis of a standard plan")
        rules = tuple(rule for rule in policy.rules if rule.id not in unreadable)
        run = run.with_policy(policy.model_copy(update={"rules": rules}))
        result = decide(run, Measurement(run, baseline._frame if baseline else None))
        cache = result.cache if self.upload.is_managed else CacheReport(**run.row.cache)
        return result.model_copy(update={"cache": cache})

    def _trust_issues(self, rule: Rule) -> list[str]:
        """The reasons not to trust this run for a rule: no signature, or unverified labels."""
        run, spec = self.run, self.run.specs.get(rule.metric)
        corrects = spec and not spec.deterministic and rule.kind == "interval_threshold"
        rests_on_labels = corrects and not rule.scope
        has_pushed_labels = rests_on_labels and any(
            label["criterion"] == rule.metric for label in self.upload.local_labels
        )
        ours = has_pushed_labels and labels.sample_of(run.store, run.row, rule.metric)
        unverified = bool(has_pushed_labels and not (ours and labels.of_sample(run.store, ours.id)))
        applies = {UNSIGNED: not self.is_verified, OTHERS_LABELS: unverified}
        return [reason for reason in applies if applies[reason]]


class Baselines:
    """The baselines of runs that are decided one after another, oldest first."""

    def __init__(self, workspace: Workspace) -> None:
        self._auto = AutoBaselines(_is_not_withheld, across_edits=False)
        self._hosted = lru_cache(8)(partial(HostedRun, workspace))

    def of(self, run: Run) -> HostedRun | None:
        return self._hosted(found.id) if (found := self._auto.of(run)) else None


def _is_not_withheld(row: RunRow) -> bool:
    reasons = {reason for each in (row.result or {})["decisions"] for reason in each["reasons"]}
    return not reasons & {CANNOT_DECIDE, UNSIGNED, OTHERS_LABELS, NOT_ACCEPTED}


def withhold(result: Result, policy: Policy, reasons: dict[str, list[str]]) -> Result:
    """Withhold the rules in `reasons`.

    A withheld rule blocks the release whatever `block_on` says, because it may be hiding a FAIL.
    """
    if not reasons:
        return result
    made = {decision.rule_id: decision for decision in result.decisions}
    decisions = [made.get(rule.id) or _undecided(rule) for rule in policy.rules]
    for index, each in enumerate(decisions):
        if why := reasons.get(each.rule_id):
            withheld = {"state": _WITHHELD, "reasons": tuple(dict.fromkeys(why))}
            decisions[index] = each.model_copy(update=withheld)
    strict = policy.model_copy(update={"block_on": (*policy.block_on, _WITHHELD)})
    action, exit_code = release(decisions, result.stop, strict)
    plans = [plan for plan in result.plans if plan.rule_id not in reasons]
    plans += [Plan(rule_id=id, obstacle=why[0]) for id, why in reasons.items()]
    verdict = {"release_action": action, "exit_code": exit_code}
    return result.model_copy(
        update={"decisions": tuple(decisions), "plans": tuple(plans), **verdict}
    )


def _undecided(rule: Rule) -> Decision:
    unknown = {"estimate": None, "interval": None, "method": None}
    about = rule.model_dump(include={"metric", "kind", "scope"})
    return Decision(
        rule_id=rule.id, requirement="", state=_WITHHELD, reasons=(), **about, **unknown
    )


def unmeasured(run: Run, policy: Policy) -> Result:
    """Return a blocked result with no metrics, for a run whose records cannot be read."""
    row = run.row
    return Result(
        run_id=row.id,
        project=row.project,
        system=row.system,
        system_version=row.declared_version,
        started_at=datetime.fromtimestamp(row.started_at, UTC),
        status=RunStatus(row.status),
        completeness=Completeness(row.completeness),
        release_action=ReleaseAction.BLOCK,
        exit_code=3,
        confidence_level=policy.confidence_level,
        spending=Spending(),
        cache=CacheReport(**row.cache),
        n_cases=run.suite.size,
        replicates=row.replicates,
    )
