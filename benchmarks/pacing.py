"""Runs with no concurrency set, against a large server and a throttled one."""

from benchmarks.bench import OURS, table
from benchmarks.system import PER_SECOND, SLOTS

WAIT_S = 0.5


def with_no_settings(bench):
    def project(size, path, concurrency=None):
        return bench.project(size, concurrency, lambda rng: {"wait": WAIT_S}, path=path)

    found = bench.median(project(2000, "queueing"), OURS, "run").seconds
    # These two take minutes, nearly all of it waiting, so one run of each is enough.
    at_eight = bench.once(project(2000, "queueing", 8), OURS, "run").seconds
    peer = bench.once(project(2000, "queueing"), bench.peer, "run").seconds
    rows = {"No settings": found, "Concurrency 8": at_eight, "Oloproof, no settings": peer}
    table(
        (f"2,000 cases of 500 ms, a server that serves {SLOTS} at once", "Seconds", "Ratio"),
        *[(name, f"{seconds:.1f}", f"{seconds / found:.1f}x") for name, seconds in rows.items()],
    )

    ideal, rows = 900 / PER_SECOND, []
    for name, concurrency in {"No settings": None, "Concurrency 64": 64}.items():
        bench.take_stats()
        seconds = bench.median(project(900, "throttling", concurrency), OURS, "run").seconds
        stats = bench.take_stats()
        refused = stats["refused"] / (stats["refused"] + stats["calls"])
        rows.append((name, f"{seconds:.1f}", f"{seconds / ideal:.2f}", f"{refused:.1%}"))
    title = f"900 cases of 500 ms, a server that allows {PER_SECOND} a second"
    table((title, "Seconds", f"Times the ideal {ideal:.1f} s", "Calls refused"), *rows)
