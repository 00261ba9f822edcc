"""Bundles whose checksum and digests are right, although what they hold is damaged."""

import json
import shutil

import pytest
from sqlalchemy import func, select

from oloproof_core import ConfigError
from oloproof_core.config.source import Source
from oloproof_core.push.bundle import write_bundle
from oloproof_core.push.protocol import name_of
from oloproof_core.store.lookup import open_store, stored_run
from oloproof_core.store.tables import CASES
from tests.core.push.test_bundle import EVERYTHING, rewrite, unpacked
from tests.fuzz import damaged, fuzz
from tests.support.project import cases

VALIDATION = {"criterion": "right", "version": "v", "source": "s", "models": "m", "is_sample": True}
VALIDATION |= {"pairs": [[1, 1], [None, 0]], "answers": ["a", "b"]}


def sizes(project):
    with open_store(Source.read(project.config_path, "config")) as store:
        tables = CASES.metadata.tables.values()
        return {t.name: store.rows(select(func.count()).select_from(t))[0][0] for t in tables}


@pytest.fixture
def sound(project):
    """The lines of a good system's bundle. The project is left with a bad one and a new store."""
    project.cases(cases(6, metadata={"topic": "sums"}))
    project.configure(egress=EVERYTHING, slices=["metadata.topic"])
    project.rules({"kind": "non_inferiority", "margin": 0.05}, early_stopping=True)
    project.function("def answer(case): return {'label': 'yes'}")
    project.evaluate(system_version="main")
    with stored_run("latest", project.config_path) as run:
        write_bundle(run, project.folder / "main.olo")
    shutil.rmtree(project.folder / ".oloproof")
    project.function("def answer(case): return {'label': 'no'}")
    project.evaluate(system_version="bad")
    manifest, _, *parts = unpacked(project).splitlines()
    evaluators = {"validations": [VALIDATION], "retired": [["other", "v"]]}
    return [manifest, json.dumps(evaluators).encode(), *parts]


def is_refused(project, sound, at, line):
    """With one line replaced, the bundle leaves nothing behind, or else blocks the bad system."""
    lines, before = [*sound[:at], line, *sound[at + 1 :]], sizes(project)
    lines[0] = lines[0].replace(name_of(sound[at]).encode(), name_of(line).encode())
    # A run that the store has already would not be read again.
    run_id = json.loads(sound[0])["run"]["id"]
    lines[0] = lines[0].replace(run_id.encode(), f"run_{name_of(line)[:12]}".encode())
    rewrite(project, b"\n".join(lines) + b"\n")
    try:
        found = project.evaluate(system_version="bad", baseline=str(project.folder / "main.olo"))
    except ConfigError as error:
        if "main.olo" in error.message:
            assert sizes(project) == before, f"a part was kept: {error}"
        return True
    assert found.stop is None and not found.allowed, found.stop
    return False


@pytest.mark.slow
def test_any_value(project, sound):
    def attempt(rng):
        at = rng.choice([0, 0, *range(len(sound))])
        is_refused(project, sound, at, damaged(rng, json.loads(sound[at])))

    fuzz(attempt, 25)


def test_a_wrong_last_part_leaves_neither_cases_nor_validations(project, sound):
    assert is_refused(project, sound, len(sound) - 1, b'{"judgments": [{}]}')
    assert not is_refused(project, sound, 0, sound[0])


def test_a_plan_of_interim_analyses_that_cannot_be_followed(project, sound):
    for wrong in {"first_look": 0}, {"first_look": -1}, {"first_look": 10**400}, {"growth": 1e308}:
        manifest = json.loads(sound[0])
        manifest["run"]["early_stopping"] |= wrong
        assert is_refused(project, sound, 0, json.dumps(manifest).encode())
