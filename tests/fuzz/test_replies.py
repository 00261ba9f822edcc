"""What systems and judges send back, whole or streamed."""

import json
import random

import pytest

from oloproof_core.evaluators.judge_prompts import read_verdict
from oloproof_core.jsondata import ABSENT, first_key, pick, prefixes
from tests.core.test_paths import REPLY
from tests.fuzz import damaged, damaged_bytes, damaged_json, fuzz
from tests.support.chat import SSE, Said
from tests.support.project import cases
from tests.support.system import Raw, answer

SIZE = 80
ONE_IN = 4  # the rest are sound, or the run would stop as an outage
USAGE = {"input_tokens": "usage.in", "output_tokens": "usage.out", "model": "model"}


def damaged_events(rng, chunks):
    if rng.random() < 0.3:
        return [damaged_bytes(rng, b"".join(chunks))]
    at = rng.choice([n for n, each in enumerate(chunks) if b"{" in each])
    start, brace, rest = chunks[at].partition(b"{")
    event = damaged_json(rng, json.loads(brace + rest)).encode()
    return [*chunks[:at], start + event + b"\n\n", *chunks[at + 1 :]]


def damaging(respond, rng, number_of):
    """Which cases are damaged, and how, does not depend on the order of the calls."""
    salt, sent = rng.random(), set()

    def damaging(call):
        sound, n = respond(call), number_of(call)
        if n % ONE_IN or n in sent:
            return sound
        sent.add(n)
        own = random.Random(f"{salt} {n}")
        if isinstance(sound, Raw):
            return Raw(damaged_events(own, sound.body), headers=sound.headers)
        return Raw(damaged(own, sound))

    return damaging


def survives(project, server, number_of):
    """Each damaged reply costs its own case at most, and is never a pass: every answer is wrong."""
    respond = server.respond
    project.configure(replicates=1, cache="refresh")

    def attempt(rng):
        server.respond = damaging(respond, rng, number_of)
        found = project.evaluate()
        assert found.stop is None, found.stop
        assert not [each for each in found.errors if "raised" in each.cause], found.errors
        assert found.metric("right").n_missing <= SIZE // ONE_IN
        assert found.metric("right").estimate == 0
        assert len(list(found.rows())) == SIZE and found.model_dump_json()

    fuzz(attempt, 1)


@pytest.mark.slow
@pytest.mark.parametrize("stream", [None, "sse", "ndjson"])
def test_an_http_system(project, system, stream):
    project.cases(cases(SIZE, expected="yes"))
    project.evaluator(type="exact_match")
    last = {"type": "done", "usage": {"in": 3, "out": 2}, "model": "small", "finish_reason": "stop"}
    events = [json.dumps(each).encode() for each in ({"text": "n"}, {"text": "o"}, last)]
    if stream:
        project.http(output_path=None, usage=USAGE, stream={"format": stream, "delta_path": "text"})
        framed = [b"data: " * (stream == "sse") + each + b"\n\n" for each in events]
        system.respond = lambda call: Raw(framed, headers=SSE)
    else:
        project.http(output_path="parts[type=text].text", usage=USAGE)
        system.respond = lambda call: last | {"parts": [{"type": "text", "text": "no"}]}
    survives(project, system, lambda call: call.n)


@pytest.mark.slow
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_chat_system(project, chat, provider, stream):
    project.cases([c | {"input": str(n)} for n, c in enumerate(cases(SIZE, expected="yes"))])
    chat.use(provider, stream=stream)
    chat.reply = lambda messages: Said("no", [("find", {"order": 7})])
    survives(project, chat, lambda call: int(call.body["messages"][0]["content"]))


@pytest.mark.slow
@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_judge(project, system, judge, provider):
    project.cases(cases(SIZE))
    system.respond = lambda call: answer("no", mark=f"<{call.n}>")
    judge.use(provider)

    def number_of(call):
        prompt = call.body["messages"][-1]["content"]
        return next(n for n in range(SIZE) if f"<{n}>" in prompt)

    survives(project, judge, number_of)


def test_a_judges_words():
    def attempt(rng):
        reply = damaged(rng, {"rationale": "So.", "passed": False, "notes": [{"a": 1}]})
        text = reply.decode(errors="replace")
        assert not read_verdict(text, None, "{}").value or "true" in text

    fuzz(attempt, 100)


def test_a_judges_long_broken_reply_is_not_read_again_and_again():
    broken = '{"a": ' * 150 + '"' + "x" * 1_000_000 + '" oops' + "}" * 150
    assert read_verdict(broken + '{"passed": true}', None, "{}").reason == "judge_no_verdict"


def test_a_path():
    steps = [
        *".[]='\" -",
        "output",
        "gen_ai",
        "a.b",
        "type",
        "call",
        "0",
        "1",
        "²",
        "٣",
        "9" * 5000,
    ]
    everything = list(values_in(REPLY))

    def attempt(rng):
        start = rng.choice(["", "output.", "output[", "gen_ai.output.a.b."])
        path = start + "".join(rng.choices(steps, k=rng.randint(0, 6)))
        assert (found := pick(REPLY, path)) is ABSENT or any(found is each for each in everything)
        assert first_key(path) == prefixes(path)[0]

    fuzz(attempt, 1000)


def values_in(value):
    yield value
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from values_in(each)
