"""Running the checks that a case lists for itself. A dataset can never run code through them."""

import re
from functools import cache
from typing import NamedTuple

from oloproof_core.config.metrics import MetricSpec
from oloproof_core.config.settings import MB, Name
from oloproof_core.config.unsupported import type_to_use
from oloproof_core.errors import ConfigError, suggest
from oloproof_core.evaluators.base import PASSED, ArtifactCheck, Check, Resources
from oloproof_core.evaluators.references import quoted
from oloproof_core.jsondata import Json, canonical, pick
from oloproof_core.records import CaseContent, EvaluatorContext, Verdict, WholeCase
from oloproof_core.vocabulary import NO_EXPECTED

# A check is made as the suite is read, and is kept for judging while there is room.
_ROOM_BYTES = 80 * MB
_CHECK_BYTES = 2000  # apart from its options
_MOST_FAILURES_NAMED = 5
_OF_THE_EVALUATOR = ("where", "optional", "on_execution_error")


class _Prepared(NamedTuple):
    check: Check
    spec: MetricSpec


class CaseChecks(Check):
    """Passes if the answer passes each of the case's own `checks`.

    Its `field` and `turn` apply to each check that gives none.
    """

    # A detail has the check as the case wrote it, and whatever that check says.
    explains_with = "raw_inputs"
    also_quotes = ("raw_outputs", "artifacts", "span_names")

    type: str = "case_checks"
    criterion: Name = "case_checks"

    @property
    def reads_metadata(self) -> bool:
        return True

    def prepare(self, given: Resources) -> MetricSpec:
        spec = super().prepare(given)
        self._turns = None  # each check takes its own
        self._given, self._room = given, _ROOM_BYTES
        self._kept: dict[str, _Prepared] = {}
        return spec

    def _load(self, given: Resources) -> str:
        revised = {name: cls.revision for name, cls in _types().items() if cls.revision > 1}
        return canonical([revised, given.from_table])

    def needs(self) -> str:
        return "the `checks`"

    def why_left_out(self, case: WholeCase) -> str | None:
        return super().why_left_out(case) or (None if _entries(case) else NO_EXPECTED)

    def check_case(self, case: CaseContent) -> None:
        if not isinstance(entries := _entries(case), list):
            raise ConfigError(
                "`checks` should be a list, such as [{type: contains, value: Paris}]."
            )
        for index, entry in enumerate(entries):
            try:
                check = self._prepared(entry).check
                if check.why_left_out(case):
                    raise ConfigError(f"it has no `value`, and the case lacks {check.needs()}.")
                for each in check.by_turn(case):
                    check.check_case(each)
            except ConfigError as error:  # its words may quote the case
                raise ConfigError(f"checks[{index}] cannot be used:", str(error)) from None

    def evaluate(self, context: EvaluatorContext) -> Verdict:
        failures, missing = [], None
        for index, entry in enumerate(_entries(context)):
            check, spec = self._prepared(entry)
            verdict = check.verdict(context, spec)
            if verdict.value == 0:
                failures.append(_explained(index, entry, verdict))
            elif verdict.value is None and missing is None:
                missing = verdict._replace(detail=_explained(index, entry, verdict))
        if failures:
            return Verdict(0.0, detail="; ".join(failures[:_MOST_FAILURES_NAMED]))
        return PASSED if missing is None else missing

    def _prepared(self, entry: Json) -> _Prepared:
        if prepared := self._kept.get(text := canonical(entry)):
            return prepared
        prepared = self._prepare_entry(entry)
        if self._room > 0:
            self._kept[text] = prepared
            self._room -= _CHECK_BYTES + 2 * len(text)
        return prepared

    def _prepare_entry(self, options: Json) -> _Prepared:
        cls = _type_of(options)
        if misplaced := next((name for name in _OF_THE_EVALUATOR if name in options), None):
            raise ConfigError(f"`{misplaced}` belongs on the case_checks evaluator.")
        inherited = {"criterion": cls.type, "turn": self.turn}
        if not issubclass(cls, ArtifactCheck):
            inherited["field"] = self.field
        check = cls(**inherited | options)
        for option in check.files():
            raise ConfigError(f"a case cannot name a file. Write the `{option}` in the check.")
        spec = check.prepare(self._given)
        if not spec.is_rate or spec.selective:
            hint = " Give it a `threshold`." * hasattr(check, "threshold")
            raise ConfigError(f"this {cls.type} does not pass or fail each answer.{hint}")
        return _Prepared(check, spec)


def looks_like_checks(value: Json) -> bool:
    """Whether this is meant for `case_checks`, and is not other metadata of the same name."""
    is_list = isinstance(value, list) and bool(value)
    return is_list and all(str(pick(entry, "type")) in _types() for entry in value)


@cache
def _types() -> dict[str, type[Check]]:
    from oloproof_core.evaluators import BUILT_IN  # which imports this module

    return {cls.type: cls for cls in BUILT_IN if issubclass(cls, Check) and cls is not CaseChecks}


def _type_of(entry: Json) -> type[Check]:
    if not (isinstance(entry, dict) and "type" in entry):
        raise ConfigError("it should be an object with a `type`.")
    if (name := str(entry["type"])) not in _types():
        limit = "A case's checks run no code and call no model."
        instead = type_to_use(name) or suggest(name[:60], _types())
        raise ConfigError(f"{name[:60]!r} is not such a check. {limit} {instead}")
    return _types()[name]


def _entries(case: WholeCase) -> Json:
    entries = case.metadata.get("checks")
    return [] if entries is None else entries


def _explained(index: int, entry: dict[str, Json], verdict: Verdict) -> str:
    """Such as `turn 2: checks[0] (contains "Paris") failed`."""
    name = entry.get("criterion") or entry["type"]
    sought = [quoted(entry[key]) for key in ("value", "pattern", "tool_name") if key in entry]
    outcome = "has no verdict" if verdict.value is None else "failed"
    found = re.match(r"turn \d+: ", verdict.detail or "")
    turn = found[0] if found else ""
    detail = (verdict.detail or "").removeprefix(turn)
    why = f": {detail}" if detail not in ("", "failed") else ""
    return f"{turn}checks[{index}] ({' '.join([str(name), *sought])}) {outcome}{why}"
