"""The source of the project modules that a module imports, found without running any."""

import ast
import sys
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from importlib.util import resolve_name
from pathlib import Path

_OURS = {"oloproof_core", "oloproof_flows"}


def project_sources(module: str, folder: Path) -> dict[str, tuple[Path, str]]:
    """Module name to file and digest. Imports inside functions count too."""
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
