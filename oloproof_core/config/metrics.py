"""The description of a metric, and the kinds that `metrics:` in oloproof.yaml can declare."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field

from oloproof_core.config.settings import Name, Number, Settings, Text, one_of_types, problem
from oloproof_core.errors import ConfigError, suggest
from oloproof_core.jsondata import digest, first_key
from oloproof_core.vocabulary import Category

Statistic = Literal["mean", "quantile", "roc_auc", "average_precision"]

_MEASURED = ("latency_ms", "ttft_ms", "input_tokens", "output_tokens", "cost_usd")
COUNTS_OF_STEPS = ("agent_steps", "agent_tool_calls")
_NAMED = (*_MEASURED, *COUNTS_OF_STEPS)


class MetricSpec(Settings):
    """All that the statistics and the gate need to know about a metric. Runs store a copy."""

    id: str
    type: str
    version: str  # two runs can be compared on a metric only if this is the same
    statistic: Statistic = "mean"
    is_rate: bool = True
    range: tuple[float | None, float | None] = (0, 1)
    lower_is_better: bool = False
    errors_fail: bool = False
    deterministic: bool = True
    selective: bool = False  # the system's answer decides which cases count
    optional: bool = False  # most cases may lack its expected value
    reads_metadata: bool = False  # a case's metadata is part of what it is judged by
    keeps_duplicates: bool = False  # repeated cases count as separate evidence
    sources: tuple[str, ...] = ()  # of a declared metric: criteria, or what a quantile reads
    quantile: float | None = None
    model: str | None = None  # of a model judge
    rubric: str | None = None
    explains_with: Category = "judge_rationales"  # the egress category of its verdicts' details
    also_quotes: tuple[Category, ...] = ()  # others that `egress:` must list for those to leave

    @property
    def content_read(self) -> Category | None:
        """The content that a quantile takes its numbers from, if it is not in open fields."""
        if self.statistic != "quantile":
            return None
        if self.sources[0] in COUNTS_OF_STEPS:
            return "artifacts"
        return "raw_outputs" if _is_in_output(self.sources[0]) else None

    @property
    def may_be_a_time(self) -> bool:
        """Whether it reads a latency, or a number in the output, which may be the system's own."""
        source = self.sources[0] if self.statistic == "quantile" else None
        return bool(source and (source in ("latency_ms", "ttft_ms") or _is_in_output(source)))

    def definition(self) -> dict[str, Any]:
        """All but its egress categories, which a release may change without changing a verdict."""
        return self.model_dump(exclude={"explains_with", "also_quotes"})

    def measures_as(self, other: MetricSpec | None) -> bool:
        """Whether both measure the same thing, so that two runs can be compared on it."""
        return bool(
            other and (other.version, other.errors_fail) == (self.version, self.errors_fail)
        )


class Declared(Settings, ABC):
    id: Name
    type: str
    reads: ClassVar[str]  # the kind of criterion that it needs, as error messages name it

    @abstractmethod
    def spec(self, criteria: Mapping[str, MetricSpec]) -> MetricSpec: ...

    def _parts(self, names: tuple[str, ...], fitting: Mapping[str, MetricSpec]) -> list[MetricSpec]:
        for name in names:
            if name not in fitting:
                raise ConfigError(f"{name!r} is not {self.reads}. {suggest(name, fitting)}")
        return [fitting[name] for name in names]


def _is_in_output(source: str) -> bool:
    return first_key(source) == "output"


def _source(text: str) -> str:
    if text not in _NAMED and not _is_in_output(text):
        example = "a path into the output, such as output.timings.retrieval_ms"
        raise problem(f"should be {', '.join(_NAMED)} or {example}.")
    return text


class Quantile(Declared):
    type: str = "quantile"
    source: Annotated[Text, AfterValidator(_source), Field(examples=list(_NAMED))]
    quantile: Annotated[Number, Field(gt=0, lt=1)]

    def spec(self, criteria: Mapping[str, MetricSpec]) -> MetricSpec:
        return MetricSpec(
            id=self.id,
            type=self.type,
            version=digest(self.source, self.quantile),
            statistic="quantile",
            is_rate=False,
            range=(None if _is_in_output(self.source) else 0, None),
            lower_is_better=True,
            sources=(self.source,),
            quantile=self.quantile,
        )


class Ranking(Declared):
    reads = "a predictive_ranking criterion"

    type: str = "ranking"
    criterion: Name
    statistic: Literal["roc_auc", "average_precision"] = "roc_auc"

    def spec(self, criteria: Mapping[str, MetricSpec]) -> MetricSpec:
        rankings = {name: each for name, each in criteria.items() if each.statistic == "roc_auc"}
        [source] = self._parts((self.criterion,), rankings)
        own = {"id": self.id, "type": self.type, "statistic": self.statistic}
        return source.model_copy(update=own | {"sources": (self.criterion,)})


class EveryCriterion(Declared):
    reads = "a pass-or-fail criterion"

    type: str = "every_criterion"
    criteria: Annotated[tuple[Name, ...], Field(min_length=1)]

    def spec(self, criteria: Mapping[str, MetricSpec]) -> MetricSpec:
        parts = self._parts(self.criteria, {k: v for k, v in criteria.items() if v.is_rate})
        return MetricSpec(
            id=self.id,
            type=self.type,
            version=digest(*sorted(f"{part.version}/{part.errors_fail}" for part in parts)),
            deterministic=all(part.deterministic for part in parts),
            selective=all(part.selective for part in parts),
            sources=self.criteria,
        )


AnyDeclared = Annotated[Declared, one_of_types(Quantile, Ranking, EveryCriterion)]
