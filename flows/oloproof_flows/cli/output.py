"""How a command prints its result or its error, and which code it exits with."""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, NoReturn, TextIO

import typer

from oloproof_core.errors import ConfigError, OloproofError, as_known_error
lazy from oloproof_core.config.files import replace_text
lazy from oloproof_core.reports.blocks import View, printable
lazy from oloproof_core.reports.junit import as_junit, undecided
lazy from oloproof_core.reports.markdown import as_markdown
lazy from oloproof_core.reports.terminal import as_plain_text, console_for, draw
lazy from oloproof_core.reports.view import view_of, view_of_failure
lazy from oloproof_core.reports.wording import duration
lazy from oloproof_core.results import Result
lazy from oloproof_core.store.tables import RunRow

if TYPE_CHECKING:  # not lazy, because a dataclass evaluates its annotations
    from oloproof_core.reports.changes import Changes


@contextmanager
def reporting_errors(as_json: bool = False, also: Mapping[str, str] = {}) -> Iterator[None]:
    """Turn any error into a message and exit code 2 or 5.

    An uncaught exception would exit 1, which means FAIL. `also` holds extra fields for the JSON.
    """
    try:
        yield
    except typer.Exit:
        raise
    except KeyboardInterrupt:
        _fail(OloproofError("Interrupted."), as_json, also)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), _out().fileno())
        raise typer.Exit(5) from None
    except Exception as error:
        _fail(as_known_error(error), as_json, also)


def _fail(error: OloproofError, as_json: bool, also: Mapping[str, str]) -> NoReturn:
    for line in f"Error: {error}".split("\n"):
        print(printable(line), file=sys.stderr)
    if as_json:
        blocked = {"release_action": "BLOCK", "exit_code": error.exit_code, "error": str(error)}
        print_json({**also, **blocked})
    raise typer.Exit(error.exit_code)


@cache
def _out() -> TextIO:
    """A private copy of standard output, which `reserve_stdout` does not redirect."""
    return os.fdopen(os.dup(1), "w", errors="backslashreplace")


def reserve_stdout() -> None:
    """Keep standard output for our result, and send all other printing to standard error."""
    _out()
    os.dup2(2, 1)


def say(text: str) -> None:
    """Print a message for the user on standard error."""
    print(text, file=sys.stderr, flush=True)


def say_which_run(row: RunRow) -> None:
    """Name a stored run's version and age, so that nobody takes it for a fresh one."""
    version = f"version {row.declared_version}" if row.declared_version else "with no version"
    age = duration(time.time() - row.started_at)
    say(printable(f"{row.id} is of {row.system} {version}."))
    say(f"This run is {age} old, and says nothing of changes since.")


def print_text(text: str) -> None:
    print(text, file=_out(), flush=True)


def print_json(document: object) -> None:
    print_text(json.dumps(document, indent=2, allow_nan=False))


def print_view(view: View) -> None:
    draw(view, console_for(_out()))


def output_width() -> int:
    return console_for(_out()).width


def print_result(result: Result, as_json: bool, also: Mapping[str, object] = {}) -> None:
    if as_json:
        print_json({**also, **result.model_dump(mode="json")})
    else:
        print_view(view_of(result))


@dataclass
class Outputs:
    """The formats in which a command reports a release decision."""

    as_json: bool
    summary: str | None = None
    junit: Path | None = None
    also: dict[str, str] = field(default_factory=dict)  # more fields for the JSON document
    changes: Changes | None = None  # cases to print after the report
    _code: int | None = None
    _reporting: Lock = field(default_factory=Lock)

    def conclude(self, decide: Callable[[], Result]) -> NoReturn:
        """Call `decide`, report its result or its error, and exit with the matching code.

        If two threads call this, only the first to finish reports.
        """
        with reporting_errors(self.as_json, self.also):
            if self._code is None:
                # Overwrite the file first, so that CI never reads an earlier run's pass.
                self._write_junit("The command ended before it reached a decision.")
            if self.as_json and self.summary:
                raise ConfigError("Standard output takes --json or --summary, not both.")
        outcome: Result | OloproofError
        try:
            outcome = decide()
        except Exception as error:
            outcome = as_known_error(error)
        except KeyboardInterrupt:
            outcome = OloproofError("Interrupted.")
        with self._reporting:
            if self._code is None:
                self._code = outcome.exit_code
                self._report(outcome)
        raise typer.Exit(self._code)

    def _report(self, outcome: Result | OloproofError) -> None:
        with reporting_errors(self.as_json, self.also):
            if isinstance(outcome, OloproofError):
                self._report_failure(outcome.message)
                raise outcome
            self._write_junit(outcome.without_error_text())
            self._print(outcome)
            if self.changes and not self.as_json:
                # A summary gets published, so case content stays out of it.
                self.changes.draw(console_for(sys.stderr if self.summary else _out()))

    def _print(self, result: Result) -> None:
        if not self.summary:
            changes = {"changes": self.changes.document()} if self.changes else {}
            print_result(result, self.as_json, {**self.also, **changes})
            return
        if not sys.stderr.isatty():  # in CI, put the full report in the job's log as well
            say(as_plain_text(result))
        print_text(as_markdown(view_of(result.without_error_text())))

    def _report_failure(self, why: str) -> None:
        self._write_junit(why)
        if self.summary:
            print_text(as_markdown(view_of_failure(why)))

    def _write_junit(self, outcome: Result | str) -> None:
        if self.junit:
            with replace_text(self.junit) as file:
                file.write(undecided(outcome) if isinstance(outcome, str) else as_junit(outcome))
