"""Importing the user's `module:name`, and versioning it by its source and that of its imports."""

import ast
import importlib
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from importlib.util import cache_from_source, resolve_name
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from uuid import uuid4

from pydantic import PlainValidator

from oloproof_core.calls.foreign_imports import is_foreign, what_to_change
from oloproof_core.config.settings import problem
from oloproof_core.config.source import InvalidOptions
from oloproof_core.errors import ConfigError
from oloproof_core.jsondata import canonical, digest
from oloproof_core.scrubbing import Scrubber, is_secret_name

Function = Callable[..., Any]

_importing = threading.RLock()
Sources = dict[str, tuple[Path, str]]
_imported: dict[str, Sources] = {}  # for each module, its own source and its imports' when loaded

# For editors: `type: module:Class`, with whatever options that class takes.
CLASS_SCHEMA = {
    "type": "object",
    "properties": {"type": {"type": "string", "pattern": "^[^:]+:.+$"}},
    "required": ["type"],
}

_OURS = {"oloproof_core", "oloproof_flows"}


def is_reference(value: object) -> bool:
    """Whether it has the form `module:name`."""
    return isinstance(value, str) and all(value.partition(":"))


def _reference(value: object) -> str | Function:
    if callable(value) or (isinstance(value, str) and is_reference(value)):
        return value
    raise problem("should be `module:function`, such as `bot:answer`.")


Reference = Annotated[str | Function, PlainValidator(_reference)]


class Loaded(NamedTuple):
    target: Any
    version: str


def load(reference: Any, folder: Path, needs: Sequence[str] = ("__call__",)) -> Loaded:
    """The object that `module:name` names, which must have the attributes in `needs`."""
    # We cannot tell whether an object has changed, so it gets a random version and no cache hits.
    loaded = (
        _load(reference, folder) if isinstance(reference, str) else Loaded(reference, uuid4().hex)
    )
    for name in needs:
        if not hasattr(loaded.target, name):
            lack = "is not a function" if name == "__call__" else f"has no `{name}` method"
            raise ConfigError(f"{reference if isinstance(reference, str) else 'it'} {lack}.")
    return loaded


def load_instance(
    given: object, base: type, options: Mapping[str, Any], folder: Path, under: tuple[str, ...] = ()
) -> Loaded:
    """The class that `module:Class` names, made with `options`; or a live object, as it is.

    The version covers the code alone. `under` is the setting that holds the options.
    """
    if not isinstance(given, str):
        return load(given, folder, needs=())
    cls, version = _load(given, folder, "class")
    if not (isinstance(cls, type) and issubclass(cls, base)):
        raise ConfigError(f"{given} is not a subclass of oloproof_core.{base.__name__}.")
    try:
        return Loaded(cls(**options), version)
    except InvalidOptions as error:
        error.under = under
        raise
    except (Exception, SystemExit) as error:
        detail = Scrubber(secrets_in(options)).clean(str(error))
        raise ConfigError(f"making a {given} raised {type(error).__name__}.", detail) from None


def version_of(options: object) -> str:
    """Options that are not JSON data hold a live object, so they never have a version twice."""
    try:
        return digest(canonical(options))
    except TypeError, ValueError:
        return uuid4().hex


def secrets_in(options: Mapping[str, Any]) -> list[str]:
    """The values of the options that are named like a credential."""
    texts = {name: value for name, value in options.items() if isinstance(value, str)}
    return [value for name, value in texts.items() if is_secret_name(str(name))]


def _load(reference: str, folder: Path, kind: str = "function") -> Loaded:
    module, _, name = reference.partition(":")
    if module.endswith(".py") and (folder / module).is_file():
        dotted = module.removesuffix(".py").removeprefix("./").replace("/", ".")
        raise ConfigError(f"name the module and not its file: `{dotted}:{name}`.")
    with _importing:
        sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
        if _imported.get(module) != (sources := project_sources(module, folder)):
            _forget(sources)
        target = _import(module, name, kind, folder)
        # Again, since importing it may have put more of the project on the path.
        sources = _imported[module] = project_sources(module, folder)
    version = digest(reference, *(f"{name}={sha}" for name, (_, sha) in sorted(sources.items())))
    return Loaded(target, version)


def _forget(sources: Sources) -> None:
    """Unload changed modules, so that a notebook or worker never runs old code as a new version."""
    for name, (path, _) in sources.items():
        _imported.pop(name, None)
        if name != "__main__":
            sys.modules.pop(name, None)
        # Bytecode is matched on size and whole seconds, which a quick edit can leave the same.
        with suppress(OSError):
            Path(cache_from_source(str(path))).unlink()
    importlib.invalidate_caches()


def _import(module: str, name: str, kind: str, folder: Path) -> Any:
    try:
        imported = importlib.import_module(module)
    except (Exception, SystemExit) as error:
        if is_foreign(error):
            files = (path for path, _ in project_sources(module, folder).values())
            raise what_to_change(files, folder) from None
        detail = Scrubber().clean(f"{type(error).__name__}: {error}")
        raise ConfigError(f"importing {module!r} raised {type(error).__name__}.", detail) from None
    try:
        return attrgetter(name)(imported)
    except AttributeError:
        raise ConfigError(f"the module {module!r} has no {kind} {name!r}.") from None


def project_sources(module: str, folder: Path) -> dict[str, tuple[Path, str]]:
    """Map the module and each project module that it imports to its file and digest."""
    roots = [folder, *(Path(entry).absolute() for entry in sys.path if not _is_installed(entry))]
    found: dict[str, tuple[Path, str]] = {}
    seen: set[str] = set()
    pending = [module]
    while pending:
        name = pending.pop()
        if not name or name in seen or name.partition(".")[0] in _OURS:
            continue
        seen.add(name)
        pending.append(name.rpartition(".")[0])
        if path := _file_of(name, roots):
            source = path.read_bytes()
            found[name] = path, sha256(source).hexdigest()
            package = name if path.name == "__init__.py" else name.rpartition(".")[0]
            pending.extend(_imports(source, package))
    return found


def _is_installed(entry: str) -> bool:
    path = Path(entry).absolute()
    standard_library = Path(ast.__file__).parent
    in_packages = bool({"site-packages", "dist-packages"} & set(path.parts))
    return in_packages or path.is_relative_to(standard_library)


def _file_of(name: str, roots: list[Path]) -> Path | None:
    stem = name.replace(".", "/")
    candidates = (root / file for root in roots for file in (f"{stem}/__init__.py", f"{stem}.py"))
    return next((path for path in candidates if path.is_file()), None)


def _imports(source: bytes, package: str) -> Iterator[str]:
    # A module that cannot be parsed is reported when it is imported, if it ever is.
    with suppress(SyntaxError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and (package or not node.level):
                with suppress(ImportError):
                    base = resolve_name("." * node.level + (node.module or ""), package)
                    yield from (f"{base}.{alias.name}" for alias in node.names)
            elif isinstance(node, ast.Call) and "import_module" in ast.unparse(node.func):
                names = (arg.value for arg in node.args[:1] if isinstance(arg, ast.Constant))
                yield from (name for name in names if isinstance(name, str))
