"""`oloproof login`."""

import json
import time
from contextlib import closing
from typing import Annotated

import typer

from oloproof_core.errors import ConfigError
from oloproof_flows.cli.output import (
    reporting_errors,
)
lazy from oloproof_core.push import local_files
lazy from oloproof_core.push.client import DEVICE_GRANT, LOGIN_FILE, Connection


def login(url: Annotated[str, typer.Option(help="The workspace's address.")]) -> None:
    """Sign in to a workspace, by approving a short code in your browser."""
    with reporting_errors():
        with closing(Connection(url)) as workspace:
            asked = workspace.ask("POST", "/oauth/device_authorization")
            print(f"Open {asked['verification_uri']} and enter {asked['user_code']}", flush=True)
            form = {"grant_type": DEVICE_GRANT, "device_code": asked["device_code"]}
            interval, answer = asked["interval"], {"error": "authorization_pending"}
            while answer.get("error") in ("authorization_pending", "slow_down"):
                if answer["error"] == "slow_down":
                    interval += 5  # as RFC 8628 requires
                time.sleep(interval)
                answer = workspace.document(workspace.send("POST", "/oauth/token", data=form))
        if not (token := answer.get("access_token")):
            raise ConfigError(f"Not signed in: {answer.get('error')}.")
        local_files.write(LOGIN_FILE, json.dumps({"url": workspace.url, "token": token}))
        with closing(Connection(url, token)) as workspace:
            print("Signed in as {email}, {role}.".format(**workspace.ask("GET", "/api/me")))
