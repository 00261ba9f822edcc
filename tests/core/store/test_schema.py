import os
import sqlite3
import stat
from contextlib import closing

import psycopg
import pytest
from alembic import command
from alembic.script import ScriptDirectory
from sqlalchemy import NullPool, create_engine, inspect

from oloproof_core.store.database import Store
from oloproof_core.store.schema import EVIDENCE
from oloproof_workspace.models import SCHEMA
from tests.support.project import cases
from tests.support.system import answer


def alter(project, statement):
    with closing(sqlite3.connect(project.folder / ".oloproof/store.sqlite")) as database, database:
        database.execute(statement)


@pytest.mark.parametrize("schema", [EVIDENCE, SCHEMA], ids=["core", "workspace"])
def test_the_migrations_build_the_tables_that_the_code_declares(either_store, schema):
    url = os.environ.get("OLOPROOF_STORE_URL", "sqlite://")
    with create_engine(url, poolclass=NullPool).begin() as connection:
        config = schema.alembic_config(connection)
        command.upgrade(config, "head")
        command.check(config)  # raises on any difference
        assert ScriptDirectory.from_config(config).get_current_head() == schema.revision


def test_a_store_from_a_newer_release_is_refused(project):
    project.evaluate()
    alter(project, "UPDATE oloproof_version SET version_num = '9999'")
    run = project.cli("run")
    assert run.code == 5 and "newer oloproof-flows" in run.err


def test_another_programs_store_is_left_alone(project):
    (project.folder / ".oloproof").mkdir()
    alter(project, "CREATE TABLE runs (theirs)")
    assert "another program's tables" in project.cli("run").err


def test_a_damaged_store_is_named(project):
    project.write(".oloproof/store.sqlite", "not a database" * 100)
    run = project.cli("run")
    assert run.code == 5 and "store.sqlite failed: file is not a database" in run.err


def test_the_folder_is_private_and_ignores_itself(project):
    project.evaluate()
    folder = project.folder / ".oloproof"
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert (folder / ".gitignore").read_text() == "*\n"


def test_projects_that_share_a_home_keep_their_runs_apart(project, tmp_path):
    project.environment["OLOPROOF_HOME"] = str(tmp_path / "home")
    first = project.cli("run", "--json").json["run_id"]
    project.configure(project="other")
    project.cli("run")
    project.configure(project="demo")
    assert project.cli("gate", "--json").json["run_id"] == first
    assert not (project.folder / ".oloproof").exists()


def test_a_postgresql_store_that_is_down_is_named_without_its_password(project, system):
    system.stop()
    project.environment["OLOPROOF_STORE_URL"] = f"postgres://me:hunter2@127.0.0.1:{system.port}/db"
    run = project.cli("run")
    assert run.code == 5 and "postgresql://127.0.0.1/db failed" in run.err
    assert "hunter2" not in run.err


def test_rows_larger_than_a_page_all_come_back(either_store, project, system):
    system.respond = lambda call: answer(text="x" * 300_000)
    project.cases([case | {"input": "y" * 300_000} for case in cases(30)])
    project.configure(replicates=2)
    assert (project.evaluate().metric("right").n_observed, len(system.calls)) == (30, 60)


def test_a_password_with_an_at_sign_is_not_shown_as_part_of_the_host(project):
    project.environment["OLOPROOF_STORE_URL"] = "postgres://me:hunter@second-half@127.0.0.1:1/db"
    run = project.cli("run")
    assert run.code == 2 and "%40" in run.err and "second-half" not in run.err


@pytest.mark.slow
def test_a_read_outlasts_the_end_of_its_idle_connection(postgres, tmp_path):
    url = postgres()
    with closing(Store(tmp_path, url)) as store, psycopg.connect(url, autocommit=True) as other:
        secret = store.secret
        ended = other.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
            " WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
        assert ended.fetchall() and store.secret == secret


def test_only_verdicts_that_can_be_reused_are_indexed_on_either_database(either_store, project):
    project.evaluate()
    url = os.environ.get("OLOPROOF_STORE_URL", f"sqlite:///{project.folder}/.oloproof/store.sqlite")
    engine = create_engine(url, poolclass=NullPool)
    [index] = inspect(engine).get_indexes("judgments")
    assert "IS NOT NULL" in str(index["dialect_options"][f"{engine.dialect.name}_where"])
