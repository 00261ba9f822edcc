"""The memory that importing 100,000 records takes. Most are copies of the tests' own."""

import csv
import gzip
import json
import tempfile
from pathlib import Path

from benchmarks.bench import OURS, table
from benchmarks.features import Suite
from oloproof_core.importers.inspect_logs import zipfile
from tests.support import promptfoo
from tests.support.project import ROOT

SIZE = 100_000
WRITTEN = ROOT / "tests/core/importers/written"


def each_format(bench):
    rows = []
    for tool, name, criterion, write in [
        ("scores", "scores.csv", "right", _csv),
        ("deepeval", "run.json", "Exact Match", _deepeval),
        ("promptfoo", "output.json", "pass", _promptfoo),
        ("inspect", "log.eval", "match", _inspect_archive),
        ("inspect", "log.json", "match", _inspect_document),
    ]:
        with tempfile.TemporaryDirectory(dir=bench.folder) as folder:
            write(path := Path(folder, name))
            policy = {"rules": [{"id": "floor", "metric": criterion, "min": 0.5}]}
            path.with_name("release.yaml").write_text(json.dumps(policy))
            timing = bench.once(folder, OURS, "import", tool, name, "--json")
            found = json.loads(timing.output)
            assert (found["n_cases"], found["completeness"]) == (SIZE, "COMPLETE")
            size = path.stat().st_size / 1e6
            rows.append((f"`import {tool} {name}`", f"{size:.0f}", f"{timing.megabytes:.0f}"))
    table(("100,000 records", "File MB", "Peak MB"), *rows, *_traces(bench))


def _traces(bench):
    logs = Suite(bench, SIZE)
    logs.monitor()
    size = (logs.folder / "spans.json").stat().st_size / 1e6
    for command in ("import otel spans.json", "monitor"):
        timing = bench.once(logs.folder, OURS, *command.split())
        yield f"`{command}`", f"{size:.0f}", f"{timing.megabytes:.0f}"


def _with_records(path, document, records):
    """Write a document in which the text RECORDS stands for a long array."""
    start, end = json.dumps(document).split('"RECORDS"')
    with path.open("w") as file:
        file.write(f"{start}[")
        for number, record in enumerate(records):
            file.write(",\n" * bool(number) + json.dumps(record))
        file.write(f"]{end}")


def _csv(path):
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "input", "right", "tidy", "latency_ms", "metadata.source"])
        for n in range(SIZE):
            writer.writerow([n, f"Double {n}", n % 9 > 0, n % 2, n % 700, f"page {n} " * 100])


def _deepeval(path):
    cases = json.loads((WRITTEN / "deepeval.json").read_text())["testCases"]
    copies = (cases[n % len(cases)] | {"input": f"Double {n}"} for n in range(SIZE))
    _with_records(path, {"testCases": "RECORDS"}, copies)


def _promptfoo(path):
    def result(n):
        equals = promptfoo.graded({"type": "equals", "value": str(2 * n)}, n % 9 > 0)
        return promptfoo.result(n, [equals, promptfoo.graded({"type": "is-json"}, True)])

    _with_records(path, promptfoo.output_file("RECORDS"), map(result, range(SIZE)))


def _inspect_log():
    log = json.loads(gzip.decompress((WRITTEN / "bad.json.gz").read_bytes()))
    samples = log.pop("samples")
    log["eval"]["dataset"] = {"samples": SIZE, "sample_ids": [f"q{n}" for n in range(SIZE)]}
    log["reductions"][0]["samples"] *= SIZE // len(samples)
    copies = (
        samples[n % len(samples)] | {"id": f"q{n}", "input": f"Double {n}"} for n in range(SIZE)
    )
    return log, copies


def _inspect_document(path):
    log, samples = _inspect_log()
    _with_records(path, log | {"samples": "RECORDS"}, samples)


def _inspect_archive(path):
    log, samples = _inspect_log()
    with zipfile.ZipFile(path, "w", zipfile.ZIP_ZSTANDARD) as archive:
        for sample in samples:
            archive.writestr(f"samples/{sample['id']}_epoch_1.json", json.dumps(sample))
        archive.writestr("reductions.json", json.dumps(log.pop("reductions")))
        archive.writestr("header.json", json.dumps(log))
