"""Where a failed RAG case lost the document that it needed."""

import json
from collections.abc import Iterator

from oloproof_core.evaluators.artifacts import field_of
from oloproof_core.evaluators.retrieval import HitRate, is_relevant, relevant_grades
from oloproof_core.jsondata import Json
from oloproof_core.stats.numerics import Flags
from oloproof_core.store import outcomes, search
from oloproof_core.store.outcomes import Outcome
from oloproof_core.store.run import Run
from oloproof_core.vocabulary import CONTEXT, RETRIEVAL

MISSED, DROPPED, IGNORED = "retrieval_missed", "context_dropped", "answer_ignored"
UNRECORDED = "context_not_recorded"
WORDS = {
    MISSED: "Retrieval missed the document",
    DROPPED: "The context dropped it",
    IGNORED: "The answer ignored it",
    UNRECORDED: "It was retrieved, but no context was recorded",
}


def of_run(run: Run, failed: Flags) -> Iterator[tuple[int, str]]:
    """Positions with their faults. A case has one, from its first replicate that failed."""
    positions = [at for at in search.expecting(run.store, run.row.suite, "relevant") if failed[at]]
    rates = {spec.id: spec.type for spec in run.criteria if spec.is_rate}
    last = None
    for each in outcomes.of_cases(run.store, run.row, sorted(positions)):
        kinds = {kind for id, kind in rates.items() if each.verdicts.get(id, [None])[0] == 0}
        if kinds and each.position != last and (fault := _fault(each, kinds == {HitRate.type})):
            last = each.position
            yield each.position, fault


def passages_in(artifacts: Json, kind: str) -> list[dict[str, Json]] | None:
    """Those that were retrieved, or those of the context. None if they were not recorded."""
    found = field_of(artifacts, kind, "candidates" if kind == RETRIEVAL else "items")
    return found if are_passages(found) else None


def are_passages(value: Json) -> bool:
    return isinstance(value, list) and all(isinstance(p, dict) and "doc_id" in p for p in value)


def artifacts_of(outcome: Outcome) -> dict[str, Json]:
    artifacts = json.loads(outcome.artifacts or "{}")
    return artifacts if isinstance(artifacts, dict) else {}  # a push may hold any JSON


def _fault(outcome: Outcome, only_the_rank_failed: bool) -> str | None:
    """As for a hit rate, any one of the relevant documents will do."""
    artifacts = artifacts_of(outcome)
    grades = relevant_grades(json.loads(outcome.expected or "null"))
    retrieved, context = (passages_in(artifacts, kind) for kind in (RETRIEVAL, CONTEXT))
    if not grades or retrieved is None:
        return None
    if any(is_relevant(each, grades) for each in context or ()):
        return MISSED if only_the_rank_failed else IGNORED
    if not any(is_relevant(each, grades) for each in retrieved):
        return MISSED
    if context is None:
        return MISSED if only_the_rank_failed else UNRECORDED
    return DROPPED
