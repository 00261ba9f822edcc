"""`oloproof logout`."""

from contextlib import closing, suppress

from oloproof_core.errors import ConfigError
from oloproof_flows.cli.output import (
    reporting_errors,
)
lazy from oloproof_core.push import local_files
lazy from oloproof_core.push.client import LOGIN_FILE, Connection, saved_login


def logout() -> None:
    """Revoke this machine's login, and forget it."""
    with reporting_errors():
        if saved := saved_login():
            with suppress(ConfigError), closing(Connection(**saved)) as workspace:
                workspace.ask("DELETE", "/api/me/token")
        local_files.path_of(LOGIN_FILE).unlink(missing_ok=True)
        print("Signed out.")
