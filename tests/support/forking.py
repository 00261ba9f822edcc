"""Runs commands in forks of a process that has already imported the libraries.

Most of a short command's time is imports. Each command is still a process of its own, with its own
environment, folder and exit code. Commands that a test measures are started afresh.
"""

import atexit
import gc
import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
import threading
from functools import cache
from importlib import import_module
from os import _exit  # the command replaces os._exit
from pathlib import Path

_LIBRARIES = [
    *("aiohttp", "filelock", "httpx", "regex", "rich.table", "scipy.special"),
    *("sqlalchemy.dialects.sqlite", "sqlite3", "oloproof_core.api", "oloproof_flows.cli.app"),
    *("oloproof_core.calls.http", "oloproof_core.reports.terminal", "oloproof_core.reports.view"),
]
_WITH_A_SERVER = ["prefect.cli", "prefect.flow_engine", "oloproof_flows.evaluation"]
_READ_ON_IMPORT = "PREFECT_", "SSL_"
_TIME_LIMIT_S = 200


def run_script(arguments, folder, environment):
    """The exit code, output and error output of a Python script."""
    with tempfile.TemporaryDirectory() as logs:
        code = Fork(arguments, folder, environment, logs).wait()
        return code, *(Path(logs, stream).read_text() for stream in "12")


class Fork:
    """A script that writes to the files `1` and `2` in `logs`. One may run at a time."""

    def __init__(self, arguments, folder, environment, logs, preloaded=()):
        settings = frozenset(i for i in environment.items() if i[0].startswith(_READ_ON_IMPORT))
        self._parent = _parent(settings, preloaded)
        request = [[os.fsdecode(each) for each in arguments], str(folder), environment, logs]
        print(json.dumps(request), file=self._parent.stdin, flush=True)
        self.pid = self._next_number()

    def wait(self):
        return self._next_number()

    def _next_number(self):
        try:
            return int(self._parent.stdout.readline())
        except BaseException:  # its late answer must not be taken for the next command's
            _parent.cache_clear()
            raise


@cache
def _parent(settings, preloaded):
    settings = dict(settings)
    modules = [*_LIBRARIES, *_WITH_A_SERVER * ("PREFECT_API_URL" in settings), *preloaded]
    environment = os.environ | settings | {"PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-P", __file__, *modules], env=environment, **pipes)


def _become(arguments, folder, environment, logs):
    os.setsid()
    print(os.getpid(), flush=True)
    signal.alarm(_TIME_LIMIT_S)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for stream in (1, 2):
        os.dup2(os.open(f"{logs}/{stream}", os.O_WRONLY | os.O_CREAT), stream)
    sys.stderr = os.fdopen(2, "w", buffering=1)  # the old one may take a pipe for a file
    sys.argv = arguments
    try:
        runpy.run_path(arguments[0], run_name="__main__")
    except SystemExit as ending:
        if isinstance(ending.code, int):
            _exit_quickly(ending.code)
        raise
    sys.exit()


def _exit_quickly(code):
    """As Python exits, but without freeing every module, which takes longer than most commands."""
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    _exit(code)


def _build_schemas():
    """Pydantic and SQLAlchemy would otherwise build them on first use, in every fork."""
    from pydantic import BaseModel
    from sqlalchemy.orm import configure_mappers

    configure_mappers()
    pending = [BaseModel]
    while pending:
        model = pending.pop()
        pending += model.__subclasses__()
        if model.__module__.startswith("oloproof"):
            model.model_rebuild(raise_errors=False)


if __name__ == "__main__":
    for module in sys.argv[1:]:
        import_module(module)
    _build_schemas()
    gc.freeze()
    for line in sys.stdin:
        if not (child := os.fork()):
            _become(*json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
