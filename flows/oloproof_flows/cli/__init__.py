"""The `oloproof` command. Each subcommand imports what it needs, so that all start quickly."""

import gc
import os
import sys
from typing import NoReturn

exit_now = os._exit  # the real one


def main() -> None:
    # Imports make many objects and no garbage; collecting among them is a fifth of start-up.
    gc.set_threshold(1_000_000, 20, 100)  # until a run starts
    from oloproof_flows.cli.app import app

    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    verdict = _keep_the_exit_code()
    try:
        app()
    except SystemExit as ending:
        verdict.append(ending.code if isinstance(ending.code, int) else 0)
        raise
    finally:
        gc.freeze()  # likewise at exit


def _keep_the_exit_code() -> list[int]:
    """The user's code runs in this process, and its `os._exit(0)` must not read as a release."""
    codes, ours = [5], os.getpid()

    def guarded_exit(status: int) -> NoReturn:
        exit_now(codes[-1] if os.getpid() == ours else status)

    os._exit = guarded_exit
    return codes
