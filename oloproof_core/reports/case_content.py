"""A case's content as the parts that templates/case.js draws.

A part is a text, or an object whose one key names its kind: `value` (JSON that is not text),
`image`, `sequence`, `list`, `fields`, `call`, `turns` or `passages`.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from oloproof_core.config.metrics import MetricSpec
from oloproof_core.evaluators.artifacts import field_of, names_of
from oloproof_core.evaluators.call_formats import NotCalls, calls_in
from oloproof_core.evaluators.retrieval import document_key, is_relevant, relevant_grades
from oloproof_core.evaluators.turns import is_transcript
from oloproof_core.jsondata import ABSENT, Json, as_text, pick, readable
from oloproof_core.models.images import Images, may_hold_images
from oloproof_core.reports.rag_faults import are_passages, artifacts_of, passages_in
from oloproof_core.store import outcomes
from oloproof_core.store.outcomes import Outcome
from oloproof_core.store.run import Run
from oloproof_core.vocabulary import CITATIONS, CONTEXT, CONVERSATION, RETRIEVAL, TRAJECTORY

Part = Json

SERVED_CUT, IMAGE_CHARS = 500_000, 40_000_000

_CUT = "… [cut]"
_PART_CHARS = 10  # what a part costs beside its text
_DEEPEST = 12
_CALL_TYPES = ("tool_use", "function_call", "function")
_TEXT_TYPES = ("text", "input_text", "output_text")
_OF_A_PASSAGE = {"doc_id", "chunk_id", "score", "text"}
_NAMED_TURN = re.compile(r"(?:^|; )turn ([0-9]{1,4}): ")  # as `Turns.combined` explains a verdict


@dataclass
class Room:
    chars: int  # for each input, answer, reason and so on
    image_chars: int  # for all the images together


def to_label(run: Run, spec: MetricSpec, position: int) -> dict[str, Json] | None:
    """What a reviewer sees: the rubric, the case and the part that was judged, with no verdict."""
    first = next(outcomes.of_cases(run.store, run.row, [position]), None)
    if not (first and first.status) or first.cause:
        return None
    content = CaseContent(run, None, Room(SERVED_CUT, IMAGE_CHARS))
    shown = content.of([first], [], is_blind=True)
    if not spec.reads_metadata:  # the judge does not see it, and it may give the label away
        shown.pop("metadata", None)
    options = _options_of(run, spec)
    field, turn = options.get("field"), options.get("turn")
    judged = pick(json.loads(first.output or "null"), field) if isinstance(field, str) else ABSENT
    return shown | _without_blanks(
        rubric=spec.rubric or None,
        field=field,
        turn=turn,
        judged=None if judged is ABSENT else content.part(judged),
    )


def _options_of(run: Run, spec: MetricSpec) -> dict[str, Json]:
    """An evaluator's entry in the run's configuration, which a push may have withheld."""
    listed = pick(run.row.config, "evaluators")
    entries = listed if isinstance(listed, list) else ()
    return next((each for each in entries if pick(each, "criterion") == spec.id), {})


class CaseContent:
    def __init__(self, run: Run, baseline: Run | None, room: Room) -> None:
        self._room = room
        self._criteria = {spec.id: spec.is_rate for spec in run.criteria}
        old = baseline.specs if baseline else {}
        self._old_criteria = {s.id: s.is_rate for s in run.criteria if s.measures_as(old.get(s.id))}

    def of(self, new: Sequence[Outcome], old: Sequence[Outcome], is_blind: bool) -> dict[str, Json]:
        """From the replicates of a case in the run and in its baseline."""
        case = new[0]
        expected = json.loads(case.expected or "null")

        def answers(replicates: Sequence[Outcome], criteria: Mapping[str, bool]) -> list[Json]:
            shown = {} if is_blind else criteria
            return [self._answer(each, expected, shown) for each in replicates if each.status]

        return _without_blanks(
            position=case.position,
            input=self._drawn(case.input),
            expected=self._drawn(case.expected),
            metadata=None if case.meta == "{}" else self._drawn(case.meta),
            new=answers(new, self._criteria),
            old=answers(old, self._old_criteria),
            edited=(bool(old) and _was_edited(case, old[0])) or None,
        )

    def part(self, value: Json) -> Part:
        return _Parts(self._room).of_whole(value)

    def _answer(self, outcome: Outcome, expected: Json, criteria: Mapping[str, bool]) -> Json:
        verdicts = [(id, *outcome.verdicts[id]) for id in criteria if id in outcome.verdicts]
        failed_turns = defaultdict(list)
        for id, value, _, detail in verdicts:
            if criteria[id] and value == 0 and detail and _NAMED_TURN.match(detail):
                for number in _NAMED_TURN.findall(detail):
                    failed_turns[int(number)].append(id)
        return _without_blanks(
            output=self._drawn(outcome.output, failed_turns),
            cause=outcome.cause,
            error=self._cut(outcome.detail),
            verdicts=[[*verdict, self._cut(detail)] for *verdict, detail in verdicts],
            recorded=list(self._recorded(artifacts_of(outcome), expected)),
        )

    def _recorded(self, artifacts: dict[str, Json], expected: Json) -> Iterator[tuple[str, Part]]:
        """Each artifact under a title."""
        others, by_turn = dict(artifacts), pick(artifacts.get(CONVERSATION), "artifacts")
        if isinstance(steps := pick(artifacts.get(TRAJECTORY), "steps"), list):
            del others[TRAJECTORY]
            if steps:
                yield "Steps", _Parts(self._room).of_whole(steps)
        if isinstance(by_turn, list) and all(isinstance(each, dict) for each in by_turn):
            for number, own in enumerate(by_turn, start=1):
                for title, part in self._recorded(own, expected):
                    yield f"{title}, turn {number}", part
            return
        if (ranked := _ranked(artifacts, expected)) is not None:
            others = {k: v for k, v in others.items() if k not in (RETRIEVAL, CONTEXT)}
            yield "Passages", _Parts(self._room).passages(ranked)
        for kind, value in others.items():
            yield "Citations" if kind == CITATIONS else kind, _Parts(self._room).of_whole(value)

    def _drawn(self, encoded: str | None, failed: Mapping[int, list[str]] | None = None) -> Part:
        if encoded is None or encoded == "null":
            return None
        return _Parts(self._room, failed).of_whole(json.loads(encoded), may_hold_images(encoded))

    def _cut(self, text: str | None) -> str | None:
        return text and _cut(text, self._room.chars)


class _Parts:
    """Turns one value into parts, until it has used its room."""

    def __init__(self, room: Room, failed_turns: Mapping[int, list[str]] | None = None) -> None:
        self._room, self._left, self._failed_turns = room, room.chars, failed_turns or {}
        self._images = Images()

    def of_whole(self, value: Json, has_images: bool = True) -> Part:
        return self._of(self._images.marked(value) if has_images else value, 0)

    def passages(self, passages: Sequence[dict[str, Json]]) -> Part:
        def passage(each: dict[str, Json]) -> Json:
            text = each.get("text")
            return each | {"text": None if text is None else self.of_whole(text)}

        return {"passages": self._each(passage, passages)}

    def _of(self, value: Json, depth: int) -> Part:
        if isinstance(value, str):
            return self._text(value)
        if not (value and isinstance(value, dict | list)) or depth > _DEEPEST:
            return {"value": self._taken(self._images.named(readable(value)))}
        if isinstance(value, dict):
            return self._of_object(value, depth + 1)
        if is_transcript(value):
            return self._turns(value, depth + 1)
        if are_passages(value) and all("text" in p and p.keys() <= _OF_A_PASSAGE for p in value):
            ranked = enumerate(value, start=1)
            return self.passages([_passage(each) | {"rank": rank} for rank, each in ranked])
        are_blocks = any(pick(each, "type") in _TEXT_TYPES for each in value)
        parts = self._each(lambda each: self._of(each, depth + 1), value)
        return {"sequence" if are_blocks else "list": parts}

    def _of_object(self, value: dict[str, Json], depth: int) -> Part:
        is_bare = {key for key, each in value.items() if each not in (None, [])} == {"type", "text"}
        if is_bare and value["type"] in _TEXT_TYPES:
            return self._of(value["text"], depth)
        if value.get("kind") == "tool_call" and "tool_name" in value:
            more = {k: v for k, v in value.items() if k not in ("kind", "tool_name", "index")}
            return self._call(as_text(value["tool_name"]), more, depth)
        if value.get("type") in _CALL_TYPES and (calls := self._calls(value, depth)):
            return calls

        def field(pair: tuple[str, Json]) -> list[Part]:
            name, inner = pair
            calls = name in ("tool_calls", "function_call") and self._calls(inner, depth)
            return [self._taken(name), calls or self._of(inner, depth)]

        return {"fields": self._each(field, value.items())}

    def _calls(self, value: Json, depth: int) -> Part:
        with suppress(NotCalls):
            if calls := [(name, {"arguments": given}) for name, given in calls_in(value)]:
                return {"sequence": self._each(lambda call: self._call(*call, depth), calls)}
        return None

    def _call(self, name: str, about: dict[str, Json], depth: int) -> Part:
        known = {key: each for key, each in about.items() if each is not ABSENT}
        return {"call": [self._taken(name), self._of(known, depth) if known else None]}

    def _turns(self, messages: list[dict[str, Json]], depth: int) -> Part:
        """A turn ends with the assistant's reply, as it does for an evaluator's `turn`."""
        replies = 0

        def turn(message: dict[str, Json]) -> Json:
            nonlocal replies
            role, number = as_text(message["role"]), replies + 1
            replies += role == "assistant"
            rest = {k: v for k, v in message.items() if k != "role" and v is not None}
            content = rest.pop("content", None)
            said = [] if content is None else [self._of(content, depth)]
            if calls := self._calls(rest.get("tool_calls"), depth):
                said.append(calls)
                del rest["tool_calls"]
            return _without_blanks(
                role=self._taken(role),
                number=None if role in ("system", "developer") else number,
                failed=self._failed_turns.get(number) if role == "assistant" else None,
                said={"sequence": [*said, self._of(rest, depth)] if rest else said},
            )

        return {"turns": self._each(turn, messages)}

    def _text(self, text: str) -> Part:
        if isinstance(pieces := self._images.placed(text), str):
            return self._taken(text)
        drawn = [self._taken(p) if isinstance(p, str) else self._image(p.url) for p in pieces]
        return {"sequence": drawn}

    def _image(self, url: str) -> Part:
        if not url.startswith("data:"):
            return self._taken(f"[an image at {url}, which is not fetched]")
        if len(url) > self._room.image_chars:
            return "[an image, left out for its size]"
        self._room.image_chars -= len(url)
        return {"image": url}

    def _each[T](self, draw: Callable[[T], Part], items: Iterable[T]) -> list[Part]:
        """Ends with a text in place of the items that there is no room for."""
        parts: list[Part] = []
        for item in items:
            if self._left <= 0:
                return [*parts, _CUT]
            self._left -= _PART_CHARS
            parts.append(draw(item))
        return parts

    def _taken(self, text: str) -> str:
        shown = _cut(text, max(self._left, 40))
        self._left -= len(text)
        return shown


def _was_edited(new: Outcome, old: Outcome) -> bool:
    is_withheld = "null" in (new.input, old.input)
    return not is_withheld and (new.input, new.expected) != (old.input, old.expected)


def _ranked(artifacts: dict[str, Json], expected: Json) -> list[dict[str, Json]] | None:
    """The relevant documents that never came, and then every passage with what became of it."""
    retrieved, context = (passages_in(artifacts, kind) for kind in (RETRIEVAL, CONTEXT))
    if retrieved is None and context is None:
        return None
    grades, cited = relevant_grades(expected), field_of(artifacts, CITATIONS, "ids")
    cited = set(map(str, cited)) if isinstance(cited, list) else set()
    kept = {document_key(each): each for each in context or ()}
    ranks = [*enumerate(retrieved or (), start=1)]
    came = {document_key(each) for _, each in ranks}
    found = [*ranks, *((None, each) for key, each in kept.items() if key not in came)]
    seen = {*came, *kept}
    seen |= {(doc_id, None) for doc_id, _ in seen}
    absent = [
        _passage({"doc_id": doc_id, "chunk_id": chunk_id}) | {"relevant": True, "absent": True}
        for doc_id, chunk_id in grades
        if (doc_id, chunk_id) not in seen
    ]
    return absent + [
        _without_blanks(
            **_passage(each | kept.get(document_key(each), {})),
            rank=rank,
            relevant=is_relevant(each, grades),
            inContext=None if context is None else document_key(each) in kept,
            cited=bool(cited & names_of(each)),
        )
        for rank, each in found
    ]


def _passage(given: dict[str, Json]) -> dict[str, Json]:
    name = ", chunk ".join(filter(None, document_key(given)))
    score = given.get("score") if type(given.get("score")) in (int, float) else None
    return _without_blanks(name=_cut(name, 200), score=score, text=given.get("text"))


def _cut(text: str, chars: int) -> str:
    return text if len(text) <= chars else f"{text[:chars]}{_CUT}"


def _without_blanks(**fields: Json) -> dict[str, Json]:
    return {name: value for name, value in fields.items() if value is not None and value != []}
