"""`module:function` to a function and the version of its code."""

import importlib
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib.util import cache_from_source
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from uuid import uuid4

from pydantic import PlainValidator

from oloproof_core.config.model import problem
from oloproof_core.errors import ConfigError
from oloproof_core.jsondata import digest
from oloproof_core.scrubbing import Scrubber
from oloproof_core.usercode.sources import project_sources

Function = Callable[..., Any]

_importing = threading.RLock()
Sources = dict[str, tuple[Path, str]]
_imported: dict[str, Sources] = {}  # for each module, its own source and its imports' when loaded


def _reference(value: object) -> str | Function:
    if callable(value) or (isinstance(value, str) and all(value.partition(":"))):
        return value
    raise problem("should be `module:function`, such as `bot:answer`.")


Reference = Annotated[str | Function, PlainValidator(_reference)]


class Loaded(NamedTuple):
    function: Function
    version: str


def load(reference: str | Function, folder: Path) -> Loaded:
    if not isinstance(reference, str):
        # Nothing tells whether a live object changed, so what it returns is never reused.
        return Loaded(reference, uuid4().hex)
    module, _, name = reference.partition(":")
    with _importing:
        sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
        sources = project_sources(module, folder)
        if _imported.get(module) != sources:
            _forget(sources)
            _imported[module] = sources
        function = _import(module, name)
    version = digest(reference, *(f"{name}={sha}" for name, (_, sha) in sorted(sources.items())))
    return Loaded(function, version)


def _forget(sources: Sources) -> None:
    """In a notebook or a worker, old code must not answer under the new code's version."""
    for name, (path, _) in sources.items():
        _imported.pop(name, None)
        if name != "__main__":
            sys.modules.pop(name, None)
        # Bytecode is matched on size and whole seconds, which a quick edit can leave the same.
        with suppress(OSError):
            Path(cache_from_source(str(path))).unlink()
    importlib.invalidate_caches()


def _import(module: str, name: str) -> Function:
    try:
        imported = importlib.import_module(module)
    except (Exception, SystemExit) as error:
        detail = Scrubber().clean(f"{type(error).__name__}: {error}")
        raise ConfigError(f"importing {module!r} raised {type(error).__name__}.", detail) from None
    try:
        function: object = attrgetter(name)(imported)
    except AttributeError:
        function = None
    if not callable(function):
        raise ConfigError(f"the module {module!r} has no function {name!r}.")
    return function
