"""Shorthand for migrations."""

from typing import Any

from sqlalchemy import Column


def columns(kind: Any, *names: str, **options: Any) -> list[Column[Any]]:
    return [Column(name, kind, **{"nullable": False, **options}) for name in names]
