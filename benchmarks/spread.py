"""Large flow runs, and more than one process."""

import psycopg

from benchmarks.bench import OURS, table
from oloproof_flows.server import local_server
from tests.support.cluster import dask_cluster
from tests.support.postgres import new_database, postgres_server

CPU_BOUND = """
def answer(case):
    sum(n * n for n in range(400_000))
    return {"label": case["label"]}
"""


def large_flow_run(bench):
    project = bench.project(100_000)
    with local_server(bench.folder / "prefect") as url, postgres_server() as server:
        stores = {"SQLite": {}, "PostgreSQL": {"OLOPROOF_STORE_URL": new_database(server)}}
        # A database that has been used and analysed before is planned for differently.
        bench.once(bench.project(10_000), OURS, "run", **stores["PostgreSQL"])
        with psycopg.connect(stores["PostgreSQL"]["OLOPROOF_STORE_URL"]) as database:
            database.execute("ANALYZE")
        timings = {
            name: bench.once(project, OURS, "run", PREFECT_API_URL=url, **environment)
            for name, environment in stores.items()
        }
    table(
        ("100,000 cases as a flow run", "Seconds", "Peak MB"),
        *[(name, f"{t.seconds:.1f}", f"{t.megabytes:.0f}") for name, t in timings.items()],
    )


def second_worker(bench):
    project = bench.project(2400, config={"system": {"callable": "bot:answer"}})
    (project / "bot.py").write_text(CPU_BOUND)
    seconds = {}
    with local_server(bench.folder / "prefect") as url, postgres_server() as server:
        for workers in (1, 2):
            store = {"OLOPROOF_STORE_URL": new_database(server)}
            with dask_cluster(project, workers, **store) as cluster:
                command = OURS, "run", "--dask", cluster.address
                seconds[workers] = bench.once(
                    project, *command, PREFECT_API_URL=url, **store
                ).seconds
    table(
        ("Dask workers, 2,400 CPU-bound calls", "Seconds", "Gain"),
        *[(n, f"{time:.1f}", f"{seconds[1] / time:.2f}x") for n, time in seconds.items()],
    )
