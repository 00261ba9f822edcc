"""`oloproof import inspect`, `promptfoo`, `deepeval` and `scores`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from oloproof_core.errors import ConfigError
from oloproof_flows.cli import options
from oloproof_flows.cli.options import Flag
from oloproof_flows.cli.output import Outputs, print_json, print_view, reporting_errors, say
lazy from oloproof_core.importers.overview import document, hints, overview
lazy from oloproof_core.importers.results import Imported, ImportOptions, import_run
lazy from oloproof_core.reports.blocks import printable
lazy from oloproof_core.results import Result


def _names(description: str) -> Any:
    return Option(metavar="NAME", help=f"{description} Repeatable.")


Names = list[str] | None
File = Annotated[Path, Argument(metavar="FILE", help="The file that the tool wrote.")]
Exact = Annotated[Names, _names("No model or chance is behind this scorer, so it needs no labels.")]
Lower = Annotated[Names, _names("A lower score is better on this criterion.")]
Higher = Annotated[Names, _names("A higher score is better on this criterion.")]
Unscored = Annotated[Names, _names("Leave cases with no score out of this criterion.")]
Ranges = Annotated[
    Names,
    Option("--range", metavar="NAME=LOW:HIGH", help="The scale of a criterion. Repeatable."),
]
Cases = Annotated[
    int | None,
    Option(min=1, help="How many cases the whole suite has. With fewer, the run is partial."),
]
Version = Annotated[str | None, Option(metavar="VERSION", help="The build that was evaluated.")]
Gate = Annotated[
    bool,
    Flag("--gate", help="Exit on the decision. --baseline, --summary and --junit imply this."),
]


def inspect(
    file: File,
    exact: Exact = None,
    ranges: Ranges = None,
    lower_is_better: Lower = None,
    higher_is_better: Higher = None,
    optional: Unscored = None,
    cases: Cases = None,
    system_version: Version = None,
    baseline: options.Baseline = None,
    gate: Gate = False,
    config: options.Config = options.DEFAULT_CONFIG,
    policy: options.Policy = None,
    as_json: options.AsJson = False,
    summary: options.Summary = None,
    junit: options.Junit = None,
) -> None:
    """Store an Inspect log, .eval or .json, as a run."""
    _import("inspect", **locals())


def promptfoo(
    file: File,
    provider: Annotated[
        str | None, Option(metavar="NAME", help="Of several providers, the id or label to take.")
    ] = None,
    prompt: Annotated[
        str | None, Option(metavar="NAME", help="Of several prompts, the label or number to take.")
    ] = None,
    exact: Exact = None,
    cases: Cases = None,
    system_version: Version = None,
    baseline: options.Baseline = None,
    gate: Gate = False,
    config: options.Config = options.DEFAULT_CONFIG,
    policy: options.Policy = None,
    as_json: options.AsJson = False,
    summary: options.Summary = None,
    junit: options.Junit = None,
) -> None:
    """Store the output of `promptfoo eval`, .json or .jsonl, as a run."""
    _import("promptfoo", **locals())


def deepeval(
    file: File,
    score: Annotated[Names, _names("Take this metric's score, not whether it succeeded.")] = None,
    exact: Exact = None,
    ranges: Ranges = None,
    lower_is_better: Lower = None,
    higher_is_better: Higher = None,
    optional: Unscored = None,
    cases: Cases = None,
    system_version: Version = None,
    baseline: options.Baseline = None,
    gate: Gate = False,
    config: options.Config = options.DEFAULT_CONFIG,
    policy: options.Policy = None,
    as_json: options.AsJson = False,
    summary: options.Summary = None,
    junit: options.Junit = None,
) -> None:
    """Store a test run that DeepEval saved as JSON as a run."""
    _import("deepeval", **locals())


def scores(
    file: File,
    score: Annotated[Names, _names("A column of scores; by default, all that hold some.")] = None,
    column: Annotated[
        Names,
        Option(metavar="FIELD=COLUMN", help="The column for a field, as in id=qid. Repeatable."),
    ] = None,
    root: Annotated[
        str | None, Option(metavar="PATH", help="Where the rows are in a JSON or YAML object.")
    ] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None,
    exact: Exact = None,
    ranges: Ranges = None,
    lower_is_better: Lower = None,
    higher_is_better: Higher = None,
    optional: Unscored = None,
    cases: Cases = None,
    system_version: Version = None,
    baseline: options.Baseline = None,
    gate: Gate = False,
    config: options.Config = options.DEFAULT_CONFIG,
    policy: options.Policy = None,
    as_json: options.AsJson = False,
    summary: options.Summary = None,
    junit: options.Junit = None,
) -> None:
    """Store a table of scores as a run: CSV, TSV, Excel, Parquet, JSON, JSON Lines or YAML."""
    _import("scores", **locals())


def _import(
    tool: str,
    file: Path,
    gate: bool,
    as_json: bool,
    summary: str | None,
    junit: Path | None,
    ranges: Names = None,
    column: Names = None,
    score: Names = None,
    **others: Any,
) -> None:
    """`others` are the options that `import_results` in the SDK names in the same way."""

    def store() -> Imported:
        scales = {name: _ends(text) for name, text in _pairs(ranges, "--range", "stars=1:5")}
        columns = dict(_pairs(column, "--column", "id=qid"))
        given = others | {"ranges": scales, "columns": columns or None, "scores": score}
        return import_run(ImportOptions.of(tool, file, **given))

    def decide() -> Result:
        imported = store()
        for line in (*imported.notes, *hints(imported)):
            say(printable(line))
        return imported.result

    if gate or summary or junit or others["baseline"]:
        Outputs(as_json, summary, junit).conclude(decide)
    with reporting_errors(as_json):
        if as_json:
            print_json(document(store()))
        else:
            print_view(overview(store()))


def _pairs(given: Names, option: str, example: str) -> list[tuple[str, str]]:
    parts = [each.partition("=") for each in given or ()]
    if not all(name and value for name, _, value in parts):
        raise ConfigError(f"{option} should look like {example}.")
    return [(name, value) for name, _, value in parts]


def _ends(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(":"))
    except ValueError:
        raise ConfigError("--range should look like stars=1:5.") from None
    return low, high
