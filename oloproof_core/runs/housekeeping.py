"""Bounding a store that grows every night."""

from oloproof_core.config.source import Given, Source
from oloproof_core.errors import ConfigError
from oloproof_core.results import Document
from oloproof_core.runs.baseline import AUTO, resolve
from oloproof_core.runs.stored import open_store, project_name
from oloproof_core.store import pruning, runs
from oloproof_core.store.database import Store

OPENING = "opening"  # held while a run's suite is stored and before its row is


class Pruned(Document):
    removed: tuple[str, ...]
    spared: dict[str, str]  # older runs, and why


def prune(config: Given, keep: int, dry_run: bool = False) -> Pruned:
    """Remove all but the project's `keep` newest runs, and those that something rests on."""
    project = project_name(config)
    with open_store(Source.read(config, "config")) as store, store.locks.exclusive(OPENING):
        if running := runs.running(store):
            raise ConfigError(f"The run {running[0]} is using the store. Prune when it has ended.")
        older, needed = runs.ids(store, project)[max(keep, 1) :], _needed(store, project)
        removed = tuple(run_id for run_id in older if run_id not in needed)
        if not dry_run:
            pruning.remove(store, removed)
    return Pruned(removed=removed, spared={id: needed[id] for id in older if id in needed})


def _needed(store: Store, project: str) -> dict[str, str]:
    needed = dict.fromkeys(pruning.labelled_runs(store), "labels rest on it")
    for night in runs.last_nights(store, project, None, 1, complete=True):
        needed[night.id] = "the drift alarm goes on from it"
    if baseline := resolve(store, project, AUTO):
        needed[baseline.id] = "it is the baseline"
    return needed
