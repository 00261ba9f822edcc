"""oloproof.yaml, and the system, evaluators and suite that it names."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainValidator, model_validator

from oloproof_core.config.environment import Lookup, Variables
from oloproof_core.config.limits import Limits
from oloproof_core.config.model import Count, Name, Positive, Settings, problem, refuse_repeats
from oloproof_core.config.source import Source
from oloproof_core.datasets.rows import Row, read_rows, rows_in_memory
from oloproof_core.datasets.suite import Suite
from oloproof_core.errors import ConfigError
from oloproof_core.evaluators import AnyEvaluator
from oloproof_core.jsondata import canonical, digest, paths
from oloproof_core.systems.settings import SystemSettings

Slots = Annotated[Count, Field(ge=1, le=4096)]
Category = Literal[
    "raw_inputs",
    "raw_outputs",
    "judge_rationales",
    "artifacts",
    "error_detail",
    "system_config",
    "label_notes",
    "span_names",
]


def _dataset(value: Any) -> Path | list[Any]:
    if isinstance(value, list):
        return value
    if isinstance(value, str | Path):
        return Path(value)
    raise problem("should be the path of a file of cases.")


class Concurrency(Settings):
    system: Slots = 8
    judge: Slots = 4


class RateLimit(Settings):
    not_built = frozenset({"judge"})

    system: Positive | None = None


class ProjectSettings(Settings):
    not_built = frozenset(
        {"metrics", "slices", "min_slice_support", "budget", "pricing", "adversarial"}
    )

    version: Literal[1] = 1
    project: Name
    dataset: Annotated[Path | list[Any], PlainValidator(_dataset)]
    system: SystemSettings
    evaluators: Annotated[tuple[AnyEvaluator, ...], Field(min_length=1)]
    concurrency: Concurrency = Field(default_factory=Concurrency)
    rate_limit: RateLimit = Field(default_factory=RateLimit)
    replicates: Annotated[Count, Field(ge=1, le=1000)] = 1
    limits: Limits = Field(default_factory=Limits)
    egress: tuple[Category, ...] = ()
    export_key: Any = None  # written by the Oloproof tool; accepted so that its files work here

    @model_validator(mode="after")
    def _has_distinct_criteria(self) -> Self:
        refuse_repeats([each.criterion for each in self.evaluators], "evaluators", "criterion")
        return self


class Project:
    """A checked project. Making one imports the user's code but calls nothing."""

    def __init__(
        self, source: Source, system_version: str | None = None, secrets: Lookup | None = None
    ) -> None:
        self.source = source
        self.settings = settings = source.validate(ProjectSettings)
        self.evaluators = settings.evaluators
        self.declared_version = system_version or self._declared_version()
        with source.blaming("system", settings.system.kind):
            self.system = settings.system.build(source.folder, Variables(secrets), settings.limits)
        if settings.replicates > 1 and not self.system.is_live:
            raise source.error(("replicates",), "recorded answers cannot be replicated.")
        described = [settings.system.name, self.declared_version, settings.system.config]
        self.system_version = digest(canonical([*described, self.system.identity]))
        self.criteria = []
        for index, evaluator in enumerate(self.evaluators):
            with source.blaming("evaluators", index):
                self.criteria.append(evaluator.prepare(source.folder, settings.limits))
        self.eligible: Counter[str] = Counter()  # cases for each criterion, once the suite is read

    def read_suite(self) -> Suite:
        """The suite, once every case can be sent and every evaluator has cases to judge."""
        fields: set[str] = set()
        self.eligible.clear()
        dataset, limits = self.settings.dataset, self.settings.limits
        if isinstance(dataset, list):
            origin, rows = "dataset", rows_in_memory(dataset, limits)
        else:
            path = self.source.near(dataset)
            origin, rows = str(path), read_rows(path, limits)
        suite = Suite(self._checked(rows, fields), origin)
        for index, evaluator in enumerate(self.evaluators):
            if not self.eligible[evaluator.criterion]:
                known = ", ".join(sorted(fields)[:30]) or "no fields"
                cause = f"no case has the expected value that {evaluator.criterion!r} needs."
                raise self.source.error(("evaluators", index), cause, f"`expected` has: {known}.")
        return suite

    def _checked(self, rows: Iterator[Row], expected_fields: set[str]) -> Iterator[Row]:
        for row in rows:
            yield row  # the suite checks its shape first
            try:
                self.system.check_input(row.data["input"])
            except ConfigError as error:
                raise row.error(error.message, error.detail) from None
            expected = row.data.get("expected")
            for evaluator in self.evaluators:
                if evaluator.applies_to(expected):
                    self.eligible[evaluator.criterion] += 1
                elif len(expected_fields) < 30:
                    expected_fields.update(paths(expected))

    def _declared_version(self) -> str | None:
        system = self.settings.system
        if system.http and not system.declared_version:
            raise self.source.error(
                ("system",),
                "an HTTP system needs a `version`, or --system-version: "
                "nothing else tells one deployment from the next.",
            )
        with self.source.blaming("system", "version"):
            return system.declared_version and Variables().expand(system.declared_version)
