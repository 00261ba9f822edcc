"""Creating a store, and migrating one that an earlier release wrote."""

from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

from sqlalchemy import Column, Connection, MetaData, String, Table, inspect, select

from oloproof_core.errors import StoreError
from oloproof_core.store.tables import REVISION, STORE, metadata

if TYPE_CHECKING:
    from alembic.config import Config

VERSION = Table("oloproof_version", MetaData(), Column("version_num", String(32), primary_key=True))


def is_current(connection: Connection) -> bool:
    return _revision(connection) == REVISION


def bring_up_to_date(connection: Connection, name: str) -> None:
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        connection.exec_driver_sql("BEGIN IMMEDIATE")  # the driver leaves DDL outside otherwise
    if _revision(connection) is not None:
        _migrate(connection, name)
    elif set(inspect(connection).get_table_names()) & set(metadata.tables):
        raise StoreError(
            f"{name} holds another program's tables. Set OLOPROOF_HOME or OLOPROOF_STORE_URL."
        )
    else:
        # The same schema that the migrations build, without the time to import Alembic.
        metadata.create_all(connection, checkfirst=False)
        VERSION.create(connection)
        connection.execute(VERSION.insert().values(version_num=REVISION))
        connection.execute(STORE.insert().values(id=uuid4().hex))


def alembic_config(connection: Connection) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    folder = Path(__file__).with_name("migrations")
    config.set_main_option("script_location", str(folder).replace("%", "%%"))
    return config


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table(VERSION.name):
        return None
    return str(connection.scalar(select(VERSION.c.version_num)))


def _migrate(connection: Connection, name: str) -> None:
    from alembic import command, util

    try:
        command.upgrade(alembic_config(connection), "head")
    except util.CommandError:
        raise StoreError(f"{name} was written by a newer oloproof-flows. Upgrade.") from None
