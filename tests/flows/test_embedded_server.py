import signal
import sqlite3
from contextlib import closing

import psutil
import pytest

from oloproof_flows.server import local_server
from tests.support.processes import is_gone
from tests.support.project import cases
from tests.support.waiting import until


def states(project, table):
    with closing(sqlite3.connect(project.folder / ".oloproof/prefect/prefect.db")) as database:
        return [
            name for (name,) in database.execute(f"SELECT state_name FROM {table} ORDER BY created")
        ]


def contents(folder):
    """The database as SQL. Alembic writes a table's constraints in no fixed order."""
    with closing(sqlite3.connect(folder / "prefect.db")) as database:
        database.execute("DROP TABLE IF EXISTS older")
        schema = database.execute("SELECT name, sql FROM sqlite_master WHERE sql IS NOT NULL")
        lines = {name: {line.strip(", \t") for line in sql.splitlines()} for name, sql in schema}
        return lines, database.execute("SELECT * FROM alembic_version").fetchall()


@pytest.mark.slow
def test_a_new_database_is_what_prefect_itself_migrates_an_older_one_to(tmp_path):
    new, older = tmp_path / "new", tmp_path / "older"
    older.mkdir()
    with closing(sqlite3.connect(older / "prefect.db")) as database:
        database.execute("CREATE TABLE older (id)")
    with local_server(older, meanwhile=lambda url: start_and_stop(new)):
        assert contents(new) == contents(older)


def start_and_stop(folder):
    with local_server(folder):
        pass


def test_a_mistake_in_the_files_is_reported_without_waiting_for_the_server(project):
    project.write("cases.jsonl", "{")
    run = project.cli("run", "--prefect")
    assert run.code == 2 and "cases.jsonl:1" in run.err
    assert not (project.folder / ".oloproof/prefect/prefect.db").exists()


@pytest.mark.slow
def test_it_records_every_task_run_and_ends_with_the_command(project, system):
    project.cases(cases(800))
    assert project.cli("run", "--prefect").code == 0
    assert states(project, "task_run") == ["Completed"] * (2 * 16 + 3)

    for number, code in [(signal.SIGINT, 5), (signal.SIGKILL, -9)]:
        system.take_calls()
        system.hang_after(4)
        command = project.start("run", "--prefect", "--cache", "refresh")
        until(lambda: len(system.calls) == 12)
        [server] = psutil.Process(command.process.pid).children()
        assert server.environ()["PREFECT_SERVER_ANALYTICS_ENABLED"] == "false"
        assert command.signal(number).finish().code == code
        until(lambda: is_gone(server))  # noqa: B023 - called at once
    assert states(project, "flow_run")[:2] == ["Allowed", "Cancelled"]
