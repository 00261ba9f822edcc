"""The folder that the product keeps a project's files in."""

import os
from pathlib import Path

from oloproof_core.errors import StoreError


def home_of(project_folder: Path) -> Path:
    """The folder for everything that the product keeps for a project."""
    named = os.environ.get("OLOPROOF_HOME")
    return (Path(named).expanduser() if named else project_folder / ".oloproof").absolute()


def make_private(folder: Path) -> Path:
    try:
        if not folder.exists():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (folder / ".gitignore").write_text("*\n")
    except OSError as error:
        raise StoreError(f"{folder}: cannot be created: {error.strerror}.") from None
    return folder
