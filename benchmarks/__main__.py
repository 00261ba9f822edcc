"""Prints the tables of docs/performance.md."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import (
    chat,
    deciding,
    exploring,
    features,
    importing,
    pacing,
    racing,
    savings,
    sharing,
    speed,
    spread,
    wide,
)
from benchmarks.bench import Bench

PARTS = {
    "peer": speed.against_the_peer,
    "chat": chat.streamed,
    "instant": speed.instant_cases,
    "embedded": speed.with_no_server,
    "short": speed.short_commands,
    "scale": speed.at_scale,
    "tails": speed.heavy_tails,
    "pacing": pacing.with_no_settings,
    "judge": speed.with_a_judge,
    "flow": spread.large_flow_run,
    "dask": spread.second_worker,
    "early": savings.early_stopping,
    "sweep": racing.sweeps,
    "paired": savings.paired_widths,
    "analysis": savings.analysis_time,
    "sharing": sharing.report_and_push,
    "deciding": deciding.after_a_change,
    "view": exploring.large_run,
    "import": importing.each_format,
    "features": features.each_interface,
    "wide": wide.every_command,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
parser.add_argument("--peer", type=Path, required=True, help="the command of PyPI's oloproof")
parser.add_argument(
    "--chat-peers", type=Path, required=True, help="a Python with Inspect and pydantic-evals"
)
parser.add_argument("--repeats", type=int, default=3, help="runs to take the median of")
arguments = parser.parse_args()

system = subprocess.Popen([sys.executable, "-m", "benchmarks.system"], stdout=subprocess.PIPE)
try:
    url = system.stdout.readline().decode().strip()
    with tempfile.TemporaryDirectory() as folder:
        peers = (str(each.absolute()) for each in (arguments.peer, arguments.chat_peers))
        bench = Bench(Path(folder), url, *peers, arguments.repeats)
        for part in arguments.parts or PARTS:
            PARTS[part](bench)
finally:
    system.terminate()
