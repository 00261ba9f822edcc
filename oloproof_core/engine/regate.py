"""Opening a stored run to decide it again, and finding the baseline that a user names."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from oloproof_core.config.policy import load_policy
from oloproof_core.config.source import Given
from oloproof_core.engine.staleness import unless_whole, why_short_of
from oloproof_core.errors import ConfigError
from oloproof_core.gate.baseline import resolve
from oloproof_core.store.locks import OPENING
from oloproof_core.store.lookup import CONFIG_FILE, policy_source, read_config, stored_run
from oloproof_core.store.run import Run
from oloproof_core.store.tables import RunRow
from oloproof_core.vocabulary import AUTO, BUNDLE_SUFFIX, BaselineChoice
lazy from oloproof_core.push.bundle import baseline_from


@contextmanager
def run_to_gate(
    name: str,
    config: Given = CONFIG_FILE,
    policy: Given | None = None,
    baseline: str | None = None,
    system_version: str | None = None,
) -> Iterator[Run]:
    """A finished run, under today's policy. It keeps its own baseline unless given another."""
    source = read_config(config)
    with stored_run(name, source, system_version) as run:
        run = run.with_policy(load_policy(policy_source(source, policy), list(run.specs.values())))
        yield run if baseline is None else against(run, baseline)


def against(run: Run, baseline: str) -> Run:
    with run.store.locks.exclusive(OPENING):
        found = find_baseline(run, baseline)
    if found and not run.row.stop and (why := why_short_of(run, Run(run.store, found))):
        raise ConfigError(f"{why} {unless_whole(run)}")
    choice = BaselineChoice.COMPARED if _names_a_run(baseline) else BaselineChoice.AUTOMATIC
    return run.with_baseline(found.id if found else None, choice)


def choice_for_a_new_run(baseline: str) -> BaselineChoice:
    """`latest` is written once into a pipeline, and then means whatever ran last."""
    is_id = _names_a_run(baseline) and not baseline.startswith("latest")
    return BaselineChoice.BY_ID if is_id else BaselineChoice.AUTOMATIC


def _names_a_run(baseline: str) -> bool:
    return baseline != AUTO and not baseline.lower().endswith(BUNDLE_SUFFIX)


def find_baseline(candidate: Run, name: str) -> RunRow | None:
    """A run's name, `auto` or the path of a bundle. The caller holds the OPENING lock."""
    if not name.lower().endswith(BUNDLE_SUFFIX):
        return resolve(candidate, name)
    return baseline_from(Path(name), candidate)
