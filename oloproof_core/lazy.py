"""A package's public names, imported on first use."""

from collections.abc import Callable, Collection, Sequence
from importlib import import_module
from typing import Any


def exports(package: str, names: Collection[str], homes: Sequence[str]) -> Callable[[str], Any]:
    """A module's `__getattr__`. `homes` are tried in turn, so the lightest comes first."""

    def find(name: str) -> Any:
        for home in homes if name in names else ():
            if hasattr(module := import_module(f"{package}.{home}"), name):
                return getattr(module, name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
