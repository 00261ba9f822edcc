"""What to run, and everything that is checked before the first call."""

import math
from dataclasses import dataclass

from oloproof_core.config.environment import Lookup
from oloproof_core.config.policy import Policy, load_policy
from oloproof_core.config.source import Given, Source
from oloproof_core.errors import ConfigError, suggest
from oloproof_core.project import Project
from oloproof_core.runs.stored import CONFIG_FILE, policy_source
from oloproof_core.vocabulary import CacheMode


@dataclass(frozen=True)
class Request:
    config: Given = CONFIG_FILE
    policy: Given | None = None
    system_version: str | None = None
    cache: CacheMode | str = CacheMode.VERIFY
    max_runtime_s: float | None = None
    flow_run_id: str | None = None
    secrets: Lookup | None = None  # for a ${NAME} that the environment lacks

    def load(self) -> tuple[Project, Policy]:
        self.check_options()
        source = Source.read(self.config, "config")
        project = Project(source, self.system_version, self.secrets)
        return project, load_policy(policy_source(source, self.policy), project.criteria)

    def check_options(self) -> None:
        if self.cache not in list(CacheMode):
            raise ConfigError(f"No cache mode {self.cache!r}. {suggest(self.cache, CacheMode)}")
        if self.max_runtime_s is not None and not 0 < self.max_runtime_s < math.inf:
            raise ConfigError("The maximum runtime should be a positive number of seconds.")
        version = self.system_version
        # An unset variable in a CI script must not quietly select the version in the file.
        if version is not None and not (version.strip() and version.isprintable()):
            raise ConfigError("The system version should be one line of text, and not empty.")
