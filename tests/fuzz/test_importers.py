"""Other tools' results and configs, traces and logs."""

import gzip
import json
import shutil
import zipfile
from contextlib import suppress
from functools import partial
from io import BytesIO

import pytest

import oloproof_core
from oloproof_core import ConfigError
from oloproof_core.importers.otel import import_otel
from oloproof_core.importers.promptfoo_config.project import convert
from oloproof_core.store import runs
from oloproof_core.store.lookup import open_store, project_name, read_config
from tests.core.importers.test_otel import agent_run, in_span_events, indexed, structured
from tests.fuzz import damaged, damaged_bytes, damaged_lines, damaged_table, fuzz
from tests.support.importing import WRITTEN, written
from tests.support.otel import Recorder
from tests.support.promptfoo import graded, output_file, result

pytestmark = pytest.mark.slow

EQUALS = {"type": "equals", "value": "{{answer}}", "metric": "right"}
RESULTS = [result(n, [graded(EQUALS, n > 0), graded({"type": "llm-rubric"}, 1)]) for n in range(3)]
HEADER = ["id", "input", "output", "latency_ms", "input_tokens", "error", "metadata.a", "right"]
TABLE = [HEADER, *([f"c{n}", "Q", "yes", 100, 7, "", "b", n % 2] for n in range(3))]
RECORD = {"input": {"q": "Q"}, "output": "yes", "latency_ms": 5, "metadata": {"a": "b"}}
RECORD |= {"usage": {"input_tokens": 3, "model": "small"}, "group_id": "g", "artifacts": {"a": 1}}
RECORDS = [RECORD | {"id": f"c{n}"} for n in range(3)]


def inspect_log():
    log = written("mixed.json.gz")
    log["samples"] = log["samples"][:2]
    return log


def inspect_archive(rng):
    with zipfile.ZipFile(WRITTEN / "limited.eval") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    if rng.random() < 0.5:
        return damaged_bytes(rng, (WRITTEN / "limited.eval").read_bytes())
    name = rng.choice([each for each in members if each.startswith(("header", "samples/"))])
    members[name] = damaged(rng, json.loads(members[name]))
    with zipfile.ZipFile(packed := BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return packed.getvalue()


def packed(rng, document):
    return damaged_bytes(rng, gzip.compress(json.dumps(document).encode(), mtime=0))


def traces():
    otel = Recorder()
    for record in agent_run, structured, indexed, in_span_events:
        record(otel)
    return json.loads(otel.lines())


def latest_runs(project):
    with open_store(read_config(project.config_path)) as store:
        return runs.recent(store, project_name(project.config_path), 1)


def refused_cleanly(project, action):
    """What `action` gives, or None if it refused and left no run behind."""
    before = latest_runs(project)
    try:
        return action()
    except ConfigError as error:
        assert project.folder.name in error.message or "release.yaml" in error.message, error
        assert latest_runs(project) == before, f"a run was left behind: {error}"
        return None


@pytest.mark.parametrize(
    ("tool", "name", "metric", "make"),
    [
        ("inspect", "log.json", "match", partial(damaged, document=inspect_log())),
        ("inspect", "log.eval", "match", inspect_archive),
        ("promptfoo", "out.json", "pass", partial(damaged, document=output_file(RESULTS))),
        ("promptfoo", "out.json.gz", "pass", partial(packed, document=output_file(RESULTS))),
        ("promptfoo", "out.jsonl", "pass", partial(damaged_lines, documents=RESULTS)),
        ("deepeval", "a.json", "Exact Match", partial(damaged, document=written("deepeval.json"))),
        (
            "deepeval",
            "b.json",
            "On Topic",
            partial(damaged, document=written("deepeval_talks.json")),
        ),
        ("scores", "scores.csv", "right", partial(damaged_table, rows=TABLE)),
        (
            "scores",
            "scores.jsonl",
            "right",
            partial(damaged_lines, documents=[each | {"right": 1} for each in RECORDS]),
        ),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_results(imports, project, tool, name, metric, make):
    imports.rules(metric, {"min": 0.9})
    outcomes = set()

    def attempt(rng):
        path = project.write(name, make(rng))
        found = refused_cleanly(project, partial(imports.load, tool, path))
        outcomes.add(found is None)
        if found:
            assert not found.allowed, "a handful of cases passed"
            assert list(found.rows()) and found.model_dump_json()

    fuzz(attempt, 15)
    assert False in outcomes or name.endswith(".gz"), "none was read, so the sound file is wrong"


def test_a_time_or_an_average_that_is_out_of_range(imports):
    imports.rules("match", {"min": 0.9})
    log, results = inspect_log(), output_file(RESULTS)
    for each in log["results"]["scores"]:
        each["metrics"] = {"accuracy": {"value": 10**400}}
    assert imports.load("inspect", log).metric("match").estimate is not None
    log["eval"]["created"] = results["results"]["timestamp"] = "0001-01-01T00:00:00"
    assert imports.refusal("inspect", log).endswith("created: this time is out of range.")
    assert imports.refusal("promptfoo", results).endswith("timestamp: this time is out of range.")


def test_traces(project):
    document, out = traces(), project.folder / "out.jsonl"

    def attempt(rng):
        path = project.write("spans.json", damaged(rng, document))
        out.unlink(missing_ok=True)
        if refused_cleanly(project, lambda: import_otel([path], out)):
            assert all("input" in json.loads(line) for line in out.read_bytes().splitlines())
        else:
            assert not out.exists(), "half a file was left behind"

    fuzz(attempt, 40)


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("app.jsonl", partial(damaged_lines, documents=RECORDS)),
        ("app.json.gz", partial(packed, document=RECORDS)),
        ("app.csv", partial(damaged_table, rows=TABLE)),
        ("spans.json", partial(damaged, document=traces())),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_logs(project, name, make):
    polite = {"type": "regex", "criterion": "right", "pattern": "yes"}
    project.configure(monitor={"logs": name}, evaluators=[polite])

    def attempt(rng):
        project.write(name, make(rng))
        found = refused_cleanly(project, lambda: oloproof_core.monitor(project.config_path))
        if found and found.result:
            assert found.result.stop is None, found.result.stop
            assert not found.result.allowed, "a handful of records passed"
            shutil.rmtree(project.folder / ".oloproof")  # so that the next records are new

    fuzz(attempt, 8)


def test_a_promptfoo_config(project):
    http = {"url": "https://bot.example", "body": {"a": "{{prompt}}"}, "headers": {"a": "b"}}
    http |= {"transformResponse": "json.choices[0].text", "method": "POST"}
    chat = {"apiKey": "k", "apiHost": "h", "temperature": 0, "tools": [{"name": "t"}]}
    checks = [
        EQUALS,
        {"type": "regex", "value": "a+", "weight": 2},
        {"type": "contains-any", "value": ["a", "b"]},
        {"type": "is-json", "value": {"type": "object"}},
        {"type": "latency", "threshold": 100},
        {"type": "llm-rubric", "value": "It is kind.", "provider": "openai:big"},
        {"type": "assert-set", "assert": [EQUALS], "threshold": 1},
    ]
    test = {"vars": {"q": ["a"], "answer": "b"}, "assert": checks, "description": "One"}
    config = {
        "prompts": ["{{q}}", {"raw": [{"role": "user", "content": "{{q}}"}], "label": "chat"}],
        "providers": [{"id": "openai:chat:m", "config": chat}, {"id": "http", "config": http}],
        "defaultTest": {"vars": {"r": 1}, "options": {"prefix": "a"}},
        "tests": [test | {"metadata": {"a": 1}}, {"$ref": "#/tests/0"}],
        "scenarios": [{"config": [{"vars": {"q": "c"}}], "tests": [test]}],
        "evaluateOptions": {"repeat": 2, "delay": 1, "maxConcurrency": 2},
    }

    def attempt(rng):
        name = rng.choice(["promptfooconfig.yaml", "promptfooconfig.json"])
        with suppress(ConfigError):
            made = convert(project.write(name, damaged(rng, config)), "demo")
            assert all(text.encode() for text in made.files.values())

    fuzz(attempt, 50)
