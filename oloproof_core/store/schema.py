"""Creating a store, and migrating one that an earlier release wrote."""

import secrets
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from sqlalchemy import Column, Connection, MetaData, String, Table, inspect, select
lazy from alembic import command, util
lazy from alembic.config import Config

from oloproof_core.errors import StoreError
from oloproof_core.store.migrating import keep_no_statistics
from oloproof_core.store.tables import REVISION, STORE, metadata

_SCRIPTS = Path(__file__).with_name("migrations")


class Schema(NamedTuple):
    """A set of tables with its own migrations. The core has one, and the workspace another."""

    metadata: MetaData
    revision: str
    version_table: str
    migrations: Path
    fill: Callable[[Connection], object] | None = None  # inserts a new store's first rows

    def is_current(self, connection: Connection) -> bool:
        return self._revision(connection) == self.revision

    def bring_up_to_date(self, connection: Connection, name: str) -> None:
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            connection.exec_driver_sql("BEGIN IMMEDIATE")  # sqlite3 would not BEGIN for DDL
        if self._revision(connection) is not None:
            self._migrate(connection, name)
        elif set(inspect(connection).get_table_names()) & set(self.metadata.tables):
            raise StoreError(
                f"{name} holds another program's tables. Set OLOPROOF_HOME or OLOPROOF_STORE_URL."
            )
        else:
            # The same schema that the migrations build, without the time to import Alembic.
            self.metadata.create_all(connection, checkfirst=False)
            (version := self._version()).create(connection)
            connection.execute(version.insert().values(version_num=self.revision))
            if self.fill:
                self.fill(connection)

    def alembic_config(self, connection: Connection) -> Config:
        config = Config(attributes={"connection": connection, "schema": self})
        for option, folder in {
            "script_location": _SCRIPTS,
            "version_locations": self.migrations,
        }.items():
            config.set_main_option(option, str(folder).replace("%", "%%"))
        config.set_main_option("path_separator", "newline")
        return config

    def _version(self) -> Table:
        column = Column("version_num", String(32), primary_key=True)
        return Table(self.version_table, MetaData(), column)

    def _revision(self, connection: Connection) -> str | None:
        if not inspect(connection).has_table(self.version_table):
            return None
        return str(connection.scalar(select(self._version().c.version_num)))

    def _migrate(self, connection: Connection, name: str) -> None:
        try:
            command.upgrade(self.alembic_config(connection), "head")
        except util.CommandError:
            raise StoreError(f"{name} was written by a newer oloproof-flows. Upgrade.") from None


def _start(connection: Connection) -> None:
    connection.execute(STORE.insert().values(id=uuid4().hex, secret=secrets.token_hex(32)))
    keep_no_statistics(connection, "cases", "executions", "judgments", "cached_answers")


EVIDENCE = Schema(metadata, REVISION, "oloproof_version", _SCRIPTS / "versions", _start)
