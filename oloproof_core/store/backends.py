"""All that differs between SQLite and PostgreSQL."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from sqlalchemy import URL, Engine, Table, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError

from oloproof_core.errors import ConfigError
from oloproof_core.store.locks import AdvisoryLocks, FileLocks
from oloproof_core.store.tables import add_postgresql_options

if TYPE_CHECKING:
    from sqlalchemy.dialects.postgresql import Insert as PostgresInsert
    from sqlalchemy.dialects.sqlite import Insert as SqliteInsert

STORE_URL = "OLOPROOF_STORE_URL"

_BUSY_TIMEOUT_S = 60
_CONNECT_TIMEOUT_S = 10


class Backend(NamedTuple):
    name: str  # holds no password, so it may be shown
    engine: Engine
    reader: Engine  # for a single query, outside any transaction
    locks: FileLocks | AdvisoryLocks
    insert: Callable[[Table], SqliteInsert | PostgresInsert]  # takes ON CONFLICT clauses


def sqlite(home: Path) -> Backend:
    from sqlalchemy.dialects.sqlite import insert

    path = home / "store.sqlite"
    engine = _engine(URL.create("sqlite", database=str(path)), {"timeout": _BUSY_TIMEOUT_S})

    @event.listens_for(engine, "connect")
    def tune(connection: Any, _: object) -> None:
        # With a write-ahead log, NORMAL loses nothing when a process dies and never corrupts.
        connection.execute("PRAGMA synchronous = NORMAL")
        if not path.stat().st_size:
            path.chmod(0o600)

    return Backend(str(path), engine, engine, FileLocks(home / "locks"), insert)


def postgresql(address: str) -> Backend:
    from sqlalchemy.dialects.postgresql import insert

    try:
        url = make_url(address)
    except ArgumentError, ValueError:
        url = None
    if (
        not url
        or url.get_backend_name() not in ("postgres", "postgresql")
        or "@" in (url.host or "")
    ):
        raise ConfigError(
            "The store's URL should look like postgresql://user:password@host/database, "
            "with any @ in the password written as %40."
        )
    if not find_spec("psycopg"):
        raise ConfigError("PostgreSQL needs oloproof-flows installed with its `postgres` extra.")
    add_postgresql_options()
    options = {"connect_timeout": _CONNECT_TIMEOUT_S}
    url = url.set(drivername="postgresql+psycopg")
    engine = _engine(url, options, pool_pre_ping=True)
    # A ping, BEGIN and ROLLBACK would make each query four round trips. Nothing is prepared,
    # because a plan that was made while a table was small would be kept.
    reader = _engine(url, options | {"prepare_threshold": None}, isolation_level="AUTOCOMMIT")

    @event.listens_for(engine, "connect")
    def tune(connection: Any, _: object) -> None:
        # We read every cursor to its end. A plan that favours the first rows can be quadratic.
        connection.execute("SET cursor_tuple_fraction = 1")
        connection.commit()

    name = f"postgresql://{url.host or ''}/{url.database or ''}"
    return Backend(name, engine, reader, AdvisoryLocks(engine), insert)


def _engine(url: URL, connect_args: dict[str, Any], **options: Any) -> Engine:
    # Parameters are case content, which must stay out of error messages.
    return create_engine(
        url, connect_args=connect_args, max_overflow=-1, hide_parameters=True, **options
    )
