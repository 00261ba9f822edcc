"""The process of a local Prefect server, which server.py starts."""

import asyncio
import gc
import socket
import sqlite3
import sys
import threading
import zlib
from contextlib import closing
from pathlib import Path

lazy import prefect
lazy import uvicorn
lazy from alembic.operations import Operations
lazy from alembic.runtime.migration import MigrationContext, MigrationStep
lazy from alembic.script import ScriptDirectory
lazy from prefect.server.database import provide_database_interface
lazy from prefect.server.database.alembic_commands import alembic_config
lazy from sqlalchemy import create_engine

from oloproof_core.lazy import deferring

# Prefect imports these for features that a local server seldom uses.
_SELDOM_USED = "asyncpg", "fsspec", "griffe", "jinja2", "jsonschema", "key_value", "httpx._main"


def serve_until_stdin_closes(socket_fd: int, database: Path) -> None:
    """Its input also closes if the parent is killed, so the server never outlives it."""
    gc.disable()  # starting creates many objects and little garbage
    with deferring(*_SELDOM_USED):
        from prefect.server.api.server import create_app
    migrate(database)
    config = uvicorn.Config(create_app(), log_level="warning", timeout_graceful_shutdown=2)
    server = uvicorn.Server(config)
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()

    def stop_with_parent() -> None:
        sys.stdin.read()
        server.should_exit = True

    threading.Thread(target=stop_with_parent, daemon=True).start()
    server.run(sockets=[socket.socket(fileno=socket_fd)])
    gc.freeze()  # skip the collection at exit


def migrate(path: Path) -> None:
    """Bring the database up to date, unless it is marked as migrated by this version of Prefect."""
    mark = zlib.crc32(prefect.__version__.encode()) >> 1
    with closing(sqlite3.connect(path, timeout=60)) as database:
        if database.execute("PRAGMA user_version").fetchone() == (mark,):
            return
        if database.execute("SELECT name FROM sqlite_master").fetchall():
            asyncio.run(provide_database_interface().create_db())
        else:
            _create(database)
        database.execute(f"PRAGMA user_version = {mark}")


def _create(database: sqlite3.Connection) -> None:
    """Run Prefect's migrations in memory, and copy the result in one transaction.

    Through its asynchronous driver they take twice as long, as each statement changes threads.
    """
    interface = provide_database_interface()
    scripts = ScriptDirectory.from_config(alembic_config())
    scripts.version_locations = [str(interface.orm.versions_dir)]
    steps = [
        MigrationStep.upgrade_from_script(scripts.revision_map, script)
        for script in reversed(list(scripts.walk_revisions()))
    ]
    options = {
        "fn": lambda *_: steps,
        "target_metadata": interface.Base.metadata,  # which says how constraints are named
        "transaction_per_migration": True,
    }
    with closing(sqlite3.connect(":memory:")) as memory:
        with create_engine("sqlite://", creator=lambda: memory).connect() as connection:
            context = MigrationContext.configure(connection, opts=options)
            with Operations.context(context):
                context.run_migrations()
            connection.commit()
        memory.backup(database)


if __name__ == "__main__":
    serve_until_stdin_closes(int(sys.argv[1]), Path(sys.argv[2]))
