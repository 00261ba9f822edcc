"""The connection to a store."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from copy import copy
from functools import cache, cached_property
from operator import itemgetter
from pathlib import Path
from typing import Any, Self

from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    FromClause,
    Insert,
    Row,
    Select,
    Table,
    bindparam,
    literal,
    select,
    tuple_,
)
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import class_mapper
from sqlalchemy.sql.compiler import SQLCompiler

from oloproof_core.errors import StoreError
from oloproof_core.store.backends import postgresql, sqlite
from oloproof_core.store.home import make_private
from oloproof_core.store.schema import EVIDENCE, Schema
from oloproof_core.store.tables import STORE

AnyRow = Row[*tuple[Any, ...]]
AnySelect = Select[*tuple[Any, ...]]


PAGE_BYTES = 2_000_000


def in_chunks(positions: Sequence[int]) -> Iterator[Sequence[int]]:
    """Split positions into chunks that fit one statement's parameters and a short transaction."""
    return (positions[start : start + 500] for start in range(0, len(positions), 500))


def among(column: ColumnElement[int], positions: Sequence[int]) -> ColumnElement[bool]:
    """Match these positions. Consecutive ones become a range, which always uses the index."""
    if positions and list(positions) == list(range(positions[0], positions[0] + len(positions))):
        return column.between(positions[0], positions[-1])
    return column.in_(positions)


@cache  # building a small query takes longer than running it
def _matching(table: FromClause, *names: str) -> Executable:
    return select(table).filter_by(**{name: bindparam(name) for name in names})


class Bulk:
    """A compiled insert that passes rows straight to the driver, skipping type conversion."""

    def __init__(self, statement: SQLCompiler) -> None:
        self._text, order = statement.string, statement.positiontup
        self._arranged = itemgetter(*order) if order else None

    def run(self, connection: Connection, rows: Sequence[dict[str, Any]]) -> None:
        connection.exec_driver_sql(self._text, list(map(self._arranged or dict, rows)))


class Store:
    """SQLite in `home`, or the PostgreSQL database at `url`."""

    def __init__(self, home: Path, url: str | None = None) -> None:
        self.home = home
        backend = postgresql(url) if url else sqlite(make_private(home))
        self.name, self._engine, self._reader, self.locks, self.insert = backend
        # Our threads queue here, because SQLite makes a second writer sleep and poll.
        self._writing = threading.Lock()
        self._bulks: dict[tuple[Table, bool], Bulk] = {}
        self._remembered: dict[type, dict[object, list[Any]]] = {}
        self.require(EVIDENCE)

    def require(self, schema: Schema) -> None:
        with self.reading() as connection:
            is_current = schema.is_current(connection)
        if not is_current:
            with self.locks.exclusive("schema"), self.writing() as connection:
                schema.bring_up_to_date(connection, self.name)

    def close(self) -> None:
        self._engine.dispose()
        self._reader.dispose()

    @cached_property
    def identity(self) -> str:
        return str(self.rows(select(STORE.c.id))[0].id)

    @property
    def secret(self) -> str:
        return str(self.rows(select(STORE.c.secret))[0].secret)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._naming_failures(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def _naming_failures(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            cause = str(error.orig).partition("\n")[0]  # later lines may quote a row
            raise StoreError(f"The store at {self.name} failed: {cause}.") from None

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with self._writing, self.reading() as connection, connection.begin():
            yield connection

    def rows(self, statement: Executable, /, **parameters: Any) -> Sequence[AnyRow]:
        def read() -> Sequence[AnyRow]:
            with self._reader.connect() as connection:
                return connection.execute(statement, parameters).all()

        with self._naming_failures():
            try:
                return read()
            except DBAPIError as error:
                if not error.connection_invalidated:
                    raise
                return read()  # the server had closed the pool's idle connections

    def load[Model](
        self, kind: type[Model], statement: Executable, /, **parameters: Any
    ) -> list[Model]:
        """Whole rows as their model, made as the ORM does it, since the constructor is slow."""
        new, loaded = class_mapper(kind).class_manager.new_instance, []
        for row in self.rows(statement, **parameters):
            loaded.append(model := new())
            vars(model).update(zip(row._fields, row, strict=True))
        return loaded

    def matching[Model](self, kind: type[Model], /, **equal: Any) -> list[Model]:
        """The rows that have these values, none of which is None."""
        known, key = self._remembered.get(kind, {}), tuple(equal.items())
        if key not in known:
            known[key] = self.load(kind, _matching(class_mapper(kind).local_table, *equal), **equal)
        return known[key]

    def remembering(self, *kinds: type) -> Self:
        """This store, but `matching` reads rows of these kinds once and never sees them change."""
        view = copy(self)
        view._remembered = {kind: {} for kind in kinds}
        return view

    def batches(self, statement: Executable, /, **parameters: Any) -> Iterator[Sequence[AnyRow]]:
        """Read many small rows. Larger batches set off full garbage collections, and are slower."""
        with (
            self.reading() as connection,
            connection.execution_options(yield_per=500).execute(statement, parameters) as result,
        ):
            yield from result.partitions()

    def write(self, statement: Executable, rows: Sequence[dict[str, Any]] | None = None) -> int:
        """Returns how many rows a single statement changed."""
        with self.writing() as connection:
            return connection.execute(statement, rows).rowcount

    def compact(self) -> None:
        """Return freed space to the file system. PostgreSQL needs no help with that."""
        if self._engine.dialect.name == "sqlite":
            with self._writing, self.reading() as connection:
                connection.exec_driver_sql("VACUUM")
                connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def upsert(self, table: Table) -> Insert:
        insert = self.insert(table)
        rest = {each.name: insert.excluded[each.name] for each in table.c if not each.primary_key}
        return insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=rest)

    def bulk(self, table: Table, replace: bool = False) -> Bulk:
        """An insert that skips a row that is there already, or replaces it."""
        if (table, replace) not in self._bulks:
            insert = self.upsert(table) if replace else self.insert(table).on_conflict_do_nothing()
            self._bulks[table, replace] = Bulk(insert.compile(self._engine))
        return self._bulks[table, replace]

    def add_rows(self, table: Table, rows: Sequence[dict[str, Any]]) -> None:
        if rows:
            with self.writing() as connection:
                self.bulk(table).run(connection, rows)

    def pages(
        self, statement: AnySelect, key: Sequence[ColumnElement[Any]]
    ) -> Iterator[list[AnyRow]]:
        """Read rows of any size a few megabytes at a time, holding no connection in between.

        `key` must be the statement's first columns, and must identify a row.
        """
        rest = statement = statement.order_by(*key).execution_options(yield_per=16)
        while True:
            page, size = [], 0
            with self.reading() as connection, closing(connection.execute(rest)) as result:
                for row in result:
                    page.append(row)
                    size += sum([len(cell) for cell in row if type(cell) is str])
                    if size > PAGE_BYTES:
                        break
            if page:
                yield page
            if size <= PAGE_BYTES:
                return
            rest = statement.where(tuple_(*key) > tuple_(*map(literal, page[-1][: len(key)])))
