"""What the statistics save: calls, interval width and the time to decide."""

import json
import random
import statistics
import sys
from bisect import bisect_left

import numpy as np
import yaml

from benchmarks.bench import OURS, table
from oloproof_core.store.run import EarlyStopping
from tests import audit

SEEDS, OUR_SEEDS = 20, 100
DIFFERING = 0.03
ANY_GATE = (0, 1, 3)

TIME_GAFFKE = """
import time, numpy
from oloproof_core.stats.gaffke import Gaffke
values = numpy.random.default_rng(0).beta(5, 1, 100_000)
started = time.perf_counter()
Gaffke(values, values, (0, 1)).bounds(0.025)
print(time.perf_counter() - started)
"""


def early_stopping(bench):
    _without_a_baseline(bench)
    _with_a_baseline(bench)
    _with_slow_calls(bench)


def _policy(seed, early=True):
    rules = [{"id": "floor", "metric": "right", "min": 0.8}]
    return {"version": 1, "rules": rules, "early_stopping": early, "early_stopping_seed": seed}


def _served(bench, project, tool, *options):
    """Calls are counted by the server, so those made past the stop are included."""
    bench.take_stats()
    bench.once(project, tool, "run", *options, codes=ANY_GATE)
    return bench.take_stats()["calls"]


def _mean(counts):
    """With its standard error, because one run's calls vary about as much as their mean."""
    return f"{statistics.fmean(counts):,.0f} ± {statistics.stdev(counts) / len(counts) ** 0.5:.0f}"


def _without_a_baseline(bench):
    def calls(tool, rate, seeds):
        projects = (bench.project(2000, rate=rate, seed=n, policy=_policy(n)) for n in range(seeds))
        return [_served(bench, project, tool) for project in projects]

    rows = []
    for rate in (0.95, 0.90, 0.70):
        ours, peer = calls(OURS, rate, OUR_SEEDS), calls(bench.peer, rate, SEEDS)
        fewer = statistics.fmean(peer) / statistics.fmean(ours)
        rows.append(
            (rate, f"{expected_calls(rate):.0f}", _mean(ours), _mean(peer), f"{fewer:.1f}x")
        )
    table(("True rate", "Expected cases", "Our calls", "Oloproof's", "Fewer by"), *rows)


def expected_calls(rate):
    """Over every path, without the calls made past the stop."""

    def stops(n, interval):
        fails = bisect_left(range(n + 1), True, key=lambda passes: interval(passes)[1] >= 0.8)
        return audit.passing_counts(n, interval, 0.8) | (np.arange(n + 1) < fails)

    looks = audit.bounds_at_looks(EarlyStopping.new(0, 25), 2000)
    return audit.crossing([(n, stops(n, interval)) for n, interval in looks], rate)[1]


def _with_a_baseline(bench):
    def calls(rate, seed):
        def both_versions(rng):
            was = rng.random() < rate
            now = was != (rng.random() < DIFFERING / 2 / (rate if was else 1 - rate))
            return {"label": "yes" if was else "no", "new": "yes" if now else "no"}

        project = bench.project(2000, extra=both_versions, seed=seed, policy=_policy(seed, False))
        baseline = json.loads(bench.once(project, OURS, "run", "--json", codes=ANY_GATE).output)
        switch_system(project)
        (project / "release.yaml").write_text(yaml.safe_dump(_policy(seed)))
        return _served(bench, project, OURS, "--baseline", baseline["run_id"])

    rows = [(rate, _mean([calls(rate, n) for n in range(OUR_SEEDS)])) for rate in (0.90, 0.85)]
    table((f"True rate, with {DIFFERING:.0%} unlike the baseline", "Our calls"), *rows)


def _with_slow_calls(bench):
    """A system on the threshold, so that every analysis is made. One call in 100 is slow."""

    def seconds(early):
        def wait(rng):
            return {"wait": 5 if rng.random() < 0.01 else 0.2}

        project = bench.project(2000, 64, wait, rate=0.8, policy=_policy(0, early))
        return f"{bench.once(project, OURS, 'run', codes=ANY_GATE).seconds:.1f}"

    table(("Early stopping", "Seconds"), ("Off", seconds(False)), ("On", seconds(True)))


def paired_widths(bench):
    def width(tool, size, differences):
        flips = size // 20
        sides = [("no", "yes")] * flips + [("yes", "no")] * flips
        sides += [("yes", "yes")] * (size - 2 * flips)
        random.Random(0).shuffle(sides)
        pairs = iter(sides)
        project = bench.project(
            size, extra=lambda _: dict(zip(("label", "new"), next(pairs), strict=True))
        )
        bench.once(project, tool, "run")
        switch_system(project)
        bench.once(project, tool, "run")
        rule = {"id": "no-worse", "metric": "right", "kind": "non_inferiority", "margin": 0.02}
        (project / "release.yaml").write_text(yaml.safe_dump({"version": 1, "rules": [rule]}))
        compared = bench.once(
            project, tool, "compare", "latest", "latest~1", "--json", codes=ANY_GATE
        )
        interval = differences(json.loads(compared.output))["differences"][0]["interval"]
        return interval["upper"] - interval["lower"]

    rows = []
    for size in (100, 300, 1000):
        ours = width(OURS, size, lambda document: document["comparison"])
        peer = width(bench.peer, size, lambda document: document)
        rows.append((f"{size:,}", f"{ours:.4f}", f"{peer:.4f}", f"{ours / peer:.2f}"))
    table(("Pairs", "Our width", "Oloproof's", "Ratio"), *rows)


def analysis_time(bench):
    checks = [
        {"type": "exact_match", "criterion": "right", "field": "label"},
        {"type": "exact_match", "criterion": "folded", "field": "label", "casefold": True},
        {"type": "contains", "criterion": "holds", "field": "label"},
        {"type": "regex", "criterion": "agrees", "field": "label", "pattern": "^y"},
        {"type": "regex", "criterion": "clean", "pattern": r"\d{16}", "pass_if": "no_match"},
    ]
    config = {"evaluators": checks, "slices": ["metadata.topic"]}
    project = bench.project(
        100_000, extra=lambda rng: {"new": "yes" if rng.random() < 0.9 else "no"}, config=config
    )
    run = bench.once(project, OURS, "run")
    gate = bench.median(project, OURS, "gate", fresh=False)
    switch_system(project)
    bench.once(project, OURS, "run")
    compare = bench.median(project, OURS, "compare", "latest", "latest~1", fresh=False)
    timings = {"`run`": run, "`gate`": gate, "`compare`": compare}
    table(
        ("100,000 cases, 5 criteria, 20 slices", "Seconds", "Peak MB"),
        *[(name, f"{t.seconds:.1f}", f"{t.megabytes:.0f}") for name, t in timings.items()],
    )
    seconds = float(bench.once(project, sys.executable, "-c", TIME_GAFFKE).output)
    print(f"Gaffke's interval on 100,000 distinct values takes {seconds * 1000:.0f} ms.\n")


def switch_system(project):
    """To a version that answers with each case's `new` label."""
    path = project / "oloproof.yaml"
    settings = yaml.safe_load(path.read_text())
    settings["system"]["http"]["url"] += "?side=new"
    path.write_text(yaml.safe_dump(settings))
