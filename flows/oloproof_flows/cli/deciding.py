"""How a command that decides a release reports it, and ends."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, NoReturn

import typer

from oloproof_core.errors import ConfigError, OloproofError, as_known_error
from oloproof_flows.cli.output import print_result, print_text, reporting_errors, say

if TYPE_CHECKING:
    from oloproof_core.results import Result


@dataclass
class Outputs:
    as_json: bool
    summary: str | None = None
    junit: Path | None = None
    also: dict[str, str] = field(default_factory=dict)  # more fields for the JSON document
    _code: int | None = None
    _reporting: Lock = field(default_factory=Lock)

    def conclude(self, decide: Callable[[], "Result"]) -> NoReturn:
        """Report what `decide` comes to, and exit on it. Of two threads, one reports."""
        with reporting_errors(self.as_json, self.also):
            if self._code is None:
                # First, so that an earlier run's passing file can never stand for this one.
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

    def _report(self, outcome: "Result | OloproofError") -> None:
        with reporting_errors(self.as_json, self.also):
            if isinstance(outcome, OloproofError):
                self._report_failure(outcome.message)
                raise outcome
            self._write_junit(outcome.without_error_text())
            self._print(outcome)

    def _print(self, result: "Result") -> None:
        if not self.summary:
            print_result(result, self.as_json, self.also)
            return
        from oloproof_core.reports.markdown import as_markdown
        from oloproof_core.reports.terminal import as_plain_text
        from oloproof_core.reports.view import view_of

        if not sys.stderr.isatty():  # a CI job's log keeps what the summary leaves out
            say(as_plain_text(result))
        print_text(as_markdown(view_of(result.without_error_text())))

    def _report_failure(self, why: str) -> None:
        self._write_junit(why)
        if self.summary:
            from oloproof_core.reports.markdown import as_markdown
            from oloproof_core.reports.view import view_of_failure

            print_text(as_markdown(view_of_failure(why)))

    def _write_junit(self, outcome: "Result | str") -> None:
        if self.junit:
            from oloproof_core.config.files import replace_text
            from oloproof_core.reports.junit import as_junit, undecided

            with replace_text(self.junit) as file:
                file.write(undecided(outcome) if isinstance(outcome, str) else as_junit(outcome))
