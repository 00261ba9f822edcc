"""What to run, and everything that is checked before the first call."""

import math
import shlex
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, SkipValidation, model_validator

from oloproof_core.config.overrides import as_options, check_overrides, without_secrets
from oloproof_core.config.policy import Policy, experiment_policy, load_policy, split_scope
from oloproof_core.config.source import Given, Source
from oloproof_core.datasets.suite import Suite
from oloproof_core.datasets.summary import DatasetSummary
from oloproof_core.engine.hooks import Hooks
from oloproof_core.engine.project import Project
from oloproof_core.engine.subset import Subset
from oloproof_core.errors import ConfigError, suggest
from oloproof_core.results import Checkout
from oloproof_core.store.lookup import CONFIG_FILE, policy_source
from oloproof_core.vocabulary import CacheMode, Experiment


class RunOptions(BaseModel):
    """The options of one run, as the SDK, the command, the flows and a managed job give them.

    Making one raises ConfigError if an option is wrong.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    # A mapping may hold functions and a generator of cases, which validation would copy or use up.
    config: SkipValidation[Given | Source] = CONFIG_FILE
    policy: SkipValidation[Given | Policy | None] = None  # an experiment brings a Policy
    system_version: str | None = None
    cache: CacheMode | str | None = None  # by default, the project's
    max_runtime_s: float | None = None
    baseline: str | None = None
    overrides: SkipValidation[Mapping[str, Any]] = {}  # settings of the project, by dotted path
    experiment: Experiment | None = None
    subset: SkipValidation[Subset | None] = None  # of a try
    schedule: dict[str, Any] | None = None  # an EarlyStopping that a sweep's variants share
    push: bool = False
    nightly: bool = False  # one of the series that the trend and the drift alarm follow
    allow_adversarial: bool = False
    run_id: str | None = None  # by default, a new one
    flow_run_id: str | None = None
    checkout: Checkout | None = None  # of whoever asked for the run; by default, the project's
    command: tuple[str, ...] = ("run",)  # the `oloproof` command that resumes it
    resume_with: str | None = None  # a whole command line, where `command` would not do

    @model_validator(mode="before")
    @classmethod
    def _refuse_in_our_words(cls, given: dict[str, Any]) -> dict[str, Any]:
        cache, seconds = given.get("cache"), given.get("max_runtime_s")
        if cache not in (None, *CacheMode):
            hint = suggest(str(cache), map(str, CacheMode))
            raise ConfigError(f"No cache mode {cache!r}. {hint}")
        if seconds is not None and not (
            isinstance(seconds, int | float) and 0 < seconds < math.inf
        ):
            raise ConfigError("The maximum runtime should be a positive number of seconds.")
        # An unset variable in a CI script must not quietly select the default.
        for name in ("system_version", "baseline"):
            text = given.get(name)
            is_one_line = isinstance(text, str) and text.strip() and text.isprintable()
            if text is not None and not is_one_line:
                what = name.replace("_", " ")
                raise ConfigError(f"The {what} should be one line of text, and not empty.")
        if given.get("subset") and not given.get("experiment"):
            raise ConfigError("A release is decided on the whole suite.")
        check_overrides(given.get("overrides", {}), is_release=not given.get("experiment"))
        return given

    @classmethod
    def for_a_try(cls, **options: Any) -> Self:
        return cls(experiment=Experiment.TRY, policy=experiment_policy(), **options)

    def replace(self, **changes: Any) -> Self:
        return type(self)(**dict(self) | changes)

    def source(self) -> Source:
        """The project's settings, with the overrides."""
        return Source.read(self.config, "config").with_overrides(self.overrides)

    def cache_mode(self, project: Project) -> CacheMode:
        return CacheMode(self.cache or project.settings.cache)

    def resume_command(self, project: Project) -> str | None:
        """None if its settings are not in files. A refresh has been done, and is not repeated."""
        is_in_files = project.source.path and not isinstance(self.policy, Mapping | Policy)
        if self.resume_with or not is_in_files:
            return self.resume_with
        is_local = self.command[0] == "run"
        options = {
            "--config": is_local and project.source.name != CONFIG_FILE and project.source.name,
            "--policy": self.policy,
            "--system-version": project.is_build and project.declared_version,
            "--baseline": self.baseline,
            "--cache": self.cache == CacheMode.TRUST and self.cache,
        }
        flags = ["--push"] * self.push + ["--allow-adversarial"] * self.allow_adversarial
        given = (str(word) for option in options.items() if option[1] for word in option)
        settings = as_options(without_secrets(project.source.overrides))
        return shlex.join(["oloproof", *self.command, *given, *flags]) + settings


class Checked(NamedTuple):
    project: Project
    policy: Policy
    suite: Suite


@contextmanager
def checked_files(options: RunOptions, hooks: Hooks | None = None) -> Iterator[Checked]:
    """The project, its policy and its suite, read and checked against each other."""
    hooks = hooks or Hooks()
    source = options.source()
    project = hooks.project or Project(
        source, options.system_version, hooks.access, hooks.cases is None
    )
    if isinstance(options.policy, Policy):
        rules, policy = Source("policy", None), options.policy
    else:
        rules = policy_source(source, options.policy)
        policy = load_policy(rules, project.specs)
        _refuse_ceilings_on_passes(rules, policy, project)
    scopes = {index: rule.scope for index, rule in enumerate(policy.rules) if rule.scope}
    scoped_paths = [split_scope(scope)[0] for scope in scopes.values()]
    summary = DatasetSummary([*project.settings.slices, *scoped_paths])
    with closing(project.read_suite(summary, hooks.cases)) as suite:
        for index, scope in scopes.items():
            with rules.locating("rules", index, "scope"):
                summary.require_scope(scope)
        may_attack = options.allow_adversarial or project.settings.adversarial.sandboxed
        if summary.attacks and not may_attack:
            raise source.error(
                ("dataset",),
                f"{summary.attacks:,} of its cases are generated attacks. If the system can "
                "do no harm, set `adversarial: {sandboxed: true}` or, locally, pass "
                "--allow-adversarial.",
            )
        if options.subset is None:
            yield Checked(project, policy, suite)
            return
        # The evaluators were checked against the whole suite, so one may have no case here.
        with closing(options.subset.of(suite)) as some:
            yield Checked(project, policy, some)


def _refuse_ceilings_on_passes(rules: Source, policy: Policy, project: Project) -> None:
    """`max: 5%` on a check for leaks reads as "few leaks", but only a leaking system meets it."""
    forbidding = {each.criterion for each in project.evaluators if each.forbids}
    for index, rule in enumerate(policy.rules):
        if rule.metric in forbidding and rule.max is not None:
            raise rules.error(
                ("rules", index, "max"),
                f"{rule.metric!r} is the share of cases that are free of the fault, so a worse "
                f"system would meet a `max` more easily. To allow the fault in {rule.max * 100:g}% "
                f"of cases, write `min: {100 - rule.max * 100:g}%`.",
            )
