"""The `oloproof` command, with one module for each subcommand or group of subcommands.

app.py lists them. A subcommand imports the engine lazily, so that `--help`, shell
completion and the other subcommands do not wait for it.
"""

import gc
import os
import sys
from typing import NoReturn

lazy from oloproof_flows.cli.app import app_for

exit_now = os._exit  # saved here, because `main` replaces os._exit


def main() -> None:
    # Imports create many objects and no garbage, so collecting during them wastes a fifth of
    # start-up. progress.py lowers the threshold again when a run starts.
    gc.set_threshold(1_000_000, 20, 100)
    app = app_for(sys.argv[1:])
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    exit_codes = _protect_exit_code()
    try:
        app()
    except SystemExit as ending:
        exit_codes.append(ending.code if isinstance(ending.code, int) else 0)
        raise
    finally:
        gc.freeze()  # skip the collection at exit too


def _protect_exit_code() -> list[int]:
    """Stop the user's code, which runs in this process, from exiting 0 with `os._exit`.

    Such an exit uses the last code in the returned list instead. That is 5 until the command has
    finished and appended its own.
    """
    codes, our_pid = [5], os.getpid()

    def guarded_exit(status: int) -> NoReturn:
        exit_now(codes[-1] if os.getpid() == our_pid else status)

    os._exit = guarded_exit
    return codes
