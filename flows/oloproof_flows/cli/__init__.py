"""The `oloproof` command. Each subcommand imports what it needs, so that all start quickly."""

import gc
import sys


def main() -> None:
    # Imports make many objects and no garbage; collecting among them is a fifth of start-up.
    gc.set_threshold(50_000, 20, 100)
    from oloproof_flows.cli.app import app

    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    finally:
        gc.freeze()  # likewise at exit
