"""A Dask scheduler and its workers, each a process of its own."""

from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from tests.support.postgres import free_port
from tests.support.processes import Service
from tests.support.waiting import until

_LOCAL = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


class Cluster(NamedTuple):
    address: str
    workers: list


@contextmanager
def dask_cluster(folder, size, **environment):
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    with ExitStack() as stack:

        def start(name, *command):
            home = folder / f"{port}-{name}"
            service = Service(
                home, "dask", *command, *_LOCAL, PREFECT_HOME=str(home), **environment
            )
            return stack.enter_context(service)

        start("scheduler", "scheduler", "--port", str(port))
        workers = [
            start(n, "worker", address, "--nthreads", "1", "--no-nanny") for n in range(size)
        ]
        until(lambda: all("Registered to" in each.log.read_text() for each in workers))
        yield Cluster(address, workers)
