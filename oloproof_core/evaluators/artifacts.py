"""Reading the artifacts that a system recorded."""

from oloproof_core.errors import CallFailed
from oloproof_core.jsondata import Json, pick
from oloproof_core.records import EvaluatorContext
from oloproof_core.vocabulary import CITATIONS, CONTEXT, RETRIEVAL, TRAJECTORY

# A service usually gives these as plain lists.
_MAY_STAND_ALONE = {(RETRIEVAL, "candidates"), (CONTEXT, "items"), (CITATIONS, "ids")}


def field_of(artifacts: dict[str, Json], kind: str, key: str) -> Json:
    found = artifacts.get(kind)
    is_alone = isinstance(found, list) and (kind, key) in _MAY_STAND_ALONE
    return found if is_alone else pick(found, key)


def listed(
    context: EvaluatorContext, kind: str, key: str, needing: str | None = None
) -> list[Json]:
    """The list at `key` of an artifact; with `needing`, of objects that each have that field."""
    if kind not in context.artifacts:
        raise CallFailed("artifact_missing", f"the system recorded no {kind}")
    items = field_of(context.artifacts, kind, key)
    if not isinstance(items, list):
        raise CallFailed("bad_artifact", f"{kind} should be an object with a list at {key!r}")
    if needing and not all(isinstance(item, dict) and needing in item for item in items):
        raise CallFailed("bad_artifact", f"each of the {key} in {kind} needs a {needing!r}")
    return items


def passages(context: EvaluatorContext) -> list[dict[str, Json]]:
    return listed(context, CONTEXT, "items", needing="doc_id")


def steps(context: EvaluatorContext) -> list[dict[str, Json]]:
    found = listed(context, TRAJECTORY, "steps", needing="kind")
    numbered = all(isinstance(step.get("index"), int) for step in found)
    return sorted(found, key=lambda step: step["index"]) if numbered else found


def cited_ids(context: EvaluatorContext) -> set[str]:
    return {str(each) for each in listed(context, CITATIONS, "ids")}


def names_of(passage: dict[str, Json]) -> set[str]:
    """What a citation may call it."""
    return {str(passage[key]) for key in ("doc_id", "chunk_id") if passage.get(key) is not None}
