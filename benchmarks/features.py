"""Each feature through the command, the SDK and a flow, on a small suite and a large one."""

import csv
import json
import random
import shutil
import string
import sys

import pyarrow
import pyarrow.parquet
import yaml

from benchmarks.bench import OURS, table
from oloproof_flows.server import local_server
from tests.support.otel import Recorder

SIZES = 30, 10_000
RUN = "run", "evaluate()", "evaluate()"
FLOOR = {"rules": [{"id": "floor", "metric": "right", "min": 0.01}]}

_rng = random.Random(0)
_WORDS = [
    "".join(_rng.choices(string.ascii_lowercase, k=_rng.randint(2, 9))) for _ in range(20_000)
]


def prose(rng, words=150):
    """Common words are far more common than rare ones, as in real text."""
    chosen = (_WORDS[int(len(_WORDS) * rng.random() ** 4)] for _ in range(words))
    return " ".join(word + rng.choice(["", "", "", "", ",", "."]) for word in chosen)


class Suite:
    """A project of `size` cases. Each method sets it up for a feature, and says how to use it."""

    def __init__(self, bench, size):
        self._bench, self._size, self._rng = bench, size, random.Random(size)
        policy = FLOOR | {"require_validated_evaluators": False, "block_on": ["FAIL"]}
        self.folder = bench.project(size, policy=policy)
        self._model = {"provider": "openai_compatible", "model": "small"}
        self._judge = self._model | {"base_url": f"{bench.url}instant/v1"}

    def text_score(self, kind):
        def case(rng):
            shared = prose(rng, 100)
            return {"expected": f"{shared} {prose(rng, 50)}"}, f"{prose(rng, 50)} {shared}"

        return self._recorded(case, type=kind)

    def last_number(self):
        def case(rng):
            total = rng.randint(1, 9999)
            return {"expected": total}, f"{prose(rng)} That makes ${total:,}.00 in all."

        return self._recorded(case, type="numeric", extract="last_number")

    def choice(self):
        def case(rng):
            return {"expected": "B"}, f"{prose(rng)} So the answer is ({rng.choice('BBBC')})."

        return self._recorded(case, type="exact_match", extract="choice")

    def normalized(self):
        def case(rng):
            name = prose(rng, 2)
            return {"expected": [prose(rng, 2), name]}, f"{prose(rng)} {name.upper()}"

        return self._recorded(case, type="contains", any_of=True, normalize=True)

    def json_schema(self):
        def case(rng):
            items = [{"name": prose(rng, 3), "count": rng.randint(1, 9)} for _ in range(10)]
            return {}, f"Here it is:\n```json\n{json.dumps({'items': items}, indent=2)}\n```"

        fields = {"name": {"type": "string"}, "count": {"type": "integer", "minimum": 1}}
        item = {"type": "object", "required": list(fields), "properties": fields}
        schema = {"required": ["items"], "properties": {"items": {"type": "array", "items": item}}}
        return self._recorded(case, type="json_schema", extract="json", schema=schema)

    def case_checks(self):
        def case(rng):
            name, order = prose(rng, 2), rng.randint(1, 10**6)
            checks = [
                {"type": "contains", "value": name},
                {"type": "regex", "pattern": rf"order\W+{order}\b"},
                {"type": "regex", "pattern": "(?i)as an AI", "pass_if": "no_match"},
            ]
            return {"checks": checks}, f"{prose(rng)} {name} order #{order}"

        return self._recorded(case, type="case_checks")

    def tool_calls(self):
        def case(rng):
            calls = [{"name": f"tool{n}", "arguments": {"q": prose(rng, 8)}} for n in range(4)]
            return {"expected": {"tool_calls": calls}}, {"tool_calls": calls}

        return self._recorded(case, type="tool_calls")

    def python_check(self):
        (self.folder / "checks.py").write_text("def brief(output):\n    return len(output) < 999\n")
        check = {"type": "python", "callable": "checks:brief", "deterministic": True}
        return self._recorded(lambda rng: ({}, prose(rng)), **check)

    def file_format(self, suffix):
        rows = [
            {"id": f"c{n}", "input": prose(self._rng, 40), "expected": "yes", "output": "yes"}
            for n in range(self._size)
        ]
        path = self.folder / f"cases.{suffix}"
        if suffix == "parquet":
            pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
        else:
            with path.open("w", newline="") as file:
                csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
        system = {"recorded": path.name}
        self._configure(dataset=path.name, system=system, evaluator={"type": "exact_match"})
        return RUN

    def conversation(self):
        turns = ([f"{n} {prose(self._rng, 20)}" for _ in range(3)] for n in range(self._size))
        self._write("cases.jsonl", ({"input": {"turns": t}, "expected": "Paris"} for t in turns))
        chat = self._model | {"base_url": f"{self._bench.url}streaming/v1", "stream": True}
        system = {"chat": chat, "conversation": "scripted"}
        self._configure(system=system, evaluator={"type": "contains"})
        return RUN

    def rubric_judge(self):
        judge = self._judge | {"type": "rubric_judge", "rubric_text": "It is polite."}
        return self._recorded(lambda rng: ({}, prose(rng)), **judge)

    def trying(self):
        return "try", "try_cases()", None

    def sweep(self):
        bodies = [{"label": "{{ input.label }}", "variant": n} for n in range(4)]
        self._configure(matrix={"system.http.body": bodies})
        return "sweep", "sweep()", "sweep()"

    def prefer(self):
        self._configure(preference=self._judge)
        for _ in range(2):
            self._recorded(lambda rng: ({}, prose(rng)), type="regex", pattern="e")
            self._run("run")
        return "prefer latest latest~1", "prefer('latest', 'latest~1')", None

    def add_cases(self):
        self._run("run")
        return "cases add --failures", "add_cases()", None

    def bundle(self):
        self._run("run --system-version old", "export --bundle main.olo")
        shutil.rmtree(self.folder / ".oloproof")
        called = "evaluate(system_version='new', baseline='main.olo')"
        return "run --system-version new --baseline main.olo", called, called

    def import_scores(self):
        rows = ({"id": n, "input": prose(self._rng, 40), "right": 1} for n in range(self._size))
        self._write("scores.jsonl", rows)
        (self.folder / "oloproof.yaml").unlink()
        return "import scores scores.jsonl", "import_results('scores', 'scores.jsonl')", None

    def import_traces(self):
        recorder = Recorder()
        for _ in range(self._size):
            with recorder.span("invoke_agent"):
                recorder.chat(prose(self._rng, 40), prose(self._rng))
        (self.folder / "spans.json").write_text(recorder.lines())
        return "import otel spans.json --out production.jsonl", None, None

    def monitor(self):
        self.import_traces()
        self._configure(monitor={"logs": "spans.json"}, evaluator={"type": "regex", "pattern": "e"})
        return "monitor", "monitor()", "monitor()"

    def _recorded(self, make_case, /, **evaluator):
        made = [make_case(self._rng) for _ in range(self._size)]
        numbered = list(enumerate(made))
        self._write("cases.jsonl", ({"id": n, "input": n} | case for n, (case, _) in numbered))
        self._write("answers.jsonl", ({"case_id": n, "output": out} for n, (_, out) in numbered))
        self._configure(system={"recorded": "answers.jsonl"}, evaluator=evaluator)
        return RUN

    def _configure(self, evaluator=None, **settings):
        if evaluator:
            settings["evaluators"] = [{"criterion": "right"} | evaluator]
        path = self.folder / "oloproof.yaml"
        path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | settings))

    def _write(self, name, rows):
        (self.folder / name).write_text("".join(json.dumps(row) + "\n" for row in rows))

    def _run(self, *commands):
        for command in commands:
            self._bench.once(self.folder, OURS, *command.split())


FEATURES = {
    "`token_f1`": (Suite.text_score, "token_f1"),
    "`rouge_l`": (Suite.text_score, "rouge_l"),
    "`chrf`": (Suite.text_score, "chrf"),
    "`extract: last_number`": (Suite.last_number,),
    "`extract: choice`": (Suite.choice,),
    "`contains` with `normalize`": (Suite.normalized,),
    "`json_schema`": (Suite.json_schema,),
    "Three checks on each case": (Suite.case_checks,),
    "`tool_calls`": (Suite.tool_calls,),
    "A `python` check": (Suite.python_check,),
    "A `rubric_judge`": (Suite.rubric_judge,),
    "A suite in CSV": (Suite.file_format, "csv"),
    "A suite in Parquet": (Suite.file_format, "parquet"),
    "Three streamed turns": (Suite.conversation,),
    "A bundle as the baseline": (Suite.bundle,),
    "`try`": (Suite.trying,),
    "`sweep` of four tied variants": (Suite.sweep,),
    "`prefer`": (Suite.prefer,),
    "`cases add`": (Suite.add_cases,),
    "`import scores`": (Suite.import_scores,),
    "`import otel`": (Suite.import_traces,),
    "`monitor`": (Suite.monitor,),
}


def each_interface(bench):
    with local_server(bench.folder / "features") as prefect:
        rows = [
            (name, *(each for size in SIZES for each in _times(bench, size, prefect, *feature)))
            for name, feature in FEATURES.items()
        ]
    ways = "command", "SDK", "flow"
    table(("Seconds", *(f"{size:,}: {way}" for size in SIZES for way in ways)), *rows)


def _times(bench, size, prefect, set_up, *arguments):
    suite = Suite(bench, size)
    command, sdk, flow = set_up(suite, *arguments)

    def seconds(*program, **environment):
        copy = shutil.copytree(suite.folder, suite.folder.with_suffix(".copy"))
        took = bench.once(copy, *program, **environment).seconds
        shutil.rmtree(copy)
        return f"{took:.1f}"

    def call(package, code, **environment):
        script = f"import {package}; exit(getattr({package}.{code}, 'exit_code', 0))"
        return seconds(sys.executable, "-c", script, **environment) if code else ""

    yield seconds(OURS, *command.split())
    yield call("oloproof_core", sdk)
    yield call("oloproof_flows", flow, PREFECT_API_URL=prefect)
