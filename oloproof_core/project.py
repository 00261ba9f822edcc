"""oloproof.yaml, and the system, evaluators and suite that it names."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainValidator, model_validator

from oloproof_core.config.environment import Lookup, Variables
from oloproof_core.config.limits import Limits
from oloproof_core.config.metrics import AnyDeclared
from oloproof_core.config.model import (
    Count,
    FormatVersion,
    Name,
    Positive,
    Settings,
    problem,
    refuse_repeats,
)
from oloproof_core.config.slices import SlicePath
from oloproof_core.config.source import Source
from oloproof_core.datasets.census import Census
from oloproof_core.datasets.rows import Row, read_rows, rows_in_memory
from oloproof_core.datasets.suite import Suite
from oloproof_core.errors import ConfigError
from oloproof_core.evaluators import AnyEvaluator
from oloproof_core.evaluators.base import Evaluator
from oloproof_core.jsondata import canonical, digest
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
    not_built = frozenset({"budget", "pricing", "adversarial"})

    version: FormatVersion = "1"
    project: Name
    dataset: Annotated[Path | list[Any], PlainValidator(_dataset)]
    system: SystemSettings
    evaluators: Annotated[tuple[AnyEvaluator, ...], Field(min_length=1)]
    metrics: tuple[AnyDeclared, ...] = ()
    slices: tuple[SlicePath, ...] = ()
    min_slice_support: Count = 30
    concurrency: Concurrency = Field(default_factory=Concurrency)
    rate_limit: RateLimit = Field(default_factory=RateLimit)
    replicates: Annotated[Count, Field(ge=1, le=1000)] = 1
    limits: Limits = Field(default_factory=Limits)
    egress: tuple[Category, ...] = ()
    export_key: Any = None  # written by the Oloproof tool; accepted so that its files work here

    @model_validator(mode="after")
    def _has_distinct_criteria(self) -> Self:
        criteria = [each.criterion for each in self.evaluators]
        refuse_repeats(criteria, "evaluators", "criterion")
        refuse_repeats([each.id for each in self.metrics], "metrics", "id", taken=criteria)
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
        self.specs = list(self.criteria)
        for index, declared in enumerate(settings.metrics):
            with source.blaming("metrics", index):
                self.specs.append(declared.spec({each.id: each for each in self.criteria}))

    def read_suite(self, census: Census) -> Suite:
        """The suite, once every case can be sent and every evaluator and slice has cases."""
        dataset, limits = self.settings.dataset, self.settings.limits
        if isinstance(dataset, list):
            origin, rows = "dataset", rows_in_memory(dataset, limits)
        else:
            path = self.source.near(dataset)
            origin, rows = str(path), read_rows(path, limits)
        unserved = dict(enumerate(self.evaluators))
        suite = Suite(self._checked(rows, census, unserved), origin)
        for index, evaluator in unserved.items():
            known = ", ".join(census.expected_fields()[:30]) or "no fields"
            cause = f"no case has {evaluator.needs()} that {evaluator.criterion!r} needs."
            raise self.source.error(("evaluators", index), cause, f"`expected` has: {known}.")
        for index, slice_path in enumerate(self.settings.slices):
            with self.source.blaming("slices", index):
                census.require_path(slice_path)
        return suite

    def _checked(
        self, rows: Iterator[Row], census: Census, unserved: dict[int, Evaluator]
    ) -> Iterator[Row]:
        for row in rows:
            yield row  # the suite checks its shape first
            try:
                self.system.check_input(row.data["input"])
            except ConfigError as error:
                raise row.error(error.message, error.detail) from None
            census.add(row.data)
            for index, evaluator in list(unserved.items()):
                if evaluator.is_served_by(row.data.get("expected")):
                    del unserved[index]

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
