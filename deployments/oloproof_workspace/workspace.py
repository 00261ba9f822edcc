"""One workspace: its folder, its store, and plain access to its own tables."""

import hmac
import re
import secrets
import threading
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from sqlalchemy import Table, select

from oloproof_core.store.database import Store
from oloproof_core.store.home import make_private
from oloproof_workspace.errors import NotFound
from oloproof_workspace.models import SCHEMA, Row, metadata

DAY_S = 86_400
URL_FILE = "url"  # holds the address that `serve` last used, for the other commands


@dataclass(frozen=True)
class Options:
    url: str = "http://127.0.0.1:8400"  # as browsers see it
    allowed_hosts: tuple[str, ...] = ()  # private HOST:PORT pairs that jobs may call
    max_runtime_s: float = DAY_S  # 0 if it takes no jobs


class Workspace:
    def __init__(self, data: Path, database: str | None, options: Options | None = None) -> None:
        self.data, self.options = make_private(data.absolute()), options or Options()
        self.store = Store(self.data, database)
        self.store.require(SCHEMA)
        self.revised = threading.Event()  # set when this process outdates a decision

    def close(self) -> None:
        self.store.close()

    def remembering(self, *kinds: type) -> Self:
        view = copy(self)
        view.store = self.store.remembering(*kinds)
        return view

    def key_for(self, purpose: str) -> bytes:
        """Derive a separate key for each purpose from the server's one secret."""
        return hmac.digest(self._secret, purpose.encode(), "sha256")

    def key_file(self, name: str) -> bytes:
        """Read a key from the data folder, creating it on first use. It is not in the database."""
        path = self.data / name
        with self.store.locks.exclusive(name):
            if not (path.exists() and path.stat().st_size):
                path.touch(mode=0o600)
                path.write_text(secrets.token_hex(32))
        return bytes.fromhex(path.read_text())

    def all[R: Row](
        self, kind: type[R], order: str | None = None, limit: int = 0, /, **where: Any
    ) -> list[R]:
        """Return the matching rows, sorted by the column `order`. A leading `-` reverses it."""
        found = select(table := table_of(kind)).filter_by(**where).limit(limit or None)
        if order:
            column = table.c[order.lstrip("-")]
            found = found.order_by(column.desc() if order.startswith("-") else column)
        return self.store.load(kind, found)

    def column(self, kind: type[Row], name: str, /, **where: Any) -> set[Any]:
        found = select(table_of(kind).c[name]).filter_by(**where)
        return {value for (value,) in self.store.rows(found)}

    def find[R: Row](self, kind: type[R], /, **where: Any) -> R | None:
        is_by_key = where.keys() == set(table_of(kind).primary_key.columns.keys())
        found = (
            self.store.matching(kind, **where) if is_by_key else self.all(kind, None, 1, **where)
        )
        return next(iter(found), None)

    def get[R: Row](self, kind: type[R], /, **where: Any) -> R:
        if (row := self.find(kind, **where)) is None:
            name = re.sub(r"\B([A-Z])", r" \1", kind.__name__).lower()
            raise NotFound(f"There is no such {name}.")
        return row

    def add(self, *rows: Row) -> None:
        """Insert the rows, skipping any whose primary key exists already."""
        insert = self.store.insert(table_of(type(rows[0]))).on_conflict_do_nothing()
        self.store.write(insert, [row.model_dump() for row in rows])

    def put(self, row: Row) -> None:
        """Insert the row, or replace the one with the same primary key."""
        self.store.write(self.store.upsert(table_of(type(row))), [row.model_dump()])

    def change(self, kind: type[Row], where: dict[str, Any], /, **values: Any) -> bool:
        return bool(self.store.write(table_of(kind).update().filter_by(**where).values(**values)))

    def remove(self, kind: type[Row], /, **where: Any) -> bool:
        return bool(self.store.write(table_of(kind).delete().filter_by(**where)))

    @cached_property
    def _secret(self) -> bytes:
        return self.key_file("server.key")


def table_of(kind: type[Row]) -> Table:
    return metadata.tables[str(kind.__tablename__)]
