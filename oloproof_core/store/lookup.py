"""Finding a project's store and its runs from oloproof.yaml."""

import os
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from pydantic import BaseModel

from oloproof_core.config.settings import Name
from oloproof_core.config.source import Given, Source
from oloproof_core.store import runs
from oloproof_core.store.backends import STORE_URL
from oloproof_core.store.database import Store
from oloproof_core.store.home import home_of
from oloproof_core.store.run import Run
from oloproof_core.vocabulary import Category

CONFIG_FILE = "oloproof.yaml"
POLICY_FILE = "release.yaml"
# Not the folder's name, which differs from one clone to the next.
DEFAULT_PROJECT = "imported"


class _Header(BaseModel):
    """Only these settings are read, so that a mistake elsewhere does not hide stored runs."""

    project: Name
    egress: tuple[Category, ...] = ()


def read_config(config: Given | Source) -> Source:
    """The project file. A folder that only holds imported runs needs none beside its policy."""
    if not isinstance(config, Source | Mapping) and _is_left_out(path := Path(config)):
        return without_a_file(path)
    return Source.read(config, "config")


def without_a_file(path: Path) -> Source:
    return Source(str(path), {"project": DEFAULT_PROJECT}, path.absolute())


def _is_left_out(path: Path) -> bool:
    is_absent = path.name == CONFIG_FILE and not os.path.lexists(path)
    return is_absent and os.path.lexists(path.with_name(POLICY_FILE))


def policy_source(config: Source, policy: Given | None) -> Source:
    return Source.read(config.near(POLICY_FILE) if policy is None else policy, "policy")


@contextmanager
def open_store(config: Source) -> Iterator[Store]:
    with closing(Store(home_of(config.folder), os.environ.get(STORE_URL))) as store:
        runs.mark_dead_runs(store)
        yield store


def project_name(config: Given | Source) -> str:
    return read_config(config).validate(_Header).project


def egress_of(config: Given | Source) -> tuple[Category, ...]:
    return read_config(config).validate(_Header).egress


@contextmanager
def stored_run(
    name: str,
    config: Given | Source = CONFIG_FILE,
    system_version: str | None = None,
    experiments: bool = False,
) -> Iterator[Run]:
    """Open a finished run with its own policy. `system_version` limits which runs match."""
    source = read_config(config)
    header = source.validate(_Header)
    with open_store(source) as store:
        row = runs.find(
            store, header.project, name, version=system_version, experiments=experiments
        )
        yield Run(store, row, egress=header.egress)
