"""The names that a project's things have in Prefect."""

import re


def slug(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-") or "oloproof"
