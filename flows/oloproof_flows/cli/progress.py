"""Live progress on standard error: a bar on a terminal, an occasional line in a log."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TimeRemainingColumn

from oloproof_core.calls.threads import every
from oloproof_core.engine.context import RunContext

_BAR_EVERY_S, _LINE_EVERY_S = 0.25, 10


@contextmanager
def showing_progress(run: RunContext) -> Iterator[None]:
    gc.freeze()  # start-up is over, and a long run needs its garbage collected
    gc.set_threshold(50_000)
    if not sys.stderr.isatty():
        with every(_LINE_EVERY_S, lambda: print(run.progress(), file=sys.stderr)):
            yield
        return

    columns = BarColumn(20), "{task.description}", TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("starting", total=run.stored.n_calls)

        def update() -> None:
            now = run.progress()
            bar.update(task, completed=now.finished, description=str(now))

        with every(_BAR_EVERY_S, update):
            yield
