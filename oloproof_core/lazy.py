"""Imports that wait for their first use."""

import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any


@contextmanager
def deferring(*modules: str) -> Iterator[None]:
    """Inside the block, a library that imports one of these modules does so as if with `lazy`.

    Every other import is eager meanwhile, so the block should hold only the library's import.
    """
    mode, chooser = sys.get_lazy_imports(), sys.get_lazy_imports_filter()
    sys.set_lazy_imports_filter(lambda importer, imported, names: imported.startswith(modules))
    sys.set_lazy_imports("all")
    try:
        yield
    finally:
        sys.set_lazy_imports(mode)
        sys.set_lazy_imports_filter(chooser)


def exports(package: str, names: Collection[str], homes: Sequence[str]) -> Callable[[str], Any]:
    """A module's `__getattr__`. `homes` are tried in turn, so the lightest comes first."""

    def find(name: str) -> Any:
        for home in homes if name in names else ():
            if hasattr(module := import_module(f"{package}.{home}"), name):
                return getattr(module, name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
