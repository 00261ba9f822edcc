"""`module:function` to a function and the version of its code."""

import importlib
import sys
import threading
from collections.abc import Callable, Sequence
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
    target: Any
    version: str


def load(reference: Any, folder: Path, needs: Sequence[str] = ("__call__",)) -> Loaded:
    """The object that `module:name` names, which must have the attributes in `needs`."""
    # Nothing tells whether a live object changed, so what it returns is never reused.
    loaded = (
        _load(reference, folder) if isinstance(reference, str) else Loaded(reference, uuid4().hex)
    )
    for name in needs:
        if not hasattr(loaded.target, name):
            lack = "is not a function" if name == "__call__" else f"has no `{name}` method"
            raise ConfigError(f"{reference if isinstance(reference, str) else 'it'} {lack}.")
    return loaded


def _load(reference: str, folder: Path) -> Loaded:
    module, _, name = reference.partition(":")
    with _importing:
        sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
        if _imported.get(module) != (sources := project_sources(module, folder)):
            _forget(sources)
        target = _import(module, name)
        # Again, since importing it may have put more of the project on the path.
        sources = _imported[module] = project_sources(module, folder)
    version = digest(reference, *(f"{name}={sha}" for name, (_, sha) in sorted(sources.items())))
    return Loaded(target, version)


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


def _import(module: str, name: str) -> Any:
    try:
        imported = importlib.import_module(module)
    except (Exception, SystemExit) as error:
        detail = Scrubber().clean(f"{type(error).__name__}: {error}")
        raise ConfigError(f"importing {module!r} raised {type(error).__name__}.", detail) from None
    try:
        return attrgetter(name)(imported)
    except AttributeError:
        raise ConfigError(f"the module {module!r} has no function {name!r}.") from None
