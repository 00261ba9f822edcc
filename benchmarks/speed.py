"""Whole runs, beside the peer and the floor."""

import json
import sys
from pathlib import Path

from benchmarks.bench import OURS, table
from oloproof_flows.server import local_server

HEADER = "Work", "oloproof-flows, s", "Oloproof, s", "Bare loop, s", "Ratio"


def row(work, ours, peer, floor):
    floor = f"{floor.seconds:.2f}" if floor else ""
    ratio = f"{peer.seconds / ours.seconds:.1f}x"
    return work, f"{ours.seconds:.2f}", f"{peer.seconds:.2f}", floor, ratio


def both(bench, folders, *command, **options):
    tools = zip(folders, (OURS, bench.peer), strict=True)
    return [bench.median(folder, tool, *command, **options) for folder, tool in tools]


def against_the_peer(bench):
    large = [bench.project(10_000) for _ in range(2)]
    slow = [bench.project(5000, 256, lambda rng: {"wait": 0.2}) for _ in range(2)]
    ours, peer = both(bench, large, "run")
    with local_server(bench.folder / "prefect") as url:
        as_flow = bench.median(large[0], OURS, "run", PREFECT_API_URL=url)
    waiting = *both(bench, slow, "run"), bench.floor(slow[0], 256)
    table(
        HEADER,
        row("10,000 instant cases, concurrency 32", ours, peer, bench.floor(large[0], 32)),
        row("The same as a flow run", as_flow, peer, None),
        row("The 10,000 again, cached", *both(bench, large, "run", fresh=False), None),
        row("5,000 cases of 200 ms, concurrency 256", *waiting),
    )


def instant_cases(bench, size=10_000):
    """Beside every other way to do the same work, and then cached under a build version."""
    folders = [bench.project(size) for _ in range(2)]
    ours, peer = both(bench, folders, "run")
    script = Path(__file__).with_name("instant_pydantic_evals.py")
    evals = bench.median(folders[0], bench.chat_peers, script, bench.url, "32")
    right = (folders[0] / "cases.jsonl").read_text().count('"label": "yes"}, "expected"')
    if json.loads(evals.output) != right:
        sys.exit(f"pydantic-evals passed {evals.output.strip()} cases, and not {right}.")
    others = {"Bare loop": bench.floor(folders[0], 32), "pydantic-evals": evals, "Oloproof": peer}
    table(
        (f"{size:,} instant cases, concurrency 32", "Seconds", "Its time over ours"),
        ("oloproof-flows", f"{ours.seconds:.2f}", ""),
        *[(n, f"{t.seconds:.2f}", f"{t.seconds / ours.seconds:.2f}x") for n, t in others.items()],
    )
    # Oloproof trusts the version in its file, so its next run is cached as it is.
    build = OURS, "run", "--system-version", "build-1"
    bench.once(folders[0], *build)
    cached = bench.median(folders[0], *build, fresh=False)
    theirs = bench.median(folders[1], bench.peer, "run", fresh=False)
    table(HEADER, row(f"The {size:,} again, cached under a build version", cached, theirs, None))


def with_no_server(bench):
    folder, command = bench.project(30), (OURS, "run", "--prefect")
    first = bench.median(folder, *command)
    later = bench.median(folder, *command, "--cache", "refresh", fresh=False)
    table(
        ("`run --prefect` on 30 cases, with no server", "Seconds"),
        ("The first time in a project", f"{first.seconds:.1f}"),
        ("Later", f"{later.seconds:.1f}"),
    )


def short_commands(bench):
    large, small = ([bench.project(size) for _ in range(2)] for size in (10_000, 30))
    both(bench, large, "run", repeats=1)
    gates = both(bench, large, "gate", "latest", fresh=False, repeats=7)
    table(
        HEADER,
        row("`gate` on 10,000 cases", *gates, None),
        row("30 cases", *both(bench, small, "run", repeats=7), bench.floor(small[0], 32)),
    )


def at_scale(bench):
    base = bench.median(bench.project(10_000), OURS, "run")
    rows = [("10,000 cases", base)]
    large = bench.project(100_000)
    rows.append(("100,000 cases", bench.median(large, OURS, "run")))
    rows.append(("100,000 cases, cached", bench.median(large, OURS, "run", fresh=False)))
    padded = bench.project(5000, extra=lambda rng: {"pad": 100_000})
    rows.append(("5,000 outputs of 100 KB", bench.median(padded, OURS, "run")))
    table(
        ("Work", "Seconds", "Times 10,000 cases", "Peak MB"),
        *[
            (work, f"{t.seconds:.2f}", f"{t.seconds / base.seconds:.1f}", f"{t.megabytes:.0f}")
            for work, t in rows
        ],
    )


def heavy_tails(bench):
    """The share of the allowed concurrency in use from the first call's start to the last's."""

    def pareto(rng):
        return {"wait": min(0.05 * rng.paretovariate(1.3), 10)}

    def busy(**environment):
        bench.take_stats()
        bench.once(bench.project(6000, 64, pareto), OURS, "run", **environment)
        stats = bench.take_stats()
        return f"{stats['busy_by_last_s'] / (stats['last_at'] - stats['first_at']) / 64:.1%}"

    in_process = busy()
    with local_server(bench.folder / "prefect") as url:
        as_flow = busy(PREFECT_API_URL=url)
    table(
        ("6,000 cases of 50 ms to 10 s, concurrency 64", "Concurrency in use"),
        ("In process", in_process),
        ("As a flow run", as_flow),
    )


def with_a_judge(bench):
    judge = {"type": "rubric_judge", "criterion": "right", "provider": "openai_compatible"}
    judge |= {"model": "judge", "base_url": f"{bench.url}v1", "rubric_text": "Is it right?"}
    config = {"evaluators": [judge], "concurrency": {"system": 32, "judge": 32}}
    ideal, rows = 3000 * 0.1 / 32, []
    for name, tool in {"Ours": OURS, "Oloproof": bench.peer}.items():
        options = {"config": config, "policy": {"require_validated_evaluators": False}}
        project = bench.project(3000, extra=lambda rng: {"wait": 0.1}, **options)
        bench.take_stats()
        seconds = bench.median(project, tool, "run").seconds
        calls = bench.take_stats()["judge_calls"] // bench.repeats
        rows.append((name, f"{seconds:.1f}", f"{seconds / ideal:.2f}", f"{calls:,}"))
    title = "3,000 cases, a 100 ms system and judge, concurrency 32 each"
    table((title, "Seconds", f"Times the ideal {ideal:.1f} s", "Judge calls"), *rows)
