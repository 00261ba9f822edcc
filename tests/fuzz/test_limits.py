"""The limits on streams, imports, bundles and checks, under a cap on memory and processor time."""

import gzip
import json
import zipfile
from hashlib import sha256
from itertools import repeat

import pytest
import yaml

from tests.support.chat import SSE
from tests.support.project import cases
from tests.support.system import Raw

pytestmark = pytest.mark.slow

CAP = "ulimit -v 1500000 -t 20; OPENBLAS_NUM_THREADS=1 MALLOC_ARENA_MAX=1 exec oloproof"
SPAN = '{"resourceSpans": [{"scopeSpans": [{"spans": [{"name": "'


def capped(project, command):
    done = project.spawn("bash", "-c", f"{CAP} {command}").finish()
    said = " ".join((done.out + done.err).split())
    assert done.code > 0 and "Traceback" not in said and "Internal error" not in said, said
    return said


def bomb(start):
    """Two gigabytes of one letter, once it is unpacked."""
    return gzip.compress(start.encode()) + gzip.compress(b"x" * 20_000_000) * 100


@pytest.mark.parametrize(
    ("stream", "start", "chunk", "what"),
    [
        ({"delta_path": "t"}, b"data: ", b"x", "one event"),
        ({"delta_path": "t"}, b"", b"data: some words\n", "one event"),
        ({"delta_path": "t"}, b"", b": " + b"keep alive " * 100 + b"\n\n", "the stream"),
        (
            {"delta_path": "t", "format": "ndjson"},
            b"",
            b'{"t": "%s"}\n' % (b"x" * 9000),
            "the stream",
        ),
        ({"format": "text"}, b"", b"x", "the response"),
    ],
    ids=["one line", "one event", "comments", "deltas", "text"],
)
def test_a_stream_without_end(project, system, stream, start, chunk, what):
    project.cases(cases(1, expected="yes"))
    project.evaluator(type="exact_match")
    project.http(output_path=None, stream=stream)

    def endless():
        yield start
        yield from repeat(chunk * (100_000 // len(chunk)))

    system.respond = lambda call: Raw(endless(), headers=SSE)
    assert f"{what} is over" in capped(project, "check")


@pytest.mark.parametrize(
    ("tool", "name", "start"),
    [
        ("inspect", "log.json.gz", '{"eval": {"model": "'),
        ("promptfoo", "out.jsonl.gz", '{"vars": "'),
        ("deepeval", "run.json.gz", '{"testCases": [{"input": "'),
        ("scores", "scores.csv.gz", "id,right\n"),
        ("otel", "spans.json.gz", SPAN),
    ],
)
def test_an_imported_record_of_gigabytes(project, tool, name, start):
    project.write(name, bomb(start))
    assert "limits.case_mb" in capped(project, f"import {tool} {name}")


def test_a_logged_record_of_gigabytes(project):
    project.configure(monitor={"logs": "app.jsonl.gz"})
    project.write("app.jsonl.gz", bomb('{"input": "'))
    assert "limits.case_mb" in capped(project, "monitor")


@pytest.mark.parametrize(
    ("name", "member", "command", "limit"),
    [
        ("log.eval", "header.json", "import inspect log.eval", "limits.case_mb"),
        ("cases.xlsx", "xl/sharedStrings.xml", "check", "500 MB"),
    ],
)
def test_an_archive_that_unpacks_too_far(project, name, member, command, limit):
    project.configure(dataset="cases.xlsx")
    with (
        zipfile.ZipFile(project.folder / name, "w", zipfile.ZIP_ZSTANDARD) as archive,
        archive.open(member, "w") as file,
    ):
        file.write(b'{"eval": "')
        file.writelines(repeat(b"x" * 10_000_000, 60))
    assert limit in capped(project, command)


def test_a_bundle_that_unpacks_to_gigabytes(project):
    packed = bomb('{"format": "')
    project.write("main.olo", f"oloproof-bundle 1 {sha256(packed).hexdigest()}\n".encode() + packed)
    assert "main.olo: this bundle is damaged" in capped(project, "run --baseline main.olo")


def test_billions_of_combinations(project):
    many = {f"v{n}": [str(each) for each in range(10)] for n in range(12)}
    project.configure(matrix={f"system.config.{name}": each for name, each in many.items()})
    assert "64" in capped(project, "sweep")
    config = {"prompts": ["{{v0}}"], "providers": ["openai:big"], "tests": [{"vars": many}]}
    project.write("other/promptfooconfig.yaml", yaml.safe_dump(config))
    assert "100,000" in capped(project, "import promptfoo-config other/promptfooconfig.yaml")


@pytest.mark.parametrize(
    ("prompt", "limit"),
    [
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "1 s"),
        ("{% for a in range(99999) %}{{ input }}{% endfor %}", "limits.case_mb"),
    ],
    ids=["loops", "repeats"],
)
def test_a_prompt_that_grows(project, chat, prompt, limit):
    project.cases([{"input": "x" * 100_000, "expected": "yes"}])
    chat.use(prompt=prompt)
    assert limit in capped(project, "check")


def test_a_conversation_of_too_many_turns(project, chat):
    project.cases([{"input": {"turns": ["Hello"] * 100_000}, "expected": "yes"}])
    chat.use(system={"conversation": "scripted"})
    assert "200" in capped(project, "check")


def test_answers_that_would_take_hours_to_check(project):
    slow = "^(a|aa)+$"
    checks = {
        "regex": {"pattern": slow},
        "json_schema": {"schema": {"type": "string", "pattern": slow}},
        "chrf": {},
        "rouge_l": {},
    }
    words = " ".join(map(str, range(500_000)))
    project.configure(
        evaluators=[{"type": kind, "criterion": kind} | each for kind, each in checks.items()],
        system={"recorded": "answers.jsonl"},
    )
    project.cases(cases(1, expected=words))
    project.cases([{"case_id": "c0", "output": "a" * 100 + " " + words}], "answers.jsonl")
    project.configure(limits={"regex_s": 0.2})
    project.rules({"metric": "regex", "min": 0.5})
    capped(project, "run --json > result.json")
    errors = json.loads((project.folder / "result.json").read_text())["errors"]
    assert [each["cause"] for each in errors] == ["regex_timeout"] * 2
    assert str(project.stored("c0")).count("too long for") == 2
