"""What a command imports, which is most of the time of a short run."""

import subprocess
import sys

LISTING = """
import atexit, sys
from oloproof_flows.cli import main

@atexit.register
def _():
    print(*sys.modules, file=open("modules.txt", "w"), flush=True)
    # The user's code shares the process, and must find SciPy whole.
    from scipy import special, stats
    print(special.logsumexp([0, 0]).round(3), stats.binomtest(1, 2).pvalue, file=sys.stderr)

main()
"""

NOT_FOR_A_PLAIN_RUN = {
    *("alembic", "cryptography", "httpx", "jinja2", "jsonschema", "prefect", "regex"),
    *("numpy.f2py", "numpy.testing", "scipy.sparse", "scipy.stats"),
    *("sqlalchemy.dialects.postgresql", "oloproof_core.evaluators.choices"),
}


def test_a_plain_run_imports_no_heavy_library_that_it_does_not_use(project):
    command = [sys.executable, "-c", LISTING, "run"]
    run = subprocess.run(command, cwd=project.folder, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    imported = set((project.folder / "modules.txt").read_text().split())
    assert {"aiohttp", "scipy.special"} <= imported
    assert imported & NOT_FOR_A_PLAIN_RUN == set()
    assert run.stderr.endswith("0.693 1.0\n")
