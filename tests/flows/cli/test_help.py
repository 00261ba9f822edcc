"""What the command offers before it is given a project: help and shell completion."""

import os
import re
import subprocess
import sys

import pytest

from tests.support.project import BIN

IN_BASH = """
eval "$(oloproof --show-completion)"
COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
_oloproof_completion oloproof
echo "${COMPREPLY[@]}"
"""


def test_every_command_is_listed_under_a_heading(project):
    headings = re.findall(r"╭─ (.+?) ─", project.cli("--help").out)
    assert headings[:3] == ["Options", "Set up a project", "Run and decide"]
    assert "Commands" not in headings  # where Typer puts any that has no heading


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("pi", {"pin", "pin-policy"}), ("labels ex", {"export"}), ("run --ju", {"--junit"})],
)
def test_bash_completes_with_the_printed_script(typed, offered):
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    command = ["bash", "-c", IN_BASH, "bash", "oloproof", *typed.split()]
    finished = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert set(finished.stdout.split()) == offered, finished.stderr


def test_listing_the_commands_imports_no_slow_library():
    script = "import sys, oloproof_flows.cli.app; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    slow = {"aiohttp", "filelock", "httpx", "numpy", "prefect", "pydantic", "sqlalchemy"}
    assert not slow.intersection(imported)


@pytest.mark.parametrize("command", [(), ("run",), ("evaluators", "retire")])
def test_a_flag_is_shown_without_a_value(project, command):
    shown = project.cli(*command, "--help").out
    typed = set(re.findall(r"(--[\w-]+) +<bool>", shown))
    assert "--help" in shown and typed <= {"--help", "--install-completion", "--show-completion"}
