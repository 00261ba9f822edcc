"""Finding the Prefect server that the user named, or starting a local one.

The command imports this module before it knows whether it needs Prefect, so slow imports are lazy.
"""

import io
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any
lazy import tomllib
lazy from urllib.request import ProxyHandler, build_opener
lazy from uuid import UUID

lazy from dotenv import dotenv_values
lazy from filelock import FileLock
lazy from prefect.client.orchestration import get_client
lazy from prefect.events.worker import EventsWorker
lazy from prefect.logging.handlers import APILogWorker

from oloproof_core.errors import ConfigError, OloproofError
from oloproof_core.store.home import home_of, make_private

_URL = "PREFECT_API_URL"

_START_S, _STOP_S, _QUIET_S = 180, 15, 0.5
_DATABASE = "prefect.db"

# The built-in block types are for the UI's forms. Saving a block registers its type anyway.
_WITHOUT_BLOCK_TYPES = {
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
}


def configured_api_url() -> str | None:
    """Return the server's address from Prefect's settings, without importing Prefect.

    Prefect takes over a second to import, and fixes its settings when it does. So this reads the
    same sources in the same order, and a test checks that the two agree.
    """
    url = _setting(_URL, "api", "url")
    return (_active_profile().get(_URL) if url is None else url) or None


def _setting(variable: str, *keys: str) -> str | None:
    """Read one setting from the environment, .env, prefect.toml or pyproject.toml."""
    if variable in os.environ:
        return os.environ[variable]
    if variable in (dotenv := _text(Path(".env"))):
        value = dotenv_values(stream=io.StringIO(dotenv)).get(variable)
        if value is not None:
            return value
    for name, place in {"prefect.toml": keys, "pyproject.toml": ("tool", "prefect", *keys)}.items():
        text = _text(Path(name))
        found: Any = _toml(text, name) if all(key in text for key in place) else None
        for key in place:
            found = found.get(key) if isinstance(found, dict) else None
        if found is not None:
            return str(found)
    return None


def _active_profile() -> dict[str, str]:
    path, chosen = _profiles_path(), os.environ.get("PREFECT_PROFILE")
    text = _text(path)
    if chosen and not text and "PREFECT_HOME" not in os.environ:
        spec = find_spec("prefect")
        assert spec and spec.origin
        text = _text(Path(spec.origin).with_name("settings") / "profiles.toml")  # built in
    if _URL not in text:
        return {}
    saved = _toml(text, str(path))
    return dict(saved.get("profiles", {}).get(chosen or saved.get("active"), {}))


def _profiles_path() -> Path:
    # Unlike Path.expanduser, this does not raise if the user has no home folder.
    home = os.environ.get("PREFECT_HOME") or os.path.expanduser("~/.prefect")  # noqa: PTH111
    return Path(_setting("PREFECT_PROFILES_PATH", "profiles_path") or f"{home}/profiles.toml")


def _text(path: Path) -> str:
    with suppress(OSError):
        if path.is_file():
            return path.read_text("utf-8", errors="replace")
    return ""


def _toml(text: str, name: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{name}: not valid TOML: {error}.") from None


def project_server(
    folder: Path, port: int, meanwhile: Callable[[], object]
) -> AbstractContextManager[str]:
    """Start and use a server with a UI, whose database is in the project's .oloproof folder."""

    def get_ready(url: str) -> None:
        _adopt(url, home)
        meanwhile()

    home = _folder_in(folder)
    return local_server(home, port, ui=True, meanwhile=get_ready)


def embedded_server(
    folder: Path, meanwhile: Callable[[], None] = lambda: None
) -> AbstractContextManager[str]:
    """The project's server, for one flow run. While it starts, `meanwhile` and imports run."""

    def get_ready(url: str) -> None:
        _adopt(url, home)
        meanwhile()
        import_flows()

    home = _folder_in(folder)
    return local_server(home, settings=_WITHOUT_BLOCK_TYPES, meanwhile=get_ready)


def import_flows() -> None:
    """Import Prefect for a command that prints its own report. The log still goes to the server."""
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    for module in ("oloproof_flows.evaluation", "prefect.flow_engine", "prefect.task_engine"):
        import_module(module)


@contextmanager
def adopted_server(folder: Path) -> Iterator[str]:
    """Start a local server, and point this process at it. Import Prefect only afterwards."""
    with local_server(folder) as url:
        _adopt(url, folder)
        yield url


def _folder_in(project_folder: Path) -> Path:
    return make_private(home_of(project_folder)) / "prefect"


def _adopt(url: str, folder: Path) -> None:
    os.environ |= {"PREFECT_API_URL": url, "PREFECT_HOME": str(folder)}


@contextmanager
def local_server(
    folder: Path,
    port: int = 0,
    ui: bool = False,
    settings: Mapping[str, str] = {},
    meanwhile: Callable[[str], None] = lambda url: None,
) -> Iterator[str]:
    """Start a server and yield its API URL, which `meanwhile` is given before the server is up.

    It runs in its own process session, so that Ctrl-C reaches only the client.
    """
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    log = folder / "server.log"
    with listen(port) as listener, log.open("wb") as output:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
        # Two servers that start at once must not both migrate the database.
        starting = FileLock(folder / "starting.lock").acquire()
        arguments = str(listener.fileno()), folder / _DATABASE
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "oloproof_flows.server_process", *arguments],
            env=_environment(folder, url, ui) | dict(settings),
            pass_fds=[listener.fileno()],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        with starting:
            try:
                meanwhile(url)
                _await_health(url, process, log)
            except BaseException:
                process.kill()  # it has recorded nothing, so do not wait for it to start and stop
                raise
        yield url
    finally:
        with suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=_STOP_S)  # closing its input tells it to stop
        process.kill()


def drain(flow_run_id: UUID, last_task: str | None = None) -> None:
    """Wait for the server to record a flow run's task runs, which reach it later, as events.

    It records them in order, so it has them all once `last_task` is there and all have ended.
    Failing that, it has them once they stop changing.
    """
    EventsWorker.drain_all(timeout=_STOP_S)
    APILogWorker.drain_all(timeout=_STOP_S)
    query = {"flow_runs": {"id": {"any_": [str(flow_run_id)]}}, "sort": "END_TIME_DESC"}
    before, deadline, quiet_at = None, time.monotonic() + _STOP_S, 0.0
    with get_client(sync_client=True) as client:
        while (asked_at := time.monotonic()) < deadline:
            latest = client.request("POST", "/task_runs/filter", json=query).json()
            is_last_in = any(task_run["name"] == last_task for task_run in latest)
            if is_last_in and all(task_run["end_time"] for task_run in latest):
                return
            if (now := [task_run["state_id"] for task_run in latest]) != before:
                before, quiet_at = now, time.monotonic() + _QUIET_S
            elif asked_at > quiet_at:
                return
            time.sleep(0.1)


def listen(port: int, host: str = "127.0.0.1") -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise ConfigError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}."
        ) from None
    # Otherwise each reply on a kept connection waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _environment(folder: Path, url: str, ui: bool) -> dict[str, str]:
    # Use a separate database, so that we never migrate one that another Prefect version uses.
    return os.environ | {
        "PREFECT_HOME": str(folder),
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{folder / _DATABASE}",
        "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",  # server_process.py does it
        "PREFECT_API_URL": url,
        "PREFECT_SERVER_UI_API_URL": url,
        "PREFECT_SERVER_UI_ENABLED": str(ui),
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(folder / "ui"),
    }


def _await_health(url: str, process: subprocess.Popen[bytes], log: Path) -> None:
    direct = build_opener(ProxyHandler({}))
    deadline = time.monotonic() + _START_S
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), direct.open(f"{url}/health", timeout=5):
            return
        time.sleep(0.1)
    raise OloproofError(f"The embedded Prefect server did not start. Its log is {log}.")
