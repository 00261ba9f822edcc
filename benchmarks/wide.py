"""Every command, on suites of several sizes and shapes."""

import sqlite3
import sys
from contextlib import closing

from benchmarks.bench import OURS, as_member_of, table
from oloproof_flows.server import local_server
from tests.support.postgres import new_database, postgres_server
from tests.support.workspace import served_apart

COMMANDS = {
    "check": ["check"],
    "run": ["run"],
    "cached": ["run"],
    "gate": ["gate"],
    "compare": ["compare", "latest", "latest~1"],
    "plan": ["plan"],
    "runs": ["runs"],
    "inspect": ["inspect", "--failures"],
    "report": ["report"],
    "export": ["export"],
    "labels": ["labels", "export", "right"],
    "push": ["push"],
    "prune": ["prune", "--keep", "1"],
}
MANY = [{"type": "exact_match", "criterion": "right", "field": "label"}] + [
    {"type": "regex", "criterion": f"r{n}", "pattern": f"y|{n}", "field": "label"}
    for n in range(19)
]


def every_command(bench):
    with (
        served_apart(bench.folder / "wide", "--no-jobs") as workspace,
        postgres_server() as server,
        local_server(bench.folder / "prefect") as prefect,
    ):
        signed_in = as_member_of(workspace)

        def row(name, project, after_run=None, **environment):
            times = []
            for step, command in COMMANDS.items():
                times.append(
                    bench.once(project, OURS, *command, **signed_in, **environment).seconds
                )
                if step == "run" and after_run:
                    after_run(project)
            sdk = "import oloproof_core; assert oloproof_core.evaluate(cache='refresh')"
            times.append(bench.once(project, sys.executable, "-c", sdk, **environment).seconds)
            as_flow = environment | {"PREFECT_API_URL": prefect}
            times.append(bench.once(project, OURS, "run", "--cache=refresh", **as_flow).seconds)
            regate = "import oloproof_flows; oloproof_flows.regate()"
            times.append(bench.once(project, sys.executable, "-c", regate, **as_flow).seconds)
            return name, *(f"{each:.1f}" for each in times)

        padded = bench.project(10_000, extra=lambda rng: {"pad": 20_000})
        table(
            ("Seconds", *COMMANDS, "SDK", "flow", "regate flow"),
            row("30 cases", bench.project(30)),
            row("10,000", bench.project(10_000)),
            row("100,000", bench.project(100_000)),
            row("10,000, outputs of 20 KB", padded),
            row("10,000, 20 evaluators", bench.project(10_000, config={"evaluators": MANY})),
            row("10,000, 3 replicates", bench.project(10_000, config={"replicates": 3})),
            row("10,000, after 100 nights", bench.project(10_000), _add_earlier_nights),
            row(
                "10,000, PostgreSQL", bench.project(10_000), OLOPROOF_STORE_URL=new_database(server)
            ),
        )


def _add_earlier_nights(project):
    """Copies of the one run that is there."""
    with closing(sqlite3.connect(project / ".oloproof/store.sqlite")) as store, store:
        [(original,)] = store.execute("SELECT id FROM runs")
        for night in range(1, 101):
            name = f"'run_{night:012x}'"
            changed = dict.fromkeys(("id", "run_id", "source_run_id"), name)
            changed |= {"started_at": f"started_at - {night} * 86400", "nightly": "1"}
            for rows in ("runs", "executions", "judgments"):
                columns = [column for _, column, *_ in store.execute(f"PRAGMA table_info({rows})")]
                values = ", ".join(changed.get(column, column) for column in columns)
                key = "id" if rows == "runs" else "run_id"
                copy = f"INSERT INTO {rows} SELECT {values} FROM {rows} WHERE {key} = ?"
                store.execute(copy, [original])
