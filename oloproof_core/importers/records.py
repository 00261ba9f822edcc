"""What every reader of another tool's results yields, whatever the file looked like."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from enum import IntEnum
from pathlib import Path
from typing import Annotated, ClassVar, NamedTuple

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from oloproof_core.config.settings import Limits
from oloproof_core.config.source import Source
from oloproof_core.datasets.rows import Row
from oloproof_core.jsondata import Json
from oloproof_core.records import Usage, Verdict

# The cause of an answer that is missing, and the reasons why a score is.
SYSTEM_ERROR = "system_error"
SCORER_ERROR = "scorer_error"
NOT_SCORED = "not_scored"

_OPENING = re.compile("^(Input|Value error,) ")
_PLAIN_WORDS = {"missing": "this field is required", "model_type": "should be an object"}


class Grading(IntEnum):
    """How a score was given. A criterion is as far down this list as any of its scores."""

    EXACT = 0
    UNKNOWN = 1  # such as the user's own code, which may call a model
    BY_MODEL = 2


class Record(NamedTuple):
    """One answer with its scores."""

    case: Row  # with the fields of a suite's row; the id is optional
    output: Json
    scores: dict[str, Verdict]
    replicate: int | None = None  # None if the file does not number them
    error: str | None = None
    latency_ms: float | None = None
    usage: Usage = Usage()


@dataclass
class Scorer:
    """What a file says of one criterion, apart from its scores."""

    grading: Grading = Grading.EXACT
    settings: Json = None  # runs are compared on it only if these are the same
    is_share: bool = False  # the tool means it to lie between 0 and 1
    higher_is_better: bool = False  # False if the file does not say

    def graded(self, grading: Grading) -> None:
        self.grading = max(self.grading, grading)


@dataclass
class Summary:
    """What a file says of itself. It is whole once the records have all been read."""

    system: str | None = None
    made_at: float | None = None
    commit: str | None = None
    scorers: dict[str, Scorer] = field(default_factory=dict)
    replicates: int = 1  # that each case should have
    case_ids: list[str] = field(default_factory=list)  # that should be there
    unfinished: str | None = None  # why the evaluation did not reach its end
    size: int | None = None  # of the whole suite, of which the file may have only a part
    limited: str | None = None  # some other sign that it has only a part
    averages: dict[str, float] = field(default_factory=dict)  # as the tool reported them
    notes: list[str] = field(default_factory=list)

    def scorer(self, name: str) -> Scorer:
        return self.scorers.setdefault(name, Scorer())


class Reader(ABC):
    """Reads one file, a record at a time."""

    tool: ClassVar[str]
    # Why a criterion has no verdict on a record that does not mention it.
    if_absent: ClassVar[str] = NOT_SCORED

    def __init__(self, path: Path, limits: Limits) -> None:
        self.path, self.limits, self.summary = path, limits, Summary()

    @abstractmethod
    def records(self) -> Iterator[Record]: ...


def _on_the_clock(time: datetime) -> datetime:
    if not 1 < time.year < 9999:  # `timestamp` fails on the first and last days
        raise ValueError("this time is out of range")
    return time


Time = Annotated[datetime, AfterValidator(_on_the_clock)]


class CamelCase(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, allow_inf_nan=False)


def checked[Model: BaseModel](model: type[Model], origin: str, line: int, value: Json) -> Model:
    """A part of a file, or an error that names its line and field."""
    try:
        return model.model_validate(value)
    except ValidationError as error:
        first = error.errors()[0]
        cause = _PLAIN_WORDS.get(first["type"], _OPENING.sub("", first["msg"])) + "."
        raise Source(f"{origin}:{line}", None).error(first["loc"], cause) from None
