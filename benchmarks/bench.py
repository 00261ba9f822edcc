"""Projects to time, and the stopwatch."""

import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple
from urllib.request import urlopen

import yaml

from oloproof_core.calls.threads import every

OURS = str(Path(sys.executable).with_name("oloproof"))


class Timing(NamedTuple):
    seconds: float
    megabytes: float
    output: str


class Bench:
    def __init__(self, folder, url, peer, chat_peers, repeats):
        self.folder, self.url, self.peer, self.repeats = folder, url, peer, repeats
        self.chat_peers = chat_peers
        # The other tools send telemetry only if one of their variables says where.
        tools = "PREFECT_", "OLOPROOF_", "INSPECT_", "LOGFIRE_", "OTEL_", "OPENAI_"
        kept = {k: v for k, v in os.environ.items() if not k.startswith(tools)}
        self.environment = kept | {"HOME": str(folder), "DO_NOT_TRACK": "1"}

    def project(
        self, size, concurrency=32, extra=None, rate=0.9, seed=0, config=(), policy=(), path=""
    ):
        """A new project. `extra` adds to each case's input, given a random generator."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        rng = random.Random(seed)
        with (folder / "cases.jsonl").open("w") as file:
            for n in range(size):
                question = {"n": n, "label": "yes" if rng.random() < rate else "no"}
                case = {"id": f"c{n}", "input": question | (extra(rng) if extra else {})}
                case |= {"expected": {"label": "yes"}, "metadata": {"topic": f"t{n % 20}"}}
                print(json.dumps(case), file=file)
        http = {"url": self.url + path, "output_path": "answer"}
        settings = {
            "version": 1,
            "project": "benchmark",
            "dataset": "cases.jsonl",
            "system": {"name": "loopback", "version": "v1", "http": http},
            "evaluators": [{"type": "exact_match", "criterion": "right", "field": "label"}],
        }
        if concurrency:
            settings["concurrency"] = {"system": concurrency}
        rules = {"version": 1, "rules": [{"id": "floor", "metric": "right", "min": 0.5}]}
        for name, data in [
            ("oloproof", settings | dict(config)),
            ("release", rules | dict(policy)),
        ]:
            (folder / f"{name}.yaml").write_text(yaml.safe_dump(data))
        return folder

    def once(self, folder, *command, codes=(0,), **environment):
        """Whole-process wall time and peak memory."""
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            started = time.perf_counter()
            process = subprocess.Popen(
                command,
                cwd=folder,
                env=self.environment | environment,
                stdout=output,
                stderr=errors,
            )
            peak = [0]
            with every(0.05, lambda: peak.append(peak_megabytes(process))):
                process.wait()
            seconds = time.perf_counter() - started
            output.seek(0)
            errors.seek(0)
            if process.returncode not in codes:
                sys.exit(f"{command} failed:\n{output.read()}{errors.read()}")
            return Timing(seconds, max(peak), output.read())

    def median(self, folder, *command, fresh=True, repeats=None, **environment):
        timings = []
        for _ in range(repeats or self.repeats):
            if fresh:
                shutil.rmtree(folder / ".oloproof", ignore_errors=True)
            timings.append(self.once(folder, *command, **environment))
        return statistics.median_low(timings)

    def floor(self, folder, concurrency):
        script = Path(__file__).with_name("floor.py")
        return self.median(folder, sys.executable, script, self.url, str(concurrency))

    def take_stats(self):
        with urlopen(f"{self.url}stats") as response:
            return json.load(response)


def as_member_of(workspace):
    """The environment for a push. Each project has a store of its own, so they share a key."""
    return {
        "OLOPROOF_WORKSPACE_URL": workspace.url,
        "OLOPROOF_TOKEN": workspace.token(),
        "OLOPROOF_PROJECT_KEY": "the key of the benchmark's whole team",
    }


def peak_megabytes(process):
    """Not from wait4, whose figure starts at the size of the parent."""
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next((int(line.split()[1]) for line in lines if line.startswith("VmHWM")), 0) / 1024


def table(*rows):
    for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]]:
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)
