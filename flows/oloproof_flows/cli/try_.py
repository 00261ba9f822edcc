"""`oloproof try`."""

import re
from collections import defaultdict
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperCommand

from oloproof_core.errors import ConfigError
from oloproof_flows.cli import options
from oloproof_flows.cli.output import (
    print_json,
    print_text,
    print_view,
    reporting_errors,
    reserve_stdout,
    say,
)
lazy from oloproof_core.config.overrides import parse_overrides
lazy from oloproof_core.engine.options import RunOptions
lazy from oloproof_core.engine.subset import Subset
lazy from oloproof_core.engine.trying import DEFAULT_LIMIT, try_subset
lazy from oloproof_core.reports.case_text import CaseDocument
lazy from oloproof_core.reports.tries import case_view, tally_view


class FailedMayBeBare(TyperCommand):
    """Typer has no option whose value may be left out."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        pairs = zip(args, [*args[1:], "-"], strict=False)
        filled = [
            "--failed=latest" if word == "--failed" and after.startswith("-") else word
            for word, after in pairs
        ]
        return super().parse_args(ctx, filled)


def try_(
    limit: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="Take this many cases at most. With no other choice, 10."
        ),
    ] = None,
    case: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Take this case. Repeatable.")
    ] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATH=VALUE",
            help="Take the cases with this value, as in metadata.tag=money. Repeatable.",
        ),
    ] = None,
    failed: Annotated[
        str | None,
        typer.Option(
            metavar="[RUN]", help="Take the failures of this run or try; by default the latest run."
        ),
    ] = None,
    settings: options.Set = None,
    cache: Annotated[
        Literal["trust", "refresh"] | None,
        typer.Option(case_sensitive=False, help="trust: reuse stored answers. refresh: ask again."),
    ] = None,
    system_version: options.SystemVersion = None,
    max_runtime: options.MaxRuntime = None,
    allow_adversarial: options.AllowAdversarial = False,
    config: options.Config = options.DEFAULT_CONFIG,
    as_json: options.AsJson = False,
) -> None:
    """Run some cases and show their answers and verdicts. It decides nothing."""
    with reporting_errors(as_json):

        def show(case: list[CaseDocument], had_failed: bool) -> None:
            print_view(case_view(case, had_failed))

        reserve_stdout()
        asked = RunOptions.for_a_try(
            config=config,
            overrides=parse_overrides(settings or ()),
            cache=cache,
            system_version=system_version,
            max_runtime_s=max_runtime,
            allow_adversarial=allow_adversarial,
        )
        subset = Subset(limit, frozenset(case) if case else None, _conditions(where or []))
        tried = try_subset(asked, subset, failed, None if as_json else show)
        if subset == Subset() and failed is None:
            note = f"The default limit is {DEFAULT_LIMIT} cases. `--limit N` takes more."
            say(note) if as_json else print_text(note)
        print_json(tried.model_dump(mode="json")) if as_json else print_view(tally_view(tried))
        raise typer.Exit(tried.exit_code)


def _conditions(written: list[str]) -> dict[str, list[str]]:
    """Several values for one path are alternatives, as in an evaluator's `where`."""
    conditions = defaultdict(list)
    for each in written:
        # A path may itself hold `=`, as in input[role=user].content.
        found = re.fullmatch(r"((?:[^=\[]|\[[^\]]*\])+)=(.+)", each, re.DOTALL)
        if not found:
            raise ConfigError("--where takes PATH=VALUE, such as metadata.tag=money.")
        conditions[found[1].strip()].append(found[2])
    return conditions
