"""Reports, pushes and the workspace's pages."""

import json
import statistics
import time

from benchmarks.bench import OURS, as_member_of, peak_megabytes, table
from oloproof_workspace.projects import id_of
from tests.support.browser import browser_page
from tests.support.workspace import served_apart


def seconds(action, repeats=1):
    def once():
        started = time.perf_counter()
        action()
        return time.perf_counter() - started

    return statistics.median(once() for _ in range(repeats))


def opened(page, url):
    page.goto(url)
    page.locator("#case-table td").first.wait_for(state="attached")


def searched(page, text):
    _until_the_count_changes(page, lambda: page.fill("#case-text", text))


def filtered(page, name, value):
    _until_the_count_changes(page, lambda: page.select_option(f"#case-{name}", value))


def _until_the_count_changes(page, action):
    page.evaluate("""() => {
        const count = document.getElementById("case-count");
        window.changed = new Promise((done) =>
            new MutationObserver(done).observe(count, {childList: true}));
    }""")
    action()
    page.evaluate("changed.then(() => new Promise(requestAnimationFrame))")


def report_and_push(bench):
    large, small = bench.project(100_000), bench.project(100)
    run = bench.once(large, OURS, "run", "--json")
    runs = json.loads(run.output), json.loads(bench.once(small, OURS, "run", "--json").output)
    timings = {
        "`run`": run,
        "`report`": bench.once(large, OURS, "report", "--html", "bare.html"),
        "`report --include-content`": bench.once(large, OURS, "report", "--include-content"),
        "`export` as CSV": bench.once(large, OURS, "export"),
    }
    with served_apart(bench.folder / "workspace", "--no-jobs") as workspace:
        signed_in = as_member_of(workspace)
        bench.once(small, OURS, "pin-policy", **signed_in)
        bench.once(small, OURS, "push", **signed_in)
        before = peak_megabytes(workspace.service.process)
        timings["`push`"] = bench.once(large, OURS, "push", **signed_in)
        table(
            ("100,000 cases", "Seconds", "Share of the run", "Peak MB"),
            *(
                (work, f"{t.seconds:.1f}", f"{t.seconds / run.seconds:.2f}", f"{t.megabytes:.0f}")
                for work, t in timings.items()
            ),
        )
        after = peak_megabytes(workspace.service.process)
        print(f"The workspace peaked at {after:.0f} MB, from {before:.0f} MB.\n")
        _in_a_browser(workspace, large, [each["run_id"] for each in runs])


def _in_a_browser(workspace, folder, run_ids):
    with browser_page() as page:
        workspace.join(page)
        large, small = (
            seconds(lambda: opened(page, f"{workspace.url}/runs/{run_id}"), 9)  # noqa: B023
            for run_id in run_ids
        )
        rows = {
            "A run's page in the workspace, 100 cases": small,
            "The same, 100,000 cases": large,
            "Its project's page": seconds(
                lambda: page.goto(f"{workspace.url}/projects/{id_of('benchmark')}"), 9
            ),
            "Its comparison with the 100": seconds(
                lambda: opened(page, f"{workspace.url}/runs/{run_ids[0]}?baseline={run_ids[1]}")
            ),
            "Opening the report of 100,000 cases with content": seconds(
                lambda: opened(page, (folder / "report.html").as_uri())
            ),
            "Its first search": seconds(lambda: searched(page, "c999")),
            "Each later one": seconds(lambda: searched(page, "c12")),
            "Its filter": seconds(lambda: filtered(page, "result", "Failed")),
        }
    table(("In Chromium", "Seconds"), *((work, f"{took:.2f}") for work, took in rows.items()))
