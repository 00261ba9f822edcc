"""Making a library's own imports lazy."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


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
